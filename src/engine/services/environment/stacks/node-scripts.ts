// Picks the tests out of a package's scripts.
import { shellWord } from "../../../../sandbox/quote.ts";
import type { ProjectFolder } from "../project-folder.ts";
import { splitAt, wordsOf } from "../sources/shell-text.ts";
import { isIdle, isListed } from "./stack.ts";

const LINTER =
  /^(eslint|xo|standard|semistandard|ts-standard|jshint|jscs|tslint|stylelint|oxlint|oxfmt|biome|prettier|dprint|markdownlint(-cli2?)?|cspell|knip|publint|editorconfig-checker)$/;
const BROWSER =
  /^(karma|playwright test|cypress|testcafe|wdio|wtr|web-test-runner|jasmine-browser-runner|mochify|zuul|airtap|testem|nightwatch|protractor|ng (test|e2e)|mocha-(phantomjs|headless-chrome))( |$)|^vitest .*--browser(?![.\w]*=false)/;
const RUNNER =
  /^(jest|vitest|_?mocha|ava|tap|tape|uvu|jasmine|qunit|lab|borp|c8|nyc|istanbul|(react-scripts|craco|bun|vp) test|(node|tsx) .*(--test|test\S*|spec\S*))( |$)/;
/** Words that come before the program. */
const PREFIX = /^(\w+=.*|cross-env|env|npx|exec|pnpm|yarn|bunx|xvfb-run|-.*)$/s;
const WATCH_FLAG = / (--watch(All|-all)?(=true)?|-w)(?= |$)/g;
/** These watch unless they are in CI. */
const WATCHES_BY_DEFAULT = /^(vitest(?!.* (--)?run\b)|(react-scripts|craco) test)( |$)/;
const OTHER_NAMES = [
  "test:unit",
  "test-unit",
  "unit",
  "test:node",
  "test-node",
  "test:ci",
  "test-ci",
  "tests",
  "spec",
];
/** These pass when they find no tests. */
const PASSES_EMPTY = /--passWithNoTests|^(node|tsx) (.* )?--test( |$)/;
/** The script handles a failure itself. */
const KEEPS_STATUS = /\$\?|\bexit [1-9]|\bfalse[ ;)}]*$|\b(set -\w*e|trap|then|do)\b/;
const MOST_STEPS = 200;

export type Scripts = Record<string, string>;

/** How the package manager runs a script, and a command as a script would. */
export interface ScriptRunner {
  run(name: string): string;
  exec(command: string): string;
}

export interface NodeCheck {
  command: string;
  /** The script that it comes from. */
  script: string;
  /** The programs of that script which it does not run. */
  leftOut: string[];
  needsBrowser: boolean;
  onlyLints: boolean;
}

type Kind = "lint" | "browser" | "test" | "idle" | "other";
type Step = { script: string; steps: Step[] } | Command;
interface Command {
  text: string;
  /** From the program on. */
  call: string;
  kind: Kind;
  /** `text` as a check runs it: without watching, and without hiding that a test failed. */
  strict: string;
}

/** The `test` script, or else one that CI runs or that has a usual name. Null if there are no tests. */
export function nodeCheck(
  folder: ProjectFolder,
  scripts: Scripts,
  inCi: string[],
  runner: ScriptRunner,
): NodeCheck | null {
  const isForTests = (name: string): boolean =>
    /^test\b/.test(name) && !/watch|update|e2e|types?\b/.test(name);
  const others = [...inCi.filter(isForTests), ...OTHER_NAMES];
  const candidates = ["test", ...others]
    .filter((name) => Object.hasOwn(scripts, name) && !/^\s*$|no test specified/.test(scripts[name] ?? ""))
    .map((script) => {
      const tree = treeOf(script, scripts, [], { left: MOST_STEPS });
      return { script, tree, commands: commandsIn(tree) };
    })
    .filter(({ commands }) => commands.some((command) => canFail(command, folder)));
  const chosen =
    candidates.find(({ commands }) =>
      commands.some(({ kind }) => kind === "test" || (kind === "other" && !commands.some(isBrowser))),
    ) ?? candidates[0];
  if (!chosen) return null;

  const { script, tree, commands } = chosen;
  const firstTest = commands.findIndex(({ kind }) => kind === "test");
  const needsBrowser = firstTest < 0 && commands.some(isBrowser);
  const lintsFirst = commands.slice(0, firstTest).some(({ kind }) => kind === "lint");
  const isCut =
    !needsBrowser &&
    commands.some(({ kind }) => kind === "test" || kind === "other") &&
    (lintsFirst || commands.some((command) => isBrowser(command) || isChanged(command)));
  const inCiMode = commands.some(({ call }) => WATCHES_BY_DEFAULT.test(call)) ? "CI=true " : "";
  return {
    command: (isCut ? keptOf(tree, runner) : [runner.run(script)])
      .map((each) => inCiMode + each)
      .join(" && "),
    script,
    leftOut: isCut
      ? [...new Set(commands.filter(isLeftOut).map(({ call }) => call.split(" ")[0] ?? ""))]
      : [],
    needsBrowser,
    onlyLints: commands.every(({ kind }) => kind === "lint" || kind === "idle"),
  };
}

/** The script that a command such as `npm run build` or `yarn build` runs, and nothing more. */
export function scriptCalled(words: string[], scripts: Scripts): string | undefined {
  const [program = "", ...rest] = words.filter((word) => !/^(-s|--silent|--if-present)$/.test(word));
  if (!/^(npm|pnpm|yarn|bun|node)$/.test(program)) return undefined;
  const isRun = /^(run|run-script|--run)$/.test(rest[0] ?? "");
  const [name = "", ...more] = rest.slice(Number(isRun));
  const isScript = isRun || /^(pnpm|yarn)$/.test(program) || (program === "npm" && name === "test");
  return isScript && more.length === 0 && Object.hasOwn(scripts, name) ? name : undefined;
}

function treeOf(script: string, scripts: Scripts, callers: string[], budget: { left: number }): Step {
  const steps = [`pre${script}`, script, `post${script}`]
    .flatMap((name) => (Object.hasOwn(scripts, name) ? splitAt(scripts[name] ?? "", ["&&"]) : []))
    .flatMap((text): Step[] => {
      const words = wordsOf(text);
      const called = scriptsCalled(words, scripts);
      const within = [...callers, script];
      budget.left -= called.length;
      if (called.length > 0 && budget.left > 0 && !called.some((name) => within.includes(name)))
        return called.map((name) => treeOf(name, scripts, within, budget));
      const calls = splitAt(text, [";", "\n", "||", "|", "&"]).map((part) => callOf(part, scripts));
      const kinds = calls.map(kindOf);
      // A compound command is left out only if all of it may be.
      const [first = "other"] = kinds;
      const kind = kinds.includes("test") ? "test" : kinds.every((each) => each === first) ? first : "other";
      const call = calls[kinds.indexOf(kind)] ?? "";
      const strict = kind === "test" ? withoutWatch(withFailure(text, scripts), call) : text;
      return [{ text, call, kind, strict }];
    });
  // In `jest && upload || true`, the end also applies to the tests.
  const firstTest = steps.findIndex((step) => commandsIn(step).some(({ kind }) => kind === "test"));
  for (const step of firstTest < 0 ? [] : steps.slice(firstTest + 1)) {
    if ("text" in step && !KEEPS_STATUS.test(step.text)) step.strict = grouped(step.strict);
  }
  return { script, steps };
}

function scriptsCalled(words: string[], scripts: Scripts): string[] {
  const [program = "", ...rest] = words;
  const operands = rest.filter((word) => !word.startsWith("-"));
  const names = Object.keys(scripts);
  if (/^(run-[sp]|npm-run-all)$/.test(program)) {
    const called = operands.map((pattern) =>
      names.filter((name) => isListed(name.replaceAll(":", "/"), [pattern.replaceAll(":", "/")])),
    );
    return called.some((found) => found.length === 0) ? [] : called.flat();
  }
  // pnpm takes a regular expression, which is nearly always a prefix.
  const [, prefix] = /^pnpm run \/\^([\w:-]+)(?:\.\*)?\/$/.exec(words.join(" ")) ?? [];
  return prefix
    ? names.filter((name) => name.startsWith(prefix))
    : [scriptCalled(words, scripts) ?? []].flat();
}

/** For a script that is called with variables or arguments, what that script calls. */
function callOf(command: string, scripts: Scripts): string {
  const fromProgram = (text: string): string[] => {
    const words = wordsOf(text);
    const fromFirst = (all: string[]): string[] =>
      all.slice(
        Math.max(
          0,
          all.findIndex((word) => !PREFIX.test(word)),
        ),
      );
    const own = fromFirst(words);
    // A script of the project may only start the program that it is given.
    const wrapped = own[0] === "node" ? fromFirst(own.slice(2)) : [];
    return /^(other|idle)$/.test(kindOf(wrapped.join(" "))) ? own : wrapped;
  };
  const words = fromProgram(command);
  const [, name = ""] = /^npm (?:run )?(\S+)/.exec(words.join(" ")) ?? [];
  const inner = Object.hasOwn(scripts, name) ? (scripts[name] ?? "") : "";
  const call = splitAt(inner, ["&&", ";"]).length === 1 ? fromProgram(inner) : words;
  return call.join(" ").replace(/^(node )?\S*node_modules\/\S*\/([\w-]+)(\.js)?/, "$2");
}

function kindOf(call: string): Kind {
  if (BROWSER.test(call)) return "browser";
  if (RUNNER.test(call)) return "test";
  if (isIdle(call)) return "idle";
  return LINTER.test(call.split(" ")[0] ?? "") ? "lint" : "other";
}

function commandsIn(step: Step): Command[] {
  return "steps" in step ? step.steps.flatMap(commandsIn) : [step];
}

function isBrowser({ kind }: Command): boolean {
  return kind === "browser";
}

function isLeftOut({ kind }: Command): boolean {
  return kind === "lint" || kind === "browser";
}

function isChanged({ text, strict }: Command): boolean {
  return strict !== text;
}

function canFail({ kind, call }: Command, folder: ProjectFolder): boolean {
  const isTestFile = (file: string): boolean => /(^|[/._-])(tests?|specs?)[/._-]/i.test(file);
  return kind !== "idle" && (!PASSES_EMPTY.test(call) || folder.someFile(isTestFile));
}

/** `jest || true`, `jest | tee log` and `jest; rm x` all pass when the tests fail. */
function withFailure(text: string, scripts: Scripts): string {
  if (KEEPS_STATUS.test(text)) return text;
  const isTest = (command: string): boolean =>
    splitAt(command, ["||", "|", "&"]).some((part) => kindOf(callOf(part, scripts)) === "test");
  const without = (command: string, separator: string, hides: (part: string) => boolean): string => {
    const parts = splitAt(command, [separator]);
    return parts.length > 1 && hides(parts.at(-1) ?? "")
      ? parts.slice(0, -1).join(` ${separator} `)
      : command;
  };
  const parts = splitAt(text, [";", "\n"]);
  const first = parts.findIndex(isTest);
  const rest = parts
    .slice(first)
    .map((part) =>
      isTest(part)
        ? without(without(part, "||", isIdle), "|", (last) => /^(tee|cat|tail|head)( |$)/.test(last))
        : grouped(part),
    );
  const isSame = rest.length === 1 && rest[0] === parts[first];
  return isSame ? text : [...parts.slice(0, first), rest.join(" && ")].join("; ");
}

/** As one operand of `&&`. Not a subshell, which would undo a `cd`. */
function grouped(command: string): string {
  return splitAt(command, [";", "\n", "||"]).length > 1
    ? `{ ${command}${/[;&]$/.test(command) ? "" : ";"} }`
    : command;
}

function withoutWatch(text: string, call: string): string {
  // For Jest, `-w` is the number of workers.
  const keeps = (flag: string): boolean => flag === " -w" && !/\b(mocha|vitest|ava)\b/.test(call);
  return text
    .replace(WATCH_FLAG, (flag) => (keeps(flag) ? flag : ""))
    .replace(/\bvitest (watch|dev)\b/, "vitest run");
}

/** A script with nothing to leave out is run by its name. Neighbouring commands share a shell, as in the script. */
function keptOf(step: Step, runner: ScriptRunner): string[] {
  if (!("steps" in step)) return [];
  if (!commandsIn(step).some((command) => isLeftOut(command) || isChanged(command)))
    return [runner.run(step.script)];
  const groups: (string[] | Step)[] = [];
  for (const inner of step.steps) {
    const last = groups.at(-1);
    if ("steps" in inner) groups.push(inner);
    else if (isLeftOut(inner)) continue;
    else if (Array.isArray(last)) last.push(inner.strict);
    else groups.push([inner.strict]);
  }
  return groups.flatMap((group) =>
    Array.isArray(group) ? runner.exec(shellWord(group.join(" && "))) : keptOf(group, runner),
  );
}

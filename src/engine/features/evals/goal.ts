// A case's goal: enough to work from, and none of the fix.
import { someOf } from "../../../protocol/text.ts";
import { readLog } from "../../services/git/commits.ts";
import type { Store } from "../../services/git/store.ts";
import { maskLog } from "../../services/secrets/in-logs.ts";
import type { Services } from "../../services/services.ts";
import { addedCode } from "./answer.ts";
import type { Case, Proof } from "./grading.ts";
import { taskOf } from "./history.ts";

const TRAILER = /^([\w-]+-(by|id|on|to)|Pitwall-[\w-]+|cc|refs?|see|link): .*|^\(cherry picked from .*/gim;
/** They lead to the fix, or to nothing that the agent can read. */
const POINTER =
  /\(?(\b(fix(e[sd])?|close[sd]?|resolve[sd]?|see|refs?):? +)?(https?:\/\/git(hub|lab)\.com\/\S*[\w/]|(?<![^\s(])([\w.-]+\/[\w.-]+)?#\d{1,5}\b|\bGHSA-[\w-]+)\)?[:,.]?/gi;
const HASH = /\b(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{7,64}\b/g;
/** A message of these words alone says nothing. */
const FILLER =
  /^(fix(e[sd])?|bug(fix)?|bugs|issues?|wip|updated?s?|changes?|tests?|more|minor|small|misc|stuff|things?|tweaks?|clean(up)?s?|chore|feat|merge|commit|from|fork|release|review|address|comments?|feedback|an?|the|and|for|of|to|it|up|some|v)$/i;
/** Shorter code is as likely to be a value or a call that shows the fault. */
const MIN_QUOTE_LENGTH = 8;
/** Sentences that tell how it was mended. */
const METHOD =
  /(?<=\n|\. )(The (fix|solution)\b|Solution:|(We |This |To )?(fix|solve)(e[sd]|[sd])? (this|it|that)( by|,))(.|\n(?!\n))*?(\.(\s|$)|(?=\n\n)|$)/gi;
/** Strings and comments. */
const NOT_CODE = /(["'`]).*?\1|(\/\/|#).*|^\/?\*.*/g;
/** How the usual languages give a name. */
const DEFINITIONS = [
  // After a keyword, and Go's receiver.
  /\b(?:def|func|fn|function|class|type|struct|enum|trait|interface|const|let|var) +(?:\([^)]*\) *)?(\w+)/g,
  // A variable, a field or a member of an enum.
  /^(?:pub +|[\w.]+\.)?(\w+)(?: *(?::?= |:|,?$)| +(?:[*[]\S+|bool|string|int\d*|[A-Z]\w*)$)/g,
  // A method or a function without a keyword.
  /^(?:[\w<>[\]*]+ +)*?\*?(\w+)\([^()]*\)[^(]*\{/g,
  // A parameter with a default.
  /(?<=^def .*[(, ])(\w+)(?::[^,=]+)? ?=/g,
];
const MAX_NAMES = 200;

/** Null when nothing says what is wanted. */
export async function goalOf(
  services: Services,
  store: Store,
  { base, commit }: Pick<Case, "base" | "commit">,
  { unfixed, mended }: Proof,
): Promise<string | null> {
  const [fix, tests, log] = await Promise.all([
    addedCode(store, unfixed, commit),
    addedCode(store, base, unfixed),
    readLog(store, [commit, "--not", base]),
  ]);
  const task = services.journal.state.tasks[log.map(taskOf).at(-1) ?? ""];
  let goal: string;
  if (task) {
    const { instructions } = await services.memory.refresh(task, store);
    const issues = task.references?.issues?.map(({ title, text }) => `${title}\n\n${text}`) ?? [];
    goal = [task.goal, ...issues, ...instructions].join("\n\n");
  } else {
    // The body of an agent's message is its report, which tells how it did the work.
    const messages = log.map((entry) =>
      taskOf(entry) ? entry.message.replace(/\n[^]*/, "") : entry.message,
    );
    // A subject such as "Merge commit from fork" adds nothing to its body.
    goal = withoutFix(messages.join("\n"), fix).replace(/^.*\n+/, (subject) =>
      saysAnything(subject) ? subject : "",
    );
    if (!saysAnything(goal)) {
      const named = mended.filter((test) => !/\[(build|setup) failed\]/.test(test));
      if (named.length === 0) return null;
      goal = `Change the code so that it does what these tests, which you do not have, are named for: ${someOf(named, 10)}.`;
    }
  }
  const names = (await newNames(store, base, fix, tests)).filter((name) => !goal.includes(name));
  const message =
    names.length > 0
      ? `${goal}\n\nThe tests use these names, which the code does not have yet: ${someOf(names, 20)}.`
      : goal;
  const [masked] = await maskLog([{ message, stack: null }], services.secrets);
  return masked?.message ?? null;
}

/** A commit's message without its trailers, its pointers, and the code of the fix that it quotes. */
export function withoutFix(message: string, fix: string[]): string {
  const squeezed = (text: string): string => text.replace(/\s+/g, "").replace(/[;,{:]$/, "");
  const isCode = (text: string): boolean =>
    squeezed(text).length >= MIN_QUOTE_LENGTH && /[=+*<>!&|[?%^-]|\(.+\)|^\w+ .*\W/.test(text);
  const lines = fix.filter((line) => !/^(\/\/|#|\/?\*|"""|--)/.test(line) && isCode(line)).map(squeezed);
  const isOfFix = (text: string): boolean =>
    isCode(text) && lines.some((line) => line.includes(squeezed(text)));
  return message
    .replace(TRAILER, "")
    .replace(METHOD, "")
    .replace(POINTER, (pointer) => (/^fix.*:$/i.test(pointer) ? "Fix:" : ""))
    .replace(HASH, "an earlier commit")
    .replace(/`([^`\n]+)`/g, (span, code: string) => (isOfFix(code) ? "[…]" : span))
    .split("\n")
    .filter((line) => !lines.some((code) => squeezed(line).includes(code)))
    .map((line) => line.trimEnd())
    .join("\n")
    .replace(/\n{3,}/g, "\n\n")
    .trim();
}

export function saysAnything(goal: string): boolean {
  return (goal.match(/\p{L}+/gu) ?? []).some((word) => !FILLER.test(word));
}

/** The names that the fix seems to define and the tests use. No agent could guess them. */
async function newNames(store: Store, base: string, fix: string[], tests: string[]): Promise<string[]> {
  const [defined, local] = [definedNames(fix), definedNames(tests.filter((line) => /^[^(]*=/.test(line)))];
  const used = new Set(tests.flatMap((line) => line.replace(NOT_CODE, "").match(/\w+/g) ?? []));
  const shared = [...defined].filter((name) => used.has(name) && !local.has(name)).slice(0, MAX_NAMES);
  if (shared.length === 0) return [];
  const found = await store.ask(["grep", "-hoIwF", ...shared.flatMap((name) => ["-e", name]), base]);
  const known = new Set(found?.split("\n"));
  return shared.filter((name) => !known.has(name));
}

export function definedNames(lines: string[]): Set<string> {
  const code = lines.map((line) => line.replace(NOT_CODE, "").trim());
  const matches = DEFINITIONS.flatMap((pattern) => code.flatMap((line) => [...line.matchAll(pattern)]));
  return new Set(matches.map(([, name = ""]) => name).filter((name) => /^[A-Za-z_]\w{2}/.test(name)));
}

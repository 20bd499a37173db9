import { VALUED_OPTIONS } from "./programs/options.ts";
import { DELETERS, DESTROYS_GIT_STATE, FIND_NON_FILTERS, GIT_REVERTS } from "./programs/risky.ts";
import { catches, parseRule } from "./rules.ts";
import { splitArguments } from "./shell/arguments.ts";
import { HOME, resolvePath } from "./shell/parse.ts";
import { couldBe, isOption, programName, UNKNOWN, WILDCARD } from "./shell/words.ts";
import { type Invocation, WORKSPACE } from "./survey.ts";

const GIT_RULES = DESTROYS_GIT_STATE.map((phrase) => parseRule(`${phrase} *`));
const PRECIOUS = [
  "/",
  HOME,
  "/root",
  "/home",
  WORKSPACE,
  ...["", "/objects", "/refs"].map((part) => `${WORKSPACE}/.git${part}`),
];

/** Whether it destroys what no checkpoint holds: git's own state, or the workspace or home as a whole. */
export function destroys({ words, folder, outer }: Invocation): boolean {
  const [command = "", ...args] = words;
  const program = programName(command);
  if (program === "git")
    return GIT_RULES.some((rule) => catches(rule, words) === "yes") || revertsEverything(args, folder);
  if (program === "find") return args.includes("-delete") && findsPrecious(args, folder);
  if (program === "mv")
    return splitArguments(args)
      .operands.slice(0, -1)
      .some((source) => !source.includes(WILDCARD) && isPrecious(source, folder));
  if (!DELETERS.includes(program)) return false;
  if (outer?.words[0] === "find" && findsPrecious(outer.words.slice(1), folder)) return true;
  return splitArguments(args).operands.some((target) => isPrecious(target, folder));
}

function revertsEverything(args: string[], folder: string): boolean {
  const [subcommand = "", ...rest] = splitArguments(args, VALUED_OPTIONS.get("git"), true).operands;
  const { options, operands } = splitArguments(rest);
  const has = (...names: string[]): boolean => options.some(({ name }) => names.includes(name));
  if (!GIT_REVERTS.includes(subcommand) || (has("--staged", "-S") && !has("--worktree", "-W"))) return false;
  return operands.some((target) => [".", "./", ":/", "*"].includes(target) || isPrecious(target, folder));
}

function findsPrecious(args: string[], folder: string): boolean {
  const firstTest = args.findIndex((word) => isOption(word) || word === "(" || word === "!");
  const starts = firstTest > 0 ? args.slice(0, firstTest) : ["."];
  const tests = args.filter(isOption).filter((word) => !FIND_NON_FILTERS.includes(word));
  const selectsAll = tests.length === 0 || (tests.length === 1 && args[args.indexOf("-name") + 1] === ".git");
  return selectsAll && starts.some((start) => isPrecious(start, folder));
}

function isPrecious(target: string, folder: string): boolean {
  if (target === "" || target.includes(UNKNOWN)) return target.endsWith("/.git");
  // Everything in a folder is as good as the folder.
  const parts = resolvePath(folder, target).split("/");
  while (parts.at(-1) === WILDCARD) parts.pop();
  const isUserHome = parts.length === 3 && parts[1] === "home";
  return (
    isUserHome ||
    PRECIOUS.some((path) => {
      const wanted = path.replace(/\/$/, "").split("/");
      return wanted.length === parts.length && wanted.every((name, at) => matchesName(parts[at] ?? "", name));
    })
  );
}

/** A wildcard does not match a leading dot. */
function matchesName(pattern: string, name: string): boolean {
  return couldBe(pattern, name) && pattern.startsWith(".") === name.startsWith(".");
}

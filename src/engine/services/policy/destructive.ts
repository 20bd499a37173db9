// Recognizes commands that destroy what no checkpoint can restore.
import { type Invocation, WORKSPACE } from "./analyze.ts";
import { matchLoosely, parseRule } from "./rules.ts";
import { list, phrases, splitArguments, VALUED_OPTIONS } from "./shell/arguments.ts";
import { HOME, resolvePath } from "./shell/parse.ts";
import { couldBe, isOption, programName, UNKNOWN, WILDCARD } from "./shell/words.ts";

/** Each is matched like a deny rule that ends in `*`. */
const DESTRUCTIVE_GIT = phrases(
  "git reset --hard",
  "git clean -f",
  "git stash drop|clear",
  "git checkout|switch -f",
  "git switch --discard-changes",
  "git branch -D",
  "git branch -d -f",
  "git worktree remove -f",
  "git update-ref -d",
  "git reflog expire|delete",
  "git gc --prune",
  "git prune|filter-branch|filter-repo",
).map((phrase) => parseRule(`${phrase} *`));

const PROTECTED_PATHS = [
  "/",
  HOME,
  "/root",
  "/home",
  WORKSPACE,
  ...["", "/objects", "/refs"].map((part) => `${WORKSPACE}/.git${part}`),
];

/** These overwrite the files they are given, which matters when that is the whole tree. */
const GIT_REVERTS = list("checkout restore");
const DELETERS = list("rm rimraf shred");

/** Parts of `find` that leave its selection as wide as the folder it starts in. */
const FIND_NON_FILTERS = list(
  "-delete -depth -mindepth -maxdepth -type -xdev -print -exec -execdir -rf -r -f",
);

/** Whether it destroys what no checkpoint holds: git's own state, or the workspace or home as a whole. */
export function isDestructive({ words, folder, outer }: Invocation): boolean {
  const [command = "", ...args] = words;
  const program = programName(command);
  if (program === "git")
    return (
      DESTRUCTIVE_GIT.some((rule) => matchLoosely(rule, words) === "yes") || revertsEverything(args, folder)
    );
  if (program === "find") return args.includes("-delete") && findSelectsProtected(args, folder);
  if (program === "mv")
    return splitArguments(args)
      .operands.slice(0, -1)
      .some((source) => !source.includes(WILDCARD) && isProtected(source, folder));
  if (!DELETERS.includes(program)) return false;
  if (outer?.words[0] === "find" && findSelectsProtected(outer.words.slice(1), folder)) return true;
  return splitArguments(args).operands.some((target) => isProtected(target, folder));
}

function revertsEverything(args: string[], folder: string): boolean {
  const [subcommand = "", ...rest] = splitArguments(args, VALUED_OPTIONS.get("git"), true).operands;
  const { options, operands } = splitArguments(rest);
  const has = (...names: string[]): boolean => options.some(({ name }) => names.includes(name));
  if (!GIT_REVERTS.includes(subcommand) || (has("--staged", "-S") && !has("--worktree", "-W"))) return false;
  return operands.some((target) => [".", "./", ":/", "*"].includes(target) || isProtected(target, folder));
}

function findSelectsProtected(args: string[], folder: string): boolean {
  const firstTest = args.findIndex((word) => isOption(word) || word === "(" || word === "!");
  const starts = firstTest > 0 ? args.slice(0, firstTest) : ["."];
  const tests = args.filter(isOption).filter((word) => !FIND_NON_FILTERS.includes(word));
  const selectsAll = tests.length === 0 || (tests.length === 1 && args[args.indexOf("-name") + 1] === ".git");
  return selectsAll && starts.some((start) => isProtected(start, folder));
}

function isProtected(target: string, folder: string): boolean {
  if (target === "" || target.includes(UNKNOWN)) return target.endsWith("/.git");
  // Deleting everything in a folder counts as deleting the folder.
  const parts = resolvePath(folder, target).split("/");
  while (parts.at(-1) === WILDCARD) parts.pop();
  const isUserHome = parts.length === 3 && parts[1] === "home";
  return (
    isUserHome ||
    PROTECTED_PATHS.some((path) => {
      const wanted = path.replace(/\/$/, "").split("/");
      return wanted.length === parts.length && wanted.every((name, at) => matchesName(parts[at] ?? "", name));
    })
  );
}

/** A wildcard does not match a leading dot. */
function matchesName(pattern: string, name: string): boolean {
  return couldBe(pattern, name) && pattern.startsWith(".") === name.startsWith(".");
}

// Recognizes commands that only read. Any command that is not listed here may change something.
import type { Invocation } from "./analyze.ts";
import {
  byProgram,
  list,
  phrases,
  selects,
  splitArguments,
  VALUED_OPTIONS,
  valuesOf,
} from "./shell/arguments.ts";
import { couldHideOption, isLiteral } from "./shell/words.ts";

/** Text up to a delimiter. A delimiter inside brackets is refused, as seds disagree on whether it counts. */
const sedTextBefore = (end: string): string =>
  String.raw`(?:\\.|\[(?!\^?\])(?:\[:\w+:\]|(?!${end})[^\][\\\n])+\]|(?!${end})[^\\[\n])*${end}`;
const SED_ADDRESS = String.raw`(?:\d+(?:~\d+)?|\+\d+|\$|/${sedTextBefore("/")}I?)`;
const SED_SUBSTITUTION = String.raw`s([/|#,:@])(?:${sedTextBefore("\\1")}){2}[gipI\d]*`;
const SED_ACTION = String.raw`[{}]|(?:[pdqnN=]|${SED_SUBSTITUTION})(?=[;\s}]|$)`;
const SED_COMMAND = `(?:${SED_ADDRESS}(?:,${SED_ADDRESS})? *)?!?(?:${SED_ACTION})`;
/** Printing, deleting and substituting, without the commands and flags that write (`w`) or run (`e`). */
const PRINTING_SED = new RegExp(String.raw`^[;\s]*(?:${SED_COMMAND}[;\s]*)*$`);
/** No `system`, pipe or extension, and no `>` after a `print`. */
const PRINTING_AWK = /^(?![^]*(?:system|@|(?<!\|)\|(?!\|)|\/inet))(?:(?!print)[^])*(?:print[^>]*)?$/;

const READ_ONLY = byProgram<ReadOnlyUse>({
  "cd pwd pushd popd dirs true false : } fi done break continue echo sleep seq expr type which whereis": {},
  "ls cat tac head tail wc nl cut tr paste join comm column fold rev expand od hexdump strings": {},
  "grep egrep fgrep diff cmp jq stat du df basename dirname realpath readlink": {},
  "md5sum sha1sum sha256sum sha512sum shasum cksum zcat": {},
  "whoami id groups uname nproc uptime free ps pgrep printenv locale": {},
  "printf test": { neverMatching: /^-v/ },
  read: { only: ["-r"], neverMatching: /[A-Z[]/ },
  base64: { never: list("-o --output") },
  date: {
    only: list("-u -d -r -R --utc --date --iso-8601"),
    valued: list("-d -r --date"),
    neverMatching: /^\d{8}/,
  },
  hostname: { only: list("-f -s -i"), maxOperands: 0 },
  file: { never: list("-C --compile") },
  tree: { never: list("-o -R") },
  sort: { never: list("-o --output --compress-program"), valued: list("-k -t") },
  uniq: { valued: list("-f -s -w"), maxOperands: 1 },
  xxd: { only: list("-l -s -c -g -p"), valued: list("-l -s -c -g"), maxOperands: 1 },
  rg: { never: list("--pre --hostname-bin") },
  "fd fdfind": { never: list("-x -X --exec --exec-batch") },
  find: { neverMatching: /^-(delete|fls|fprint.*)$/ },
  sed: { only: list("-n -E -r -e -z --quiet --regexp-extended"), valued: ["-e"], program: PRINTING_SED },
  "awk gawk mawk": { only: list("-F -v"), valued: list("-F -v"), program: PRINTING_AWK },
  "node npm pnpm yarn python python3 pip pip3 cargo rustc ruby make gcc git": {
    only: ["--version"],
    needs: ["--version"],
    maxOperands: 0,
  },
});

/** Options before a git subcommand that cannot make it run something else, as `-c` can. */
const HARMLESS_GIT_OPTIONS = list("-C -P --no-pager --no-optional-locks");

const GIT_VIEW: ReadOnlyUse = { never: list("--output --ext-diff -O --open-files-in-pager") };
const GIT_REF_FILTERS = list("--contains --no-contains --merged --no-merged --points-at --sort --format");
const GIT_LISTING = [
  ...GIT_REF_FILTERS,
  ...list("-a -r -v -l -n --all --remotes --verbose --list --show-current"),
];

/** Subcommands that only read. One with several entries reads within any of them. */
const READ_ONLY_SUBCOMMANDS: [phrases: string[], use: ReadOnlyUse][] = [
  [
    phrases(
      "git status|diff|log|show|blame|grep|shortlog|describe|whatchanged|cherry|range-diff|version",
      "git ls-files|ls-tree|cat-file|rev-parse|rev-list|merge-base|name-rev|show-ref|for-each-ref",
      "git diff-tree|diff-index|diff-files|check-ignore|check-attr|count-objects",
      "git stash list|show",
      "git worktree list",
      "git reflog show",
      "git remote get-url",
    ),
    GIT_VIEW,
  ],
  [phrases("git branch|tag"), { only: GIT_LISTING, valued: GIT_REF_FILTERS, maxOperands: 0 }],
  [phrases("git branch|tag"), { only: GIT_LISTING, valued: GIT_REF_FILTERS, needs: list("-l --list") }],
  [phrases("git remote|reflog"), { ...GIT_VIEW, maxOperands: 0 }],
  [
    phrases("git config"),
    {
      only: list("--get --get-all --get-regexp -l --list --global --local --show-origin"),
      needs: list("--get --get-all --get-regexp -l --list"),
      neverMatching: /^(set|unset|edit)$/,
    },
  ],
  [phrases("go version", "npm ls|list", "pip|pip3 list|show|freeze"), { only: list("--depth --json --all") }],
];

/** Longer sed and awk programs are not worth vetting. */
const MAX_PROGRAM_LENGTH = 2000;

/** The limits within which a program only reads. An empty entry means that it always does. */
interface ReadOnlyUse {
  /** Options that write or run something. */
  never?: string[];
  /** The only options that are safe. */
  only?: string[];
  /** One of these options must be there. */
  needs?: string[];
  /** Options that take a value, where that matters for counting operands. */
  valued?: string[];
  /** An operand beyond this many is a file to write or a thing to create. */
  maxOperands?: number;
  /** No argument may match this. */
  neverMatching?: RegExp;
  /** Its first operand, or each `-e`, is a program that must match this. */
  program?: RegExp;
}

/** Whether the invocation itself changes nothing. What it runs in turn is judged separately. */
export function isReadOnly({ assignments, words, transparent }: Invocation): boolean {
  const [command = "", ...args] = words;
  const program = command.replace(/^(\/usr)?\/bin\//, "");
  if (assignments.length > 0 || program.includes("/")) return false;
  if (transparent) return true;
  const use = READ_ONLY.get(program);
  return (use !== undefined && isReadOnlyUse(use, args)) || isReadOnlySubcommand(program, args);
}

function isReadOnlySubcommand(program: string, args: string[]): boolean {
  const { options, operands } = splitArguments(args, VALUED_OPTIONS.get(program), true);
  const harmless = program === "git" ? HARMLESS_GIT_OPTIONS : [];
  if (!options.every(({ name, value = "" }) => harmless.includes(name) && isLiteral(value))) return false;
  return [1, 2].some((length) => {
    const phrase = [program, ...operands.slice(0, length)].join(" ");
    return READ_ONLY_SUBCOMMANDS.some(
      ([phrases, use]) => phrases.includes(phrase) && isReadOnlyUse(use, operands.slice(length)),
    );
  });
}

function isReadOnlyUse(use: ReadOnlyUse, args: string[]): boolean {
  if (Object.keys(use).length === 0) return true;
  if (args.some((word) => couldHideOption(word) || use.neverMatching?.test(word))) return false;

  const parsed = splitArguments(args, use.valued);
  const given = parsed.options.map(({ name }) => name);
  const { never = [], only, needs, maxOperands, program } = use;
  // After `--`, which may itself be some option's value, an option is still refused.
  const withoutSeparators = args.filter((word) => word !== "--");
  const anywhere = splitArguments(withoutSeparators, use.valued).options;
  if (anywhere.some(({ name }) => never.some((option) => selects(name, option)))) return false;
  if (only && !given.every((name) => only.includes(name))) return false;
  if (needs && !given.some((name) => needs.includes(name))) return false;
  const { operands } = parsed;
  if (maxOperands !== undefined && (operands.length > maxOperands || !operands.every(isLiteral)))
    return false;
  if (!program) return true;

  const texts = given.includes("-e") ? valuesOf(parsed, ["-e"]) : operands.slice(0, 1);
  return texts.every((text) => isLiteral(text) && text.length <= MAX_PROGRAM_LENGTH && program.test(text));
}

// Allow, ask and deny rules: parsing, matching, and suggesting one for "always".
import { quote } from "../../../sandbox/quote.ts";
import type { Invocation } from "./analyze.ts";
import {
  FULLY_LISTED,
  OPTION_SYNONYMS,
  optionsIn,
  phrases,
  selects,
  VALUED_OPTIONS,
} from "./shell/arguments.ts";
import { couldBe, isAssignment, isLiteral, isOption, programName, UNKNOWN, WILDCARD } from "./shell/words.ts";

/**
 * Commands that do the same kind of thing whatever their further arguments, so "always" may end their rule in
 * `*`. A `?` stands for a name that the rule keeps, such as a script's.
 */
const ROUTINE = phrases(
  "npm|pnpm|yarn|bun test|install|ci|add|lint|build",
  "npm|pnpm|yarn|bun|mise run ?",
  "make|just ?",
  "cargo build|check|test|clippy|fmt|doc|bench",
  "go build|test|vet|fmt|generate",
  "go mod tidy|download",
  "pip|pip3 install",
  "uv sync|add",
  "git add|commit|fetch|merge|cherry-pick|mv",
  "gh pr|issue create|comment|view|list",
  "gh pr diff|checks",
  "pytest|unittest|tox|ruff|mypy|black|vitest|jest|mocha|tsc|eslint|prettier|gofmt|golangci-lint|rspec|mkdir",
);

/** What may come before a routine command. */
const RUNNERS = phrases("npx", "pnpm|bundle exec", "uv|poetry run", "python|python3 -m");
/** Without a file to run, these take their program from elsewhere, so even an exact rule would allow anything. */
const INTERPRETERS = /^((ba|da|z|k|mk|a|fi)?sh|python[\d.]*|node|deno|bun|ruby|perl|php|lua|sudo|su)$/;
const RULE_WORD = /(?:'[^']*'|"[^"]*"|\\.|\S)+/g;
const RULE_SYNTAX = /'([^']*)'|"([^"]*)"|\\(.)|\*/g;

const ROUTINE_STARTS = ["", ...RUNNERS].flatMap((runner) =>
  ROUTINE.map((phrase) => `${runner} ${phrase}`.trim().split(" ")),
);

/** A person has to read the rule before saving it. */
const MAX_RULE_LENGTH = 200;

export interface Rule {
  text: string;
  words: string[];
}

/** `maybe`: it depends on a value that is known only when the command runs. */
type Match = "yes" | "maybe" | "no";

/** Rules are quoted as in a shell. Only an unquoted `*` is a wildcard. */
export function parseRule(text: string): Rule {
  const unquote = (_: string, single?: string, double?: string, escaped?: string): string =>
    single ?? double ?? escaped ?? WILDCARD;
  return { text, words: (text.match(RULE_WORD) ?? []).map((word) => word.replace(RULE_SYNTAX, unquote)) };
}

/** For allow rules: matches word for word, as written. */
export function matchesExactly({ words: pattern }: Rule, words: readonly string[]): boolean {
  let states = skipWildcards(pattern, [0]);
  for (const word of words) {
    const next = states.flatMap((at) => advance(pattern, at, word));
    states = skipWildcards(pattern, next);
  }
  return states.includes(pattern.length);
}

/**
 * For ask and deny rules: the program may have a path, the rule's options may come in any order or cluster, and
 * other options may appear anywhere.
 */
export function matchLoosely(written: Rule, words: readonly string[]): Match {
  // Composed and decomposed accents look the same, so normalize both sides.
  const rule = { ...written, words: written.words.map((word) => word.normalize()) };
  const [command = "", ...args] = words.map((word) => word.normalize());
  const start = rule.words.findIndex((word) => !isAssignment(word));
  const [name, ...rest] = rule.words.slice(Math.max(0, start));
  if (name === undefined) return "no";
  if (name === WILDCARD) return matchesExactly(rule, [command, ...args]) ? "yes" : "no";
  const program = programName(command);
  if (!matchesWord(programName(name), program)) return "no";

  const wanted = optionNames(program, rest);
  const given = optionNames(program, args);
  const hasOptions = wanted.every((option) =>
    given.some((other) => matchesWord(option, other) || selects(other, option)),
  );
  const isOpenEnded = rest.at(-1) === WILDCARD;
  const operands = rest.flatMap((word) => (isOption(word) ? (isOpenEnded ? [WILDCARD] : []) : [word]));
  if (hasOptions && hasOperands(operands, program, args, false)) return "yes";
  const mayHaveOptions =
    hasOptions || args.some((word) => word.startsWith(UNKNOWN) || (isOption(word) && !isLiteral(word)));
  return mayHaveOptions && hasOperands(operands, program, args, true) ? "maybe" : "no";
}

/** The narrowest useful allow rule for an invocation, if a rule can say it safely. */
export function suggestRule({ assignments, words, input }: Invocation): string | undefined {
  const routine = ROUTINE_STARTS.find((start) =>
    start.every((word, at) => (word === "?" ? /^\w/.test(words[at] ?? "") : word === words[at])),
  );
  if (!routine && readsScriptFromInput(words, input)) return undefined;
  const kept = [...assignments, ...words.slice(0, routine?.length)];
  const rule = formatRule(kept) + (routine ? " *" : "");
  return kept.length > 0 && kept.every(isLiteral) && rule.length <= MAX_RULE_LENGTH && !/\p{C}/u.test(rule)
    ? rule
    : undefined;
}

/** The text of a rule that matches exactly these words. */
function formatRule(words: readonly string[]): string {
  return words.map((word) => (/^[^\s'"\\*]+$/.test(word) ? word : quote(word))).join(" ");
}

function optionNames(program: string, words: readonly string[]): string[] {
  const synonyms = OPTION_SYNONYMS.get(program);
  return words
    .filter((word) => isOption(word) && word !== "--")
    .flatMap((word) => optionsIn(word))
    .flatMap(({ name }) => (name === `-${WILDCARD}` ? [] : [synonyms?.[name] ?? name]));
}

function hasOperands(pattern: string[], program: string, args: readonly string[], guess: boolean): boolean {
  const valued = VALUED_OPTIONS.get(program) ?? [];
  let states = skipWildcards(pattern, [0]);
  let previous = "";
  for (const word of args) {
    const mayBeValue = isOption(previous) && !previous.includes("=") && !FULLY_LISTED.has(program);
    const isValue = valued.includes(previous);
    const next = states.flatMap((at) => {
      // `+nightly` is an option to cargo.
      const skipped = isValue || mayBeValue || /^[-+]./.test(word) ? [at] : [];
      if (isOption(word) || (isValue && at === 0)) return skipped;
      const guessed = guess && !mayBeValue ? guesses(pattern, at, word) : [];
      return [...skipped, ...advance(pattern, at, word), ...guessed];
    });
    states = skipWildcards(pattern, next);
    previous = isValue ? "" : word;
  }
  return states.includes(pattern.length);
}

/** The pattern positions that a non-literal word could reach. A wholly unknown word may be any number of words. */
function guesses(pattern: string[], at: number, word: string): number[] {
  if (word === UNKNOWN) return Array.from({ length: pattern.length + 1 - at }, (_, step) => at + step);
  return at < pattern.length && couldBe(word, pattern[at] ?? "") ? [at + 1] : [];
}

function advance(pattern: readonly string[], at: number, word: string): number[] {
  const expected = pattern[at];
  if (expected === WILDCARD) return [at];
  return expected !== undefined && matchesWord(expected, word) ? [at + 1] : [];
}

/** A lone `*` also matches nothing. */
function skipWildcards(pattern: readonly string[], states: number[]): number[] {
  const reached = new Set(states);
  for (const at of reached) if (pattern[at] === WILDCARD) reached.add(at + 1);
  return [...reached];
}

/** Matches one word, where a `*` inside the pattern stands for any text. */
function matchesWord(pattern: string, word: string): boolean {
  const [first = "", ...parts] = pattern.split(WILDCARD);
  const last = parts.pop();
  if (last === undefined) return word === pattern;
  let at = first.length;
  for (const part of parts) {
    const found = word.indexOf(part, at);
    if (found < 0) return false;
    at = found + part.length;
  }
  return word.startsWith(first) && word.slice(at).endsWith(last);
}

/** Whether an interpreter gets its script from standard input, which a rule could not show. */
function readsScriptFromInput(words: string[], input: string | undefined): boolean {
  const start = words.findLastIndex((word) => INTERPRETERS.test(programName(word)));
  return (
    start >= 0 && (input !== undefined || words.slice(start + 1).every((word) => /^(-|\/dev\/)/.test(word)))
  );
}

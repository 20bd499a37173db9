import { quote } from "../../../sandbox/quote.ts";
import { FULLY_LISTED, OPTION_SYNONYMS, VALUED_OPTIONS } from "./programs/options.ts";
import { optionsIn, selects } from "./shell/arguments.ts";
import { couldBe, isAssignment, isLiteral, isOption, programName, UNKNOWN, WILDCARD } from "./shell/words.ts";

export interface Rule {
  text: string;
  words: string[];
}

/** `maybe`: it depends on a value that is known only when the command runs. */
export type Match = "yes" | "maybe" | "no";

const RULE_WORD = /(?:'[^']*'|"[^"]*"|\\.|\S)+/g;
const RULE_SYNTAX = /'([^']*)'|"([^"]*)"|\\(.)|\*/g;

/** Rules are quoted as in a shell. Only an unquoted `*` is a wildcard. */
export function parseRule(text: string): Rule {
  const unquote = (_: string, single?: string, double?: string, escaped?: string): string =>
    single ?? double ?? escaped ?? WILDCARD;
  return { text, words: (text.match(RULE_WORD) ?? []).map((word) => word.replace(RULE_SYNTAX, unquote)) };
}

/** The text of a rule that matches exactly these words. */
export function formatRule(words: readonly string[]): string {
  return words.map((word) => (/^[^\s'"\\*]+$/.test(word) ? word : quote(word))).join(" ");
}

/** The narrow reading, for allow rules: word for word, as written. */
export function permits({ words: pattern }: Rule, words: readonly string[]): boolean {
  let states = skipWildcards(pattern, [0]);
  for (const word of words) {
    states = skipWildcards(
      pattern,
      states.flatMap((at) => advance(pattern, at, word)),
    );
  }
  return states.includes(pattern.length);
}

/**
 * The wide reading, for rules that stop a command: the program may have a path, the rule's options may come
 * in any order or cluster, and other options may stand anywhere.
 */
export function catches(written: Rule, words: readonly string[]): Match {
  // An accent may be saved as a character of its own, and looks the same.
  const rule = { ...written, words: written.words.map((word) => word.normalize()) };
  const [command = "", ...args] = words.map((word) => word.normalize());
  const [name, ...rest] = rule.words.slice(
    Math.max(
      0,
      rule.words.findIndex((word) => !isAssignment(word)),
    ),
  );
  if (name === undefined) return "no";
  if (name === WILDCARD) return permits(rule, [command, ...args]) ? "yes" : "no";
  const program = programName(command);
  if (!fits(programName(name), program)) return "no";

  const wanted = optionNames(program, rest);
  const given = optionNames(program, args);
  const hasOptions = wanted.every((option) =>
    given.some((other) => fits(option, other) || selects(other, option)),
  );
  const isOpenEnded = rest.at(-1) === WILDCARD;
  const operands = rest.flatMap((word) => (isOption(word) ? (isOpenEnded ? [WILDCARD] : []) : [word]));
  if (hasOptions && hasOperands(operands, program, args, false)) return "yes";
  const mayHaveOptions =
    hasOptions || args.some((word) => word.startsWith(UNKNOWN) || (isOption(word) && !isLiteral(word)));
  return mayHaveOptions && hasOperands(operands, program, args, true) ? "maybe" : "no";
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

/** Where a word that is not literal could lead. A whole unknown word may be any number of words. */
function guesses(pattern: string[], at: number, word: string): number[] {
  if (word === UNKNOWN) return Array.from({ length: pattern.length + 1 - at }, (_, step) => at + step);
  return at < pattern.length && couldBe(word, pattern[at] ?? "") ? [at + 1] : [];
}

function advance(pattern: readonly string[], at: number, word: string): number[] {
  const expected = pattern[at];
  if (expected === WILDCARD) return [at];
  return expected !== undefined && fits(expected, word) ? [at + 1] : [];
}

/** A lone `*` also matches nothing. */
function skipWildcards(pattern: readonly string[], states: number[]): number[] {
  const reached = new Set(states);
  for (const at of reached) if (pattern[at] === WILDCARD) reached.add(at + 1);
  return [...reached];
}

/** Matches one word, where a `*` inside the pattern stands for any text. */
function fits(pattern: string, word: string): boolean {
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

import path from "node:path";

// A word is a string with its quotes removed. What only running the command would reveal is marked with a
// private-use character, so the mark survives when the word is parsed again as a script (`sh -c "..."`).

/** Stands for the value of a variable or a substitution. */
export const UNKNOWN = "\uE000";
/** Stands for an unquoted wildcard. A quoted `*` stays a `*`. */
export const WILDCARD = "\uE001";

const OPEN_PART = /[\uE000\uE001]/;

/** Keeps text from passing for one of the marks that are used while words are read. */
export function withoutMarks(text: string): string {
  return text.replace(/[\uE001-\uE005]/g, UNKNOWN);
}

export function isLiteral(word: string): boolean {
  return !OPEN_PART.test(word);
}

export function isOption(word: string): boolean {
  return word.length > 1 && word.startsWith("-");
}

export function isAssignment(word: string): boolean {
  return /^[A-Za-z_]\w*=/.test(word);
}

/** Whether the word could turn out to be `text`, going by how it starts and ends. */
export function couldBe(word: string, text: string): boolean {
  if (isLiteral(word)) return word === text;
  const parts = word.split(OPEN_PART);
  return text.startsWith(parts[0] ?? "") && text.endsWith(parts.at(-1) ?? "");
}

/** Whether the word could turn into an option that the text does not show. */
export function couldHideOption(word: string): boolean {
  return word.includes(UNKNOWN) || word.startsWith(WILDCARD) || (isOption(word) && !isLiteral(word));
}

export function programName(word: string): string {
  return path.posix.basename(word);
}

/** Words as one short line that is safe to print. */
export function display(words: readonly string[]): string {
  const line = words
    .join(" ")
    .replaceAll(UNKNOWN, "…")
    .replaceAll(WILDCARD, "*")
    .replace(/[\s\p{C}]+/gu, " ");
  return `\`${line.length > 80 ? `${line.slice(0, 79).replace(/\p{Cs}$/u, "")}…` : line}\``;
}

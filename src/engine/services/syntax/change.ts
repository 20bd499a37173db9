// What the syntax check takes and gives. The engine imports this module, so it must load no parser.
import { type Grammar, grammarOf } from "../index/syntax/facts.ts";

/** A file's text around one change. A new file was empty. */
export interface Change {
  path: string;
  before: string;
  after: string;
}

export interface SyntaxProblem {
  /** From 1. */
  line: number;
  /** What is known of it, such as `missing ")"`. */
  message: string;
  /** The line as it stands. */
  text: string;
}

export function languageOf(path: string): Grammar | "json" | undefined {
  return /\.jsonc?$/.test(path) ? "json" : grammarOf(path);
}

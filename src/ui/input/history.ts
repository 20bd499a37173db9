import type { Entry } from "../dialogs.ts";
import { textOf } from "./draft.ts";

const KEPT = 200;

/** The history with `words` at its end, and nowhere else in it. */
export function withLatest(history: string[], words: string[]): string[] {
  if (words.length === 0) return history;
  return [...history.filter((old) => !words.includes(old)), ...new Set(words)].slice(-KEPT);
}

/** What a form holds for an agent, and what the history has taken the place of. Never a secret. */
export function unsentWords(entries: Record<string, Entry>): string[] {
  return Object.values(entries)
    .filter(({ kind }) => kind === "words")
    .flatMap((entry) => [textOf(entry), entry.recalled?.typed ?? ""])
    .filter((text) => text.trim() !== "");
}

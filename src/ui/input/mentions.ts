import fuzzysort from "fuzzysort";
import type { Draft } from "./draft.ts";

const MENTION = /(?<=^|\s)@(\S*)$/;
const MOST_SUGGESTIONS = 5;
const NEARBY = 300;

/** The files that the `@word` before the cursor could mean. */
export function filesMeant({ before }: Draft, files: string[]): string[] {
  const typed = MENTION.exec(before.slice(-NEARBY))?.[1];
  if (typed === undefined || files.includes(typed)) return [];
  if (typed === "") return files.slice(0, MOST_SUGGESTIONS);
  const exact = files.filter((file) => file.endsWith(`/${typed}`));
  const similar = fuzzysort.go(typed, files, { limit: MOST_SUGGESTIONS }).map(({ target }) => target);
  return [...new Set([...exact, ...similar])].slice(0, MOST_SUGGESTIONS);
}

export function withMention(draft: Draft, file: string): Draft {
  const mention = /\s/.test(file) ? `@${JSON.stringify(file)} ` : `@${file} `;
  return { ...draft, before: draft.before.replace(MENTION, () => mention) };
}

import { diffArrays } from "diff";
import type { Span } from "./highlight.ts";
import type { Style } from "./lines.ts";

// Which words differ between a removed line and the added line that replaces it.

/** A word, a run of spaces or one other character. Chinese and Japanese have no spaces, and go by character. */
const TOKEN = /(?:(?![\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}])[\p{L}\p{N}\p{M}_])+| +|.\p{M}*/gsu;
/** These bound the time for one line, and for one run of changed lines. */
const MAX = { lineLength: 20_000, tokens: 500, edits: 40, comparisons: 2500, comparedLength: 500 };
/** Lines that share less are a rewrite, where highlights would only be noise. */
const MIN_SHARED = 0.4;

type Range = [from: number, to: number];

/** For each removed line, the index of the added line that replaces it, or -1. */
export function pairLines(removed: string[], added: string[]): number[] {
  if (removed.length === added.length) return removed.map((_, index) => index);
  if (removed.length * added.length > MAX.comparisons) return removed.map(() => -1);
  const wordsOf = (line: string): Set<string> => new Set(line.slice(0, MAX.comparedLength).match(/\w+/g));
  const candidates = added.map(wordsOf);
  let first = 0;
  return removed.map(wordsOf).map((words) => {
    const shares = candidates
      .slice(first)
      .map(
        (other) => [...words].filter((word) => other.has(word)).length / Math.max(1, words.size, other.size),
      );
    const best = Math.max(...shares);
    if (best < MIN_SHARED) return -1;
    first += shares.indexOf(best) + 1;
    return first - 1;
  });
}

/** The parts of each line that the other lacks. None where the lines have little in common. */
export function changedWords(before: string, after: string): Record<"removed" | "added", Range[]> {
  const ranges: Record<"removed" | "added", Range[]> = { removed: [], added: [] };
  if (Math.max(before.length, after.length) > MAX.lineLength) return ranges;
  const lines = { removed: before, added: after };
  const at = { removed: 0, added: 0 };
  let shared = 0;
  for (const part of tokenChanges(before.match(TOKEN) ?? [], after.match(TOKEN) ?? [])) {
    const text = part.value.join("");
    const side = part.removed ? "removed" : part.added ? "added" : null;
    if (side === null) {
      shared += text.trim().length;
      at.removed += text.length;
      at.added += text.length;
    } else if (text !== "") {
      // Changes with only spaces between them read as one.
      const last = ranges[side].at(-1);
      const [from, to] = [at[side], (at[side] += text.length)];
      if (last && lines[side].slice(last[1], from).trim() === "") last[1] = to;
      else ranges[side].push([from, to]);
    }
  }
  const shorter = Math.min(before.trim().length, after.trim().length);
  return shared >= MIN_SHARED * shorter ? ranges : { removed: [], added: [] };
}

/** The spans of a line, with other styles in the ranges. */
export function restyled(spans: Span[], ranges: Range[], styles: Style[]): Span[] {
  if (ranges.length === 0) return spans;
  const edges = ranges.flat();
  let end = 0;
  return spans.flatMap((span) => {
    const start = end;
    end += span.text.length;
    const cuts = [start, ...edges.filter((edge) => edge > start && edge < end)];
    return cuts.map((cut, index) => ({
      text: span.text.slice(cut - start, (cuts[index + 1] ?? end) - start),
      styles: ranges.some(([from, to]) => cut >= from && cut < to) ? styles : span.styles,
    }));
  });
}

/** Only what lies between the common start and end is searched, and past the limits all of that counts as changed. */
function tokenChanges(
  before: string[],
  after: string[],
): { value: string[]; removed?: boolean; added?: boolean }[] {
  const most = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < most && before[head] === after[head]) head++;
  while (head + tail < most && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  const [old = [], fresh = []] = [before, after].map((tokens) => tokens.slice(head, tokens.length - tail));
  const isShort = old.length + fresh.length <= MAX.tokens;
  const middle = (isShort ? diffArrays(old, fresh, { maxEditLength: MAX.edits }) : undefined) ?? [
    { value: old, removed: true },
    { value: fresh, added: true },
  ];
  return [{ value: before.slice(0, head) }, ...middle, { value: before.slice(before.length - tail) }];
}

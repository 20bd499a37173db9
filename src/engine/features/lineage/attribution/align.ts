import { hasWords } from "./fingerprints.ts";

/** One file is held against many changes. */
const indexed = new WeakMap<string[], Map<string, number>>();

/**
 * Where each recorded line is in a file, as a map between indexes of the two lists of fingerprints.
 * Lines that occur once on both sides are anchors. Any other line is placed only if it has no second
 * possible place, since a guess could land on a person's identical line.
 */
export function align(recorded: string[], file: string[]): Map<number, number> {
  const [inRecord, inFile] = [uniqueIndexes(recorded), indexed.get(file) ?? uniqueIndexes(file)];
  indexed.set(file, inFile);
  const anchors = [...inRecord].flatMap(([print, from]): [number, number][] => {
    const to = inFile.get(print);
    return to !== undefined && hasWords(print) ? [[from, to]] : [];
  });
  const placed = new Map(anchors);
  let [lastFrom, lastTo] = [-1, -1];
  for (const [from, to] of [...anchors, [recorded.length, file.length] as const]) {
    if (from > lastFrom + 1 && to > lastTo + 1) {
      for (const [i, j] of forcedPairs(recorded.slice(lastFrom + 1, from), file.slice(lastTo + 1, to)))
        placed.set(lastFrom + 1 + i, lastTo + 1 + j);
    }
    [lastFrom, lastTo] = [from, to];
  }
  return placed;
}

function uniqueIndexes(prints: string[]): Map<string, number> {
  const indexes = new Map<string, number>();
  const repeated = new Set<string>();
  prints.forEach((print, index) => (indexes.has(print) ? repeated.add(print) : indexes.set(print, index)));
  for (const print of repeated) indexes.delete(print);
  return indexes;
}

/** The pairs on which the earliest and the latest way to fit the shorter list into the longer agree. */
function forcedPairs(a: string[], b: string[]): [number, number][] {
  const [ours, theirs] = [sharedWith(a, b), sharedWith(b, a)];
  const [short, long] = ours.length <= theirs.length ? [ours, theirs] : [theirs, ours];
  const earliest = fit(short, long);
  const latest = fit(short.toReversed(), long.toReversed())?.reverse();
  return short.flatMap(({ index }, i): [number, number][] => {
    const other = earliest?.[i];
    if (other === undefined || other !== latest?.[i]) return [];
    return [short === ours ? [index, other] : [other, index]];
  });
}

interface Entry {
  print: string;
  index: number;
}

function sharedWith(prints: string[], others: string[]): Entry[] {
  const present = new Set(others);
  return prints.flatMap((print, index) => (present.has(print) ? [{ print, index }] : []));
}

function fit(short: Entry[], long: Entry[]): number[] | null {
  const places: number[] = [];
  for (const { print, index } of long) if (print === short[places.length]?.print) places.push(index);
  return places.length === short.length ? places : null;
}

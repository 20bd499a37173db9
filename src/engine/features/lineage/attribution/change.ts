import { createHash } from "node:crypto";
import type { FileDiff } from "../../../services/git/diff.ts";
import { batches, PAGE_BYTES, type RecordReader } from "../warehouse/reader.ts";
import type { Row } from "../warehouse/tables.ts";
import type { Value } from "../warehouse/warehouse.ts";

// Recorded changes, and how their lines are found again in a file. A line is stored only as a fingerprint.
// Lines are read as Latin-1 throughout, so that a file's encoding never matters.

/** How many of a change's lines it can be looked up by. */
const INDEXED_LINES = 64;
const CONTEXT = -1;

const WHITE_SPACE = /[ \t\r\f\v]+/g;
const PUNCTUATION_MARK = ".";

/** An agent's turn, or null for a person in the agent's shell. */
export type Writer = { session: string; span: string | null } | null;

type Line = [hash: string, number: number, writer: number];

/** A cache, since one file is compared with many changes. */
const indexed = new WeakMap<string[], Map<string, number>>();

interface Entry {
  hash: string;
  index: number;
}

/** What one of the engine's commits did to one file: the fingerprints of its lines and their context, and who wrote each. */
export class Change {
  readonly row: Row<"changes">;
  readonly #lines: Line[];
  readonly #writers: Writer[];

  constructor(row: Row<"changes">) {
    this.row = row;
    this.#lines = JSON.parse(row.lines) as Line[];
    this.#writers = JSON.parse(row.writers) as Writer[];
  }

  /** `writers` is by line number, and leaves out lines that came from elsewhere. */
  static rowsFor(
    { commit, task }: { commit: string; task: string },
    { path, lines }: FileDiff,
    writers: Map<number, Writer>,
  ): { change: Row<"changes">; fingerprints: Row<"fingerprints">[] } {
    const id = `${commit}:${path}`;
    const distinct = [...new Set(writers.values())];
    const stored = lines.map(({ text, number }): Line => {
      const writer = writers.get(number);
      return [fingerprint(text), number, writer === undefined ? CONTEXT : distinct.indexOf(writer)];
    });
    const own = lines.flatMap(({ text, number }) => (writers.get(number) ? [text] : []));
    return {
      change: {
        ...{ id, commit_id: commit, task, path },
        ...{ lines: JSON.stringify(stored), writers: JSON.stringify(distinct) },
      },
      fingerprints: distinctiveFingerprints(own, INDEXED_LINES).map((hash) => ({
        ...{ id: `${id}:${hash}`, fingerprint: hash },
        ...{ path, change: id },
      })),
    };
  }

  /** Undefined for a line of context. */
  writerAt(index: number): Writer | undefined {
    return this.#writers[this.#lines[index]?.[2] ?? CONTEXT];
  }

  /** By line number in the engine's own commit. */
  get writers(): Map<number, Writer | undefined> {
    return new Map(this.#lines.map(([, number], index) => [number, this.writerAt(index)]));
  }

  /** The indexes of the agent's lines that count as evidence. */
  get evidence(): number[] {
    const own = this.#indexes((index) => Boolean(this.writerAt(index)));
    const worded = own.filter((index) => this.#hasWords(index));
    return worded.length > 0 ? worded : own;
  }

  adds(hash: string): boolean {
    return this.#lines.some(([own, , writer]) => own === hash && writer !== CONTEXT);
  }

  /** Each run of added lines, as indexes. */
  get passages(): { all: number[]; worded: number[] }[] {
    const runs: number[][] = [];
    for (const index of this.#indexes((one) => this.writerAt(one) !== undefined)) {
      const run = runs.at(-1);
      if (run?.at(-1) === index - 1) run.push(index);
      else runs.push([index]);
    }
    return runs.map((all) => ({ all, worded: all.filter((index) => this.#hasWords(index)) }));
  }

  get context(): number[] {
    return this.#indexes((index) => this.writerAt(index) === undefined && this.#hasWords(index));
  }

  /** From the indexes of recorded lines to their indexes in a file. */
  placesIn(file: string[]): Map<number, number> {
    const recorded = this.#lines.map(([hash]) => hash);
    return align(recorded, file);
  }

  #indexes(wanted: (index: number) => boolean): number[] {
    return [...this.#lines.keys()].filter(wanted);
  }

  #hasWords(index: number): boolean {
    return hasWords(this.#lines[index]?.[0] ?? "");
  }
}

/** The recorded changes that meet a condition, a page at a time. */
export async function* changesWhere(
  records: RecordReader,
  condition: string,
  ...params: Value[]
): AsyncGenerator<Change[]> {
  const found = await records.all<{ id: string; size: number }>(
    `SELECT id, octet_length(lines) AS size FROM changes WHERE ${condition}`,
    ...params,
  );
  for (const page of batches(found, ({ size }) => size, PAGE_BYTES)) {
    const ids = page.map(({ id }) => id);
    yield (await records.among("changes", "id", ids)).map((row) => new Change(row));
  }
}

/** Identifies a line whatever its white space. It holds none of the text. */
export function fingerprint(line: string): string {
  const text = withoutSpace(line);
  const hash = createHash("sha1").update(text, "latin1").digest("base64url").slice(0, 11);
  return /[\w\x80-\xff]/.test(text) ? hash : PUNCTUATION_MARK + hash.slice(0, 5);
}

/** False for a blank line or a lone bracket, which says nothing about who wrote it. */
export function hasWords(hash: string): boolean {
  return !hash.startsWith(PUNCTUATION_MARK);
}

export function withoutSpace(line: string): string {
  return line.replace(WHITE_SPACE, "");
}

/** The distinct fingerprints of the most distinctive lines: the longest, and punctuation only if there is nothing else. */
export function distinctiveFingerprints(lines: string[], limit: number): string[] {
  const hashes = [...new Set(lines.map(withoutSpace))].sort((a, b) => b.length - a.length).map(fingerprint);
  return (hashes.some(hasWords) ? hashes.filter(hasWords) : hashes).slice(0, limit);
}

/** Identifies a change by its lines alone, so that one that only deletes can be recognised. Null for no change. */
export function patchDigest(files: FileDiff[]): string | null {
  const changes = files
    .filter(({ skipped }) => !skipped)
    .map(({ path, lines, removed }) => [
      path,
      lines.flatMap(({ added, text }) => (added ? [fingerprint(text)] : [])).sort(),
      removed.map(fingerprint).sort(),
    ]);
  if (changes.length === 0) return null;
  return createHash("sha256").update(JSON.stringify(changes)).digest("hex").slice(0, 32);
}

/**
 * Where each recorded line is in a file, as a map between indexes of the two lists of fingerprints.
 * Lines that occur once on both sides are anchors. Any other line is placed only if it has no second
 * possible place, since a guess could land on a person's identical line.
 */
export function align(recorded: string[], file: string[]): Map<number, number> {
  const [inRecord, inFile] = [uniqueIndexes(recorded), indexed.get(file) ?? uniqueIndexes(file)];
  indexed.set(file, inFile);
  const anchors = [...inRecord].flatMap(([hash, from]): [number, number][] => {
    const to = inFile.get(hash);
    return to !== undefined && hasWords(hash) ? [[from, to]] : [];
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

function uniqueIndexes(hashes: string[]): Map<string, number> {
  const indexes = new Map<string, number>();
  const repeated = new Set<string>();
  hashes.forEach((hash, index) => (indexes.has(hash) ? repeated.add(hash) : indexes.set(hash, index)));
  for (const hash of repeated) indexes.delete(hash);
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

function sharedWith(hashes: string[], others: string[]): Entry[] {
  const present = new Set(others);
  return hashes.flatMap((hash, index) => (present.has(hash) ? [{ hash, index }] : []));
}

function fit(short: Entry[], long: Entry[]): number[] | null {
  const places: number[] = [];
  for (const { hash, index } of long) if (hash === short[places.length]?.hash) places.push(index);
  return places.length === short.length ? places : null;
}

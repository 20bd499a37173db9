import type { Value } from "../warehouse/local.ts";
import { batches, PAGE_BYTES, type RecordReader } from "../warehouse/reader.ts";
import type { Row } from "../warehouse/tables.ts";
import { align } from "./align.ts";
import type { FileDiff } from "../../../services/git/diff.ts";
import { fingerprint, hasWords, telling } from "./fingerprints.ts";

/** How many of a change's lines it can be looked up by. */
const INDEXED_LINES = 64;
const CONTEXT = -1;

/** An agent's turn, or null for a person in the agent's shell. */
export type Writer = { session: string; span: string | null } | null;

type Line = [print: string, number: number, writer: number];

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
      fingerprints: telling(own, INDEXED_LINES).map((print) => ({
        ...{ id: `${id}:${print}`, fingerprint: print },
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

  adds(print: string): boolean {
    return this.#lines.some(([own, , writer]) => own === print && writer !== CONTEXT);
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
    return align(
      this.#lines.map(([print]) => print),
      file,
    );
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
    const rows = await records.among(
      "changes",
      "id",
      page.map(({ id }) => id),
    );
    yield rows.map((row) => new Change(row));
  }
}

import type { Row, Table } from "./tables.ts";
import type { Value } from "./warehouse.ts";

const MAX_PARAMETERS = 2000;
/** Rows that can be large are read about this much at a time, since the engine's thread reads them. */
export const PAGE_BYTES = 2 * 2 ** 20;

/** The engine's thread writes this much at a time: about ten milliseconds' worth. */
const BATCH_BYTES = 256 * 1024;
const ROW_BYTES = 1000;

export type Statement = { sql: string; params: Value[] } | { table: Table; rows: Row<Table>[] };

/** Reads the warehouse's tables, in the engine or from a worker. */
export abstract class RecordReader {
  /** What the person should know about the answer. */
  readonly notices: string[] = [];

  /** `sql` must hold in both dialects. */
  abstract all<Result extends { id: string }>(sql: string, ...params: Value[]): Promise<Result[]>;

  where<Name extends Table>(table: Name, condition: string, ...params: Value[]): Promise<Row<Name>[]> {
    return this.all(`SELECT * FROM ${table} WHERE ${condition}`, ...params);
  }

  async get<Name extends Table>(table: Name, id: string): Promise<Row<Name> | undefined> {
    return (await this.where(table, "id = ?", id))[0];
  }

  /** The rows whose `column` is one of `values`. */
  async among<Name extends Table>(
    table: Name,
    column: keyof Row<Name> & string,
    values: Iterable<string>,
  ): Promise<Row<Name>[]> {
    const pages: Row<Name>[][] = [];
    for (const page of batches([...new Set(values)], () => 1, MAX_PARAMETERS))
      pages.push(await this.where(table, `${column} IN (${placeholders(page)})`, ...page));
    return pages.flat();
  }

  note(notice: string): void {
    if (!this.notices.includes(notice)) this.notices.push(notice);
  }
}

/** A worker's way to the warehouse. The engine is its only writer, and a worker needs no native module. */
export class RemoteRecords extends RecordReader {
  constructor(private readonly run: (statement: Statement) => Promise<unknown>) {
    super();
  }

  all<Result extends { id: string }>(sql: string, ...params: Value[]): Promise<Result[]> {
    return this.run({ sql, params }) as Promise<Result[]>;
  }

  async put<Name extends Table>(table: Name, all: Row<Name>[]): Promise<void> {
    const sizeOf = (row: Row<Name>): number => Math.max(ROW_BYTES, JSON.stringify(row).length);
    for (const rows of batches(all, sizeOf, BATCH_BYTES)) await this.run({ table, rows });
  }
}

export function placeholders(values: unknown[]): string {
  return values.map(() => "?").join(", ");
}

/** Runs of items whose sizes add up to `limit` at most. A larger item stands alone. */
export function* batches<Item>(
  items: Iterable<Item>,
  sizeOf: (item: Item) => number,
  limit: number,
): Generator<Item[]> {
  let batch: Item[] = [];
  let total = 0;
  for (const item of items) {
    const size = sizeOf(item);
    if (batch.length > 0 && total + size > limit) {
      yield batch;
      [batch, total] = [[], 0];
    }
    batch.push(item);
    total += size;
  }
  if (batch.length > 0) yield batch;
}

import type { Value } from "../warehouse/local.ts";
import { batches, RecordReader } from "../warehouse/reader.ts";
import type { Row, Table } from "../warehouse/tables.ts";

/** The engine's thread writes this much at a time: about ten milliseconds' worth. */
const BATCH_BYTES = 256 * 1024;
const ROW_BYTES = 1000;

export type Statement = { sql: string; params: Value[] } | { table: Table; rows: Row<Table>[] };

/** A worker's way to the warehouse. The engine is its only writer, and a worker needs no native module. */
export class RemoteRecords extends RecordReader {
  readonly #run: (statement: Statement) => Promise<unknown>;

  constructor(run: (statement: Statement) => Promise<unknown>) {
    super();
    this.#run = run;
  }

  all<Result extends { id: string }>(sql: string, ...params: Value[]): Promise<Result[]> {
    return this.#run({ sql, params }) as Promise<Result[]>;
  }

  async put<Name extends Table>(table: Name, all: Row<Name>[]): Promise<void> {
    const sizeOf = (row: Row<Name>): number => Math.max(ROW_BYTES, JSON.stringify(row).length);
    for (const rows of batches(all, sizeOf, BATCH_BYTES)) await this.#run({ table, rows });
  }
}

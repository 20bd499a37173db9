import type { Client } from "pg";
import type { Environment } from "../../../../protocol/environment.ts";
import { messageOf } from "../../../../protocol/failure.ts";
import { storable, type Value, type Warehouse } from "./local.ts";
import { RecordReader } from "./reader.ts";
import type { Row, Table } from "./tables.ts";
import { connectToTeam } from "./team.ts";

const UNDEFINED_TABLE = "42P01";

/** Reads the person's warehouse and their team's as one. If the team's does not answer, a notice says so. */
export class Records extends RecordReader {
  readonly local: Warehouse;
  #team: Promise<Client | null>;

  constructor(local: Warehouse, url: string | null = null, env: Environment = {}) {
    super();
    this.local = local;
    this.#team =
      url === null
        ? Promise.resolve(null)
        : connectToTeam(url, env).catch((error: unknown) => this.#giveUp(error));
  }

  /** Of two rows with one id, the local one counts. */
  async all<Result extends { id: string }>(sql: string, ...params: Value[]): Promise<Result[]> {
    const own = this.local.all<Result>(sql, ...params);
    const known = new Set(own.map(({ id }) => id));
    return [...own, ...(await this.#shared<Result>(sql, params)).filter(({ id }) => !known.has(id))];
  }

  /** The largest first. The two sides count partly the same rows, so of two counts the larger stands. */
  async counts<Result extends { id: string; count: number }>(
    sql: string,
    ...params: Value[]
  ): Promise<Result[]> {
    const both = [...this.local.all<Result>(sql, ...params), ...(await this.#shared<Result>(sql, params))];
    const largest = new Map<string, Result>();
    for (const row of both.sort((a, b) => b.count - a.count))
      if (!largest.has(row.id)) largest.set(row.id, row);
    return [...largest.values()];
  }

  override async get<Name extends Table>(table: Name, id: string): Promise<Row<Name> | undefined> {
    return this.local.get(table, id) ?? super.get(table, id);
  }

  async close(): Promise<void> {
    const team = this.#team;
    this.#team = Promise.resolve(null);
    await (await team)?.end();
  }

  async #shared<Result extends { id: string }>(sql: string, params: Value[]): Promise<Result[]> {
    const team = await this.#team;
    if (!team) return [];
    let count = 0;
    const numbered = sql.replaceAll("?", () => `$${++count}`);
    const shared = await team.query<Result>(numbered, params.map(storable)).catch(async (error: unknown) => {
      if ((error as { code?: string }).code === UNDEFINED_TABLE) return null;
      await this.close();
      return this.#giveUp(error);
    });
    return shared?.rows ?? [];
  }

  #giveUp(error: unknown): null {
    this.notices.push(`This answer is from your own records only. ${messageOf(error)}`);
    return null;
  }
}

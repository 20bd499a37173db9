import type { Client } from "pg";
import type { Environment } from "../../../../protocol/environment.ts";
import { Failure, messageOf, UsageError } from "../../../../protocol/failure.ts";
import { readConfig } from "../../../base/config/file.ts";
import { PostgresUrl } from "../../../base/config/schema.ts";
import type { Folders } from "../../../base/folders.ts";
import { RecordReader } from "./reader.ts";
import { columnsOf, type Row, type Table, TABLE_NAMES, tableDefinition } from "./tables.ts";
import { quoted, storable, type Value, type Warehouse } from "./warehouse.ts";

// The team's warehouse in PostgreSQL: reading it together with the local one, and syncing to it.

const CONNECT_TIMEOUT_MS = 5000;
const QUERY_TIMEOUT_MS = 60_000;

const UNDEFINED_TABLE = "42P01";

const BATCH_ROWS = 500;
const TYPES = { text: "TEXT", int: "BIGINT", real: "DOUBLE PRECISION", time: "TIMESTAMPTZ" };

// Two first syncs at once would both create the tables without the lock.
const LOCK = "SELECT pg_advisory_xact_lock(hashtext('pitwall'));";
const SCHEMA = `
  ${LOCK}
  CREATE SCHEMA IF NOT EXISTS pitwall;
  ${TABLE_NAMES.map((table) => tableDefinition(table, table, TYPES)).join("\n")}
  CREATE TABLE IF NOT EXISTS cursors (source TEXT, name TEXT, revision BIGINT NOT NULL, PRIMARY KEY (source, name));`;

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

  /** The largest first. The two sides count partly the same rows, so of two counts the larger is used. */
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

/** Writes what is new to PostgreSQL, and returns how many rows that was in each table. */
export async function sync(
  warehouse: Warehouse,
  url: string,
  env: Environment,
  tables: readonly Table[] = TABLE_NAMES,
): Promise<Record<string, number>> {
  const client = await connectToTeam(url, env);
  try {
    // A teammate who may only write rows can sync, once someone else has made the tables.
    if (await lacks(client, "cursors")) await client.query(SCHEMA);
    const written: Record<string, number> = {};
    for (const table of tables) written[table] = await syncTable(warehouse, client, table);
    return written;
  } catch (error) {
    throw new Failure(
      `The sync to ${serverOf(url)} stopped: ${messageOf(error)}. Nothing is lost: \`pitwall warehouse sync\` goes on from there.`,
    );
  } finally {
    await client.end();
  }
}

/** Null when the person has no team warehouse. */
export function teamUrl({ config }: Folders, env: Environment): string | null {
  const url = env.PITWALL_WAREHOUSE?.trim() || readConfig(config).values.warehouse?.url;
  if (!url) return null;
  if (PostgresUrl.safeParse(url).success) return url;
  throw new UsageError("PITWALL_WAREHOUSE is not a postgres:// address. Correct it or unset it.");
}

/** The address without its user, password and options. */
export function serverOf(url: string): string {
  return url.replace(/^[^/]*\/\/(.*@)?/, "").replace(/\?.*/, "");
}

/** A connection on which rows read as they do from SQLite. */
export async function connectToTeam(url: string, env: Environment): Promise<Client> {
  const { default: pg } = await import("pg");
  const { INT8, TIMESTAMPTZ } = pg.types.builtins;
  const address = URL.canParse(url) ? new URL(url) : null;
  // The engine's own PGPASSWORD is that of whichever shell started it.
  if (address?.host && !address.password && env.PGPASSWORD)
    address.password = encodeURIComponent(env.PGPASSWORD);
  try {
    const client = new pg.Client({
      connectionString: address?.href ?? url,
      connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
      query_timeout: QUERY_TIMEOUT_MS,
      application_name: "pitwall",
    });
    client.setTypeParser(INT8, Number);
    client.setTypeParser(TIMESTAMPTZ, (time) => new Date(time).toISOString());
    // A lost connection also fails the query in flight, which is where it is reported.
    client.on("error", () => undefined);
    await client.connect();
    await client.query("SET search_path = pitwall; SET TIME ZONE 'UTC'; SET DateStyle = ISO");
    return client;
  } catch (error) {
    const cause = error instanceof AggregateError ? (error.errors[0] as unknown) : error;
    throw new Failure(
      `Cannot reach the team's warehouse at ${serverOf(url)}: ${messageOf(cause)}. Check PITWALL_WAREHOUSE or warehouse.url.`,
    );
  }
}

async function lacks(client: Client, table: string): Promise<boolean> {
  return (await client.query("SELECT 1 WHERE to_regclass($1) IS NULL", [`pitwall.${table}`])).rowCount === 1;
}

/** The cursor lives on the server and moves in one statement with its rows, so an interruption cannot separate them. */
async function syncTable(warehouse: Warehouse, client: Client, table: Table): Promise<number> {
  const source = warehouse.mark("source");
  const columns = columnsOf(table);
  const upsert = `
    WITH moved AS (
      INSERT INTO cursors VALUES ($2, $3, $4) ON CONFLICT (source, name) DO UPDATE SET revision = $4
    )
    INSERT INTO ${table} (${quoted(columns)})
    SELECT ${quoted(columns)} FROM json_populate_recordset(NULL::${table}, $1) ORDER BY id
    ON CONFLICT (id) DO UPDATE SET (${quoted(columns)}) = (${quoted(columns, "excluded.")})`;
  const { rows: cursors } = await client.query<{ revision: number }>(
    "SELECT revision FROM cursors WHERE source = $1 AND name = $2",
    [source, table],
  );
  for (let revision = cursors[0]?.revision ?? 0, written = 0; ;) {
    const rows = warehouse.changedSince(table, revision, BATCH_ROWS);
    const last = rows.at(-1);
    if (!last) return written;
    // A server that an earlier release set up gets a newer table with its first row.
    if (written === 0 && (await lacks(client, table)))
      await client.query(`${LOCK} ${tableDefinition(table, table, TYPES)}`);
    ({ revision } = last);
    await client.query(upsert, [JSON.stringify(rows), source, table, revision]);
    written += rows.length;
  }
}

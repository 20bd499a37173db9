import type { Client } from "pg";
import type { Environment } from "../../../../protocol/environment.ts";
import { Failure, messageOf } from "../../../../protocol/failure.ts";
import { quoted, type Warehouse } from "./local.ts";
import { columnsOf, type Table, TABLE_NAMES, tableDefinition } from "./tables.ts";
import { connectToTeam, serverOf } from "./team.ts";

const BATCH_ROWS = 500;
const TYPES = { text: "TEXT", int: "BIGINT", real: "DOUBLE PRECISION", time: "TIMESTAMPTZ" };

// Two first syncs at once would trip over each other's tables without the lock.
const LOCK = "SELECT pg_advisory_xact_lock(hashtext('pitwall'));";
const SCHEMA = `
  ${LOCK}
  CREATE SCHEMA IF NOT EXISTS pitwall;
  ${TABLE_NAMES.map((table) => tableDefinition(table, table, TYPES)).join("\n")}
  CREATE TABLE IF NOT EXISTS cursors (source TEXT, name TEXT, revision BIGINT NOT NULL, PRIMARY KEY (source, name));`;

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
      "failed",
      `The sync to ${serverOf(url)} stopped: ${messageOf(error)}. Nothing is lost: \`pitwall warehouse sync\` goes on from there.`,
    );
  } finally {
    await client.end();
  }
}

async function lacks(client: Client, table: string): Promise<boolean> {
  return (await client.query("SELECT 1 WHERE to_regclass($1) IS NULL", [`pitwall.${table}`])).rowCount === 1;
}

/** The cursor lives on the server and moves in one statement with its rows, so no interruption can part them. */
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

import type { Client } from "pg";
import type { Environment } from "../../../../protocol/environment.ts";
import { Failure, messageOf } from "../../../../protocol/failure.ts";
import { readConfig } from "../../../base/config/file.ts";
import type { Folders } from "../../../base/folders.ts";
import { PostgresUrl } from "../../../base/config/schema.ts";

const CONNECT_TIMEOUT_MS = 5000;
const QUERY_TIMEOUT_MS = 60_000;

/** Null when the person has no team warehouse. */
export function teamUrl({ config }: Folders, env: Environment): string | null {
  const url = env.PITWALL_WAREHOUSE?.trim() || readConfig(config).values.warehouse?.url;
  if (!url) return null;
  if (PostgresUrl.safeParse(url).success) return url;
  throw new Failure("usage", "PITWALL_WAREHOUSE is not a postgres:// address. Mend it or unset it.");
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
      "failed",
      `Cannot reach the team's warehouse at ${serverOf(url)}: ${messageOf(cause)}. Check PITWALL_WAREHOUSE or warehouse.url.`,
    );
  }
}

import Sqlite from "better-sqlite3";
import { Failure, messageOf, UsageError } from "../../../../protocol/failure.ts";
import { TABLE_NAMES } from "./tables.ts";

export interface QueryResult {
  columns: string[];
  rows: unknown[][];
}

const LEADING_COMMENTS = /^(\s|--.*|\/\*[^]*?\*\/)*/;
const READ_ONLY = "The warehouse is read-only here: give one SELECT.";

/** Runs in the caller's process, so that a runaway query holds up no agent, and Ctrl-C ends it. */
export function query(file: string, sql: string): QueryResult {
  const db = new Sqlite(file, { readonly: true, fileMustExist: true });
  try {
    db.pragma("query_only = ON");
    // Some pragmas act while they are being prepared, and ATTACH and VACUUM INTO reach other files.
    if (!/^(SELECT|WITH|VALUES|EXPLAIN)\b/i.test(sql.replace(LEADING_COMMENTS, "")))
      throw new UsageError(READ_ONLY);
    const statement = db.prepare<[], unknown[]>(sql);
    if (!statement.reader || !statement.readonly) throw new UsageError(READ_ONLY);
    return { columns: statement.columns().map(({ name }) => name), rows: statement.raw().all() };
  } catch (error) {
    if (error instanceof Failure) throw error;
    const problem = messageOf(error);
    if (/cannot modify|more than one statement/.test(problem)) throw new UsageError(READ_ONLY);
    const hint = problem.startsWith("no such table")
      ? `The views are: ${TABLE_NAMES.join(", ")}.`
      : "`pitwall query` alone lists the views and their columns.";
    throw new UsageError(`The query failed: ${problem}. ${hint}`);
  } finally {
    db.close();
  }
}

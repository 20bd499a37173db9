import path from "node:path";
import Sqlite from "better-sqlite3";

/**
 * Makes this process the state folder's one engine, or returns null when there is another.
 * The lock is SQLite's, which is the kernel's: however the process ends, it is released.
 */
export function claimStateFolder(stateFolder: string): { close(): void } | null {
  // Two engines that start together can each block the other for a moment, hence the timeout.
  const db = new Sqlite(path.join(stateFolder, "engine.lock"), { timeout: 100 });
  try {
    return db.exec("BEGIN EXCLUSIVE");
  } catch (error) {
    db.close();
    if (error instanceof Sqlite.SqliteError && error.code === "SQLITE_BUSY") return null;
    throw error;
  }
}

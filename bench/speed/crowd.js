import { randomUUID } from "node:crypto";
import path from "node:path";
import Sqlite from "better-sqlite3";

/** Fills a stopped engine's journal with copies of its task t1, each under ids of its own. Returns what it then holds. */
export function crowdJournal(state, tasks) {
  const db = new Sqlite(path.join(state, "journal.db"));
  const created = db.prepare("SELECT task, data FROM events WHERE type = 'task.created'").get();
  const rows = db.prepare("SELECT at, type, data FROM events WHERE task = ? ORDER BY seq").all(created.task);
  const ids = [
    ...new Set(
      rows
        .map(({ data }) => JSON.parse(data))
        .flatMap((event) => [event.task, event.execution, event.session]),
    ),
  ];
  const idPattern = new RegExp(ids.filter(Boolean).join("|"), "g");
  const insert = db.prepare("INSERT INTO events (at, type, task, root, data) VALUES (?, ?, ?, ?, ?)");
  db.transaction(() => {
    for (let number = 2; number <= tasks; number++) {
      const fresh = new Map(ids.map((id) => [id, randomUUID()]));
      const task = fresh.get(created.task);
      for (const { at, type, data } of rows) {
        const copy = data
          .replace(idPattern, (id) => fresh.get(id))
          .replace('"alias":"t1"', `"alias":"t${number}"`);
        insert.run(at, type, task, task, copy);
      }
    }
  })();
  const events = db.prepare("SELECT count(*) FROM events").pluck().get();
  db.close();
  return { tasks, events };
}

import { cpSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import path from "node:path";
import Sqlite from "better-sqlite3";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Journal } from "../../src/engine/services/journal/journal.ts";
import { scanRows } from "../../src/engine/features/repair/sqlite-pages.ts";
import { salvageJournal } from "../../src/engine/features/repair/salvage-journal.ts";
import { repairStore } from "../../src/engine/features/repair/repair.ts";
import { Warehouse } from "../../src/engine/features/lineage/warehouse/warehouse.ts";
import { TABLE_NAMES } from "../../src/engine/features/lineage/warehouse/tables.ts";
import { RELEASES, unpack, worldOf } from "../releases/kept.ts";
import { direct } from "../support/direct.ts";
import { scratchFolder } from "../support/world.ts";

const PAGE = 4096;
const WAREHOUSE = { tables: TABLE_NAMES, create: (file) => new Warehouse(file) };

function overwrite(file, offset, length, byte = 0x55) {
  const bytes = readFileSync(file);
  writeFileSync(file, bytes.fill(byte, offset, Math.min(bytes.length, offset + length)));
  return bytes;
}

function rows(file, query) {
  const db = new Sqlite(file);
  const found = db.prepare(query).all();
  db.close();
  return found;
}

function keptStore() {
  const folder = scratchFolder();
  unpack(RELEASES[0], folder, "state");
  return { folder, file: path.join(folder, "journal.db") };
}

test("a damaged store is refused, kept and repaired, and its tasks go on without repeating a call", async () => {
  const world = await worldOf(RELEASES[0]);
  const [journal, warehouse, memory] = ["journal", "warehouse", "memory"].map((name) =>
    path.join(world.home, `${name}.db`),
  );
  new Sqlite(journal)
    .exec("UPDATE events SET data = substr(data, 1, 40) WHERE type = 'project.added'")
    .close();
  const damaged = overwrite(journal, 0, 100);
  overwrite(memory, 0, 100);
  const [{ rootpage }] = rows(warehouse, "SELECT rootpage FROM sqlite_schema WHERE name = 'stored_tasks'");
  overwrite(warehouse, (rootpage - 1) * PAGE, PAGE);

  expect(await world.pitwall(["status"])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/is damaged.*pitwall engine repair/),
  });
  const repairs = await world.json("engine", "repair");
  expect(repairs.map(({ file, outcome }) => [file, outcome])).toEqual([
    [journal, expect.stringMatching(/could be read, and at least 1 could not\. Look at t2, t3, t4 /)],
    [warehouse, expect.stringContaining("missing from tasks.")],
    [memory, expect.stringContaining("Nothing is lost")],
  ]);
  expect(readFileSync(repairs[0].keptAs).equals(damaged)).toBe(true);

  const { request, resume, files } = direct(world);
  expect((await request("task.list")).map(({ state }) => state)).toEqual(["paused", "paused", "paused"]);
  expect((await request("deploy.list")).deployments).toHaveLength(1);
  expect(await resume("t3")).toMatchObject({ state: "done" });
  expect(await files("t3")).toEqual(["later.txt", "waiting.txt"]);
  expect((await request("task.diff", { task: "t3" })).patch).not.toContain("100755");
});

test("a repair of a released store keeps what its tasks wait for", () => {
  const { file } = keptStore();
  salvageJournal(file, `${file}.new`);
  const journal = new Journal(`${file}.new`);
  journal.close();
  const waits = Object.values(journal.state.tasks).flatMap(({ waitsFor }) => waitsFor ?? []);
  expect(waits).toEqual(["approval", "subtask", "approval"]);
});

test("whichever page is destroyed or cut off, a repair keeps the others' events, and the journal opens", () => {
  const { folder, file } = keptStore();
  const whole = readFileSync(file);
  const events = new Map(
    rows(file, "SELECT seq, data FROM events").map(({ seq, data }) => [seq, JSON.parse(data)]),
  );
  const damages = fc.record({
    page: fc.nat(whole.length / PAGE - 1),
    how: fc.constantFrom(0, 0x0d, 0xff, "cut"),
  });
  fc.assert(
    fc.property(damages, ({ page, how }) => {
      for (const name of readdirSync(folder))
        if (name.startsWith("journal.db")) rmSync(path.join(folder, name));
      writeFileSync(file, whole);
      if (how === "cut") truncateSync(file, page * PAGE + 1000);
      else overwrite(file, page * PAGE, PAGE, how);
      // With a task's first event, the rest of that task goes, and its subtasks.
      const damaged = whole.subarray(page * PAGE, (page + 1) * PAGE);
      const gone = new Set();
      for (const event of events.values()) {
        const isHit = () => damaged.includes(JSON.stringify(event).slice(0, 100)) || gone.has(event.parent);
        if (event.type === "task.created" && isHit()) gone.add(event.task);
      }
      const others = [...events.values()].filter(({ task }) => !gone.has(task));
      repairStore(folder, WAREHOUSE);

      const kept = rows(file, "SELECT seq, data FROM events").filter(
        ({ seq, data }) => JSON.stringify(events.get(seq)) === data,
      );
      if (how !== "cut") expect(kept.length).toBeGreaterThan(others.length / 2);
      const journal = new Journal(file);
      for (const { id, project, execution } of Object.values(journal.state.tasks)) {
        expect([project in journal.state.projects, execution in journal.state.executions]).toEqual([
          true,
          true,
        ]);
        for (const { body } of journal.eventsOf(id, {})) if (body) journal.blobs.get(body);
      }
      journal.close();
    }),
    // Page 21 holds the first event of a task with a plan.
    {
      seed: 1,
      numRuns: 12,
      examples: [[{ page: whole.length / PAGE - 1, how: "cut" }], [{ page: 21, how: 0 }]],
    },
  );
});

test("rows of any length are read from the pages, also those that are only in the write-ahead log", () => {
  const [file, copy] = ["live.db", "copy.db"].map((name) => path.join(scratchFolder(), name));
  const db = new Sqlite(file).exec("PRAGMA journal_mode = WAL; CREATE TABLE t (n, text)");
  const written = [0, 1, 4050, 4057, 4058, 4059, 8150, 100_000].map((length) => [
    2 ** 40 + length,
    "é".padEnd(length, "x"),
  ]);
  for (const row of written) db.prepare("INSERT INTO t VALUES (?, ?)").run(BigInt(row[0]), row[1]);
  for (const suffix of ["", "-wal"]) cpSync(file + suffix, copy + suffix);
  db.close();
  expect([...scanRows(copy)].sort((a, b) => a.rowid - b.rowid).map(({ values }) => values)).toEqual(written);
});

test("a sound store is left alone, and a damaged snapshot is folded anew", () => {
  const { folder, file } = keptStore();
  expect(repairStore(folder, WAREHOUSE)).toEqual([]);
  const before = new Journal(file);
  before.close();
  new Sqlite(file).exec("UPDATE snapshots SET state = substr(state, 2)").close();
  expect(new Journal(file).state).toEqual(before.state);
});

test.each([
  ["format", "PRAGMA user_version = 999"],
  [
    "event",
    `INSERT INTO events (at, type, data) VALUES (1, 'task.teleported', '{"type":"task.teleported"}')`,
  ],
])("a newer release's %s is neither opened nor taken for damage", (_sign, change) => {
  const { folder, file } = keptStore();
  new Journal(file).close();
  new Sqlite(file).exec(change).close();
  const before = readFileSync(file);
  for (const use of [() => new Journal(file), () => repairStore(folder, WAREHOUSE)])
    expect(use).toThrow(/newer pitwall.*Upgrade/);
  expect(readFileSync(file).equals(before)).toBe(true);
});

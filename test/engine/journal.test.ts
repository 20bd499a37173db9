import { randomUUID } from "node:crypto";
import path from "node:path";
import Sqlite from "better-sqlite3";
import { describe, expect, test } from "vitest";
import { Journal } from "../../src/engine/services/journal/journal.ts";
import { migrate, MIGRATIONS } from "../../src/engine/services/journal/database.ts";
import { scratchFolder } from "../support/world.ts";

const person = (name) => ({ type: "person.added", person: randomUUID(), name });
const journalFile = () => path.join(scratchFolder(), "journal.db");

describe("the journal", () => {
  test("opens from its snapshot and the events after it, without reading older ones", () => {
    const file = journalFile();
    const first = new Journal(file);
    first.append(person("one"));
    first.close();
    const second = new Journal(file);
    second.append(person("two"));
    new Sqlite(file).exec("UPDATE events SET data = 'unreadable' WHERE seq = 1");
    expect(new Journal(file).state).toEqual(second.state);
    expect(Object.values(second.state.people).map(({ name }) => name)).toEqual(["one", "two"]);
  });

  test("folds everything again when the snapshot is of another fold", () => {
    const file = journalFile();
    const first = new Journal(file);
    first.append(person("one"), person("two"));
    first.close();
    new Sqlite(file).exec("UPDATE snapshots SET fold = 'another', state = '{}'");
    expect(new Journal(file).state).toEqual(first.state);
  });

  test("writes a batch whole or not at all, and keeps its bodies for the next", () => {
    const file = journalFile();
    const journal = new Journal(file);
    const body = journal.blobs.put(["text"]);
    expect(() =>
      journal.append(person("one"), { type: "person.added", person: "not an id", name: "two" }),
    ).toThrow();
    expect([journal.state.seq, new Journal(file).state.seq]).toEqual([0, 0]);
    journal.append(person("three"));
    expect(new Journal(file).blobs.get(body)).toEqual(["text"]);
  });

  test("gives the same events from memory as from the disk, and no body that it has erased", () => {
    const file = journalFile();
    const journal = new Journal(file);
    const tasks = [randomUUID(), randomUUID()];
    const notes = Array.from({ length: 300 }, (_, at) => ({
      type: "task.notified",
      task: tasks[at % 2],
      body: journal.blobs.put([at]),
    }));
    journal.append(person("one"), ...notes);
    const stored = new Journal(file);
    for (let after = 150; after <= journal.state.seq; after++)
      for (const page of [{ after }, { after, before: after + 5 }])
        expect(journal.eventsOf(tasks[0], page)).toEqual(stored.eventsOf(tasks[0], page));

    expect(journal.blobs.get(notes[0].body)).toEqual([0]);
    journal.blobs.erase([tasks[0]]);
    expect(journal.blobs.get(notes[0].body)).toEqual([{ type: "text", text: "[pruned]" }]);
  });
});

describe("migrations", () => {
  const steps = [
    (db) => db.exec("CREATE TABLE t (a); INSERT INTO t VALUES (1)"),
    (db) => db.exec("UPDATE t SET a = a + 1"),
  ];

  test("run each step once, from the stored format on", () => {
    const db = new Sqlite(":memory:");
    migrate(db, steps.slice(0, 1));
    migrate(db, steps);
    migrate(db, steps);
    expect([db.pragma("user_version", { simple: true }), db.prepare("SELECT a FROM t").all()]).toEqual([
      2,
      [{ a: 2 }],
    ]);
  });

  test("read what each task of format 2 waits for from its reason, and pass over a damaged event", () => {
    const db = new Sqlite(":memory:");
    migrate(db, MIGRATIONS.slice(0, 2));
    const moved = (reason, state = "waiting") => ({ type: "task.moved", state, reason });
    const cases = [
      [moved("Your turn. Reply, or finish to commit and check."), "turn"],
      [moved("Interrupted. Send an instruction, or resume."), "instruction"],
      [moved("1 of 12 subtasks done. b is waiting: Approval a2 is needed to run `x`."), "subtask"],
      [moved("Approval a1 is needed to run `echo 1 of 2 subtasks done. `."), "approval"],
      [moved("The agent asks (a3): Your turn. Reply, or finish to commit and check."), "approval"],
      [moved("1 of 2 subtasks done. b is failed: no", "failed"), undefined],
      [{ type: "task.held", reason: "Interrupted. Send an instruction, or resume." }, "instruction"],
      [{ type: "task.held", reason: null }, undefined],
    ];
    const insert = db.prepare("INSERT INTO events (at, type, data) VALUES (0, ?, ?)");
    insert.run("task.moved", "damaged");
    for (const [event] of cases) insert.run(event.type, JSON.stringify(event));
    migrate(db);
    const [damaged, ...rows] = db.prepare("SELECT data FROM events ORDER BY seq").pluck().all();
    expect(damaged).toBe("damaged");
    expect(rows.map((row) => JSON.parse(row))).toEqual(
      cases.map(([event, waitsFor]) => ({ ...event, waitsFor })),
    );
  });

  test("leave the old format whole when a step fails", () => {
    const db = new Sqlite(":memory:");
    migrate(db, steps.slice(0, 1));
    expect(() => migrate(db, [...steps, (broken) => broken.exec("NONSENSE")])).toThrow(/syntax/);
    expect([db.pragma("user_version", { simple: true }), db.prepare("SELECT a FROM t").all()]).toEqual([
      1,
      [{ a: 1 }],
    ]);
  });
});

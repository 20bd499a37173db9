import { once } from "node:events";
import { existsSync, renameSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import path from "node:path";
import { json } from "node:stream/consumers";
import Sqlite from "better-sqlite3";
import { expect, onTestFinished, test } from "vitest";
import { Warehouse } from "../../src/engine/features/lineage/warehouse/warehouse.ts";
import { query } from "../../src/engine/features/lineage/warehouse/query.ts";
import { TABLE_NAMES } from "../../src/engine/features/lineage/warehouse/tables.ts";
import { bash, call, say } from "../../src/standin/script.ts";
import { RELEASES, unpack } from "../releases/kept.ts";
import { startLocalEngine } from "../support/local-engine.ts";
import { createWorld, scratchFolder } from "../support/world.ts";
import { spanRow } from "./rows.ts";

const PLAY = [
  bash("echo 'no such target' >&2; false", "Trying the build."),
  call("notes", { add: [{ kind: "fact", text: "There is no build." }] }),
  bash("seq 1000 | tee numbers", "Counting instead."),
  say("Counted."),
];

test("a query can only read", () => {
  const folder = scratchFolder();
  const warehouse = new Warehouse(path.join(folder, "warehouse.db"));
  onTestFinished(() => warehouse.close());
  warehouse.put("spans", [spanRow({ id: "kept" })]);
  const other = path.join(folder, "other.db");
  for (const sql of [
    "DELETE FROM stored_spans",
    "WITH x AS (SELECT 1) DELETE FROM stored_spans RETURNING id",
    "SELECT 1; DROP VIEW spans",
    "/* SELECT */ PRAGMA user_version = 9",
    `VACUUM INTO '${other}'`,
    `ATTACH '${other}' AS other`,
  ])
    expect(() => query(warehouse.file, sql), sql).toThrow(/read-only/);
  expect(query(warehouse.file, "-- all\nselect id from spans;")).toEqual({
    columns: ["id"],
    rows: [["kept"]],
  });
  expect(() => query(warehouse.file, "SELECT * FROM span")).toThrow(/The views are: tasks/);
  expect(existsSync(other)).toBe(false);
});

test.each(RELEASES)("the warehouse of %s keeps every row, and gains the newer views", (release) => {
  const folder = scratchFolder();
  unpack(release, folder, "state");
  const file = path.join(folder, "warehouse.db");
  const released = new Sqlite(file);
  const views = released.prepare("SELECT name FROM sqlite_schema WHERE type = 'view'").pluck().all();
  const rows = new Map(views.map((view) => [view, released.prepare(`SELECT * FROM ${view}`).all()]));
  released.close();
  expect(rows.get("sessions")).not.toEqual([]);
  const warehouse = new Warehouse(file);
  onTestFinished(() => warehouse.close());
  for (const view of TABLE_NAMES) expect(warehouse.where(view, "true"), view).toEqual(rows.get(view) ?? []);
});

test("a session's calls are spans, in SQL and over OTLP, and it leaves a journal entry", async () => {
  const world = await createWorld({ plays: { Count: PLAY } });
  const { usage } = await world.json("run", "Count");
  expect(
    await world.json("query", "SELECT kind, count(*) AS n, count(error) AS failed FROM spans GROUP BY kind"),
  ).toEqual([
    { kind: "model", n: 4, failed: 0 },
    { kind: "tool", n: 3, failed: 1 },
  ]);
  expect((await world.json("query", "SELECT usd FROM sessions"))[0].usd).toBeCloseTo(usage.usd, 9);
  expect(await world.json("journal")).toMatchObject([
    {
      task: "t1",
      tried: expect.stringContaining("seq 1000"),
      failed: expect.stringContaining("no such target"),
      learnt: "There is no build.",
    },
  ]);

  const received = [];
  let status = 400;
  const collector = createServer(async (request, response) => {
    const { resourceSpans } = await json(request);
    if (status === 200 && request.url === "/v1/traces" && request.headers["x-team"] === "a b")
      received.push(...resourceSpans.flatMap(({ scopeSpans }) => scopeSpans[0].spans));
    response.writeHead(status).end("{}");
  });
  await once(collector.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void collector.close());
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${collector.address().port}`,
    OTEL_EXPORTER_OTLP_HEADERS: "x-team=a%20b",
  };
  const send = (...flags) => world.pitwall(["warehouse", "export", ...flags], { env });
  expect((await send()).code).toBe(1);
  status = 200;
  await send();
  await send();
  expect(received).toHaveLength(8);
  expect(JSON.stringify(received)).not.toMatch(/Counting|seq 1000|no such target/);
  const agent = received.find(({ name }) => name === "invoke_agent default");
  expect(received.filter(({ parentSpanId }) => parentSpanId === agent.spanId)).toHaveLength(7);
  const inputOf = ({ attributes }) =>
    Number(attributes.find(({ key }) => key === "gen_ai.usage.input_tokens").value.intValue);
  const chats = received.filter(({ name }) => name.startsWith("chat "));
  expect(chats.reduce((sum, span) => sum + inputOf(span), 0)).toBe(
    usage.input + usage.cacheRead + usage.cacheWrite,
  );

  await send("--all", "--content");
  expect(JSON.stringify(received.slice(8))).toMatch(/Counting instead.*seq 1000/);
});

test("lines that git could not give at first are recorded once it can", async () => {
  const world = await createWorld({ plays: { Count: PLAY } });
  await world.json("run", "Count");
  await world.json("land", "t1");
  await world.pitwall(["engine", "stop"]);
  rmSync(path.join(world.home, "warehouse.db"));
  const [stores, aside] = [path.join(world.home, "projects"), path.join(world.folder, "aside")];
  renameSync(stores, aside);
  expect(await world.json("query", "SELECT id FROM commits")).toEqual([]);
  renameSync(aside, stores);
  expect(await world.json("why", "numbers:500")).toMatchObject({ task: "t1", certainty: "exact" });
});

test("retention prunes old logs, keeps lineage, and leaves the task fit to reopen", async () => {
  const engine = await startLocalEngine({
    script: ({ opening, turn }) => (/Once more|Later/.test(opening) ? say("Nothing to do.") : PLAY[turn]),
    config: { warehouse: { retentionDays: 30 } },
  });
  onTestFinished(() => engine.close());
  const outputs = async () => (await engine.events("tool.finished")).map(({ content }) => content);
  await engine.run("Count");
  await engine.request("task.land", { task: "t1" });
  // A task's age counts from its last event, and cleanup comes after the landing has answered.
  await engine.events("workspace.removed", { count: 1 });
  const entry = { at: null, stack: null, service: null, environment: null, version: null, message: "Hello" };
  await engine.request("deploy.logs", {
    records: ["info", "error"].map((level) => ({ ...entry, id: level, level })),
  });
  expect(await engine.request("warehouse.prune")).toMatchObject({ bodies: 0, signals: 0 });
  const before = await engine.request("why", { target: "numbers:500" });

  engine.clock.jump(31 * 86_400_000);
  await engine.run("Later");
  const { file } = await engine.request("warehouse.refresh");
  expect((await outputs()).at(-1)).toBe("[pruned]");
  expect(query(file, "SELECT level FROM signals").rows).toEqual([["error"]]);
  expect(before).toMatchObject({ task: "t1", turn: { said: "Counting instead." } });
  expect(await engine.request("why", { target: "numbers:500" })).toEqual(before);

  expect(await engine.say("Once more")).toMatchObject({ state: "done", result: "Nothing to do." });
  expect(engine.model.requests.filter(({ refusal }) => refusal)).toEqual([]);
});

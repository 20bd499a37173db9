import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import path from "node:path";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { Warehouse } from "../../src/engine/features/lineage/warehouse/warehouse.ts";
import { sync } from "../../src/engine/features/lineage/warehouse/team.ts";
import { startPostgres } from "../environment/postgres.ts";
import { scratchFolder } from "../support/world.ts";
import { spanRow } from "./rows.ts";
import { createShop, sessionOf, squash } from "./shop.ts";

const PASSWORD = "the-teams-password";
const urlAt = (port, password = PASSWORD) => `postgres://postgres:${password}@127.0.0.1:${port}/postgres`;

async function select(port, sql) {
  const client = new pg.Client(urlAt(port));
  await client.connect();
  return (await client.query(sql).finally(() => client.end())).rows;
}

/** Passes a connection on until `isDue` says so about the bytes that went up, then breaks it before any answer. */
async function breakingLink(port, isDue) {
  const server = createServer((client) => {
    const upstream = connect(port, "127.0.0.1");
    let sent = 0;
    for (const socket of [client, upstream]) socket.on("error", () => undefined);
    upstream.on("data", (answer) => client.write(answer));
    client.on("end", () => upstream.end());
    client.on("data", (bytes) => {
      upstream.write(bytes);
      if (!isDue((sent += bytes.length), bytes)) return;
      client.destroy();
      upstream.end();
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return server.address().port;
}

test("an interrupted sync loses and doubles nothing, and a later one sends only what changed", async () => {
  const port = await startPostgres(PASSWORD);
  const warehouse = new Warehouse(path.join(scratchFolder(), "warehouse.db"));
  onTestFinished(() => warehouse.close());
  const spans = Array.from({ length: 2200 }, (_, seq) =>
    spanRow({ id: `s${seq}`, seq, content: `it's \0 \ud800 ${seq}` }),
  );
  warehouse.put("spans", spans);
  const count = async () => (await select(port, "SELECT count(*)::int AS n FROM pitwall.spans"))[0].n;

  // In the middle of a batch; and just after a whole one, which the server stores without the client hearing of it.
  const SYNC_MESSAGE = Buffer.from("S\0\0\0\x04");
  for (const isDue of [
    (sent) => sent > 250_000,
    (sent, bytes) => sent > 100_000 && bytes.subarray(-5).equals(SYNC_MESSAGE),
  ]) {
    await expect(sync(warehouse, urlAt(await breakingLink(port, isDue)), {})).rejects.toThrow(/stopped/);
    expect(await count()).toSatisfy((n) => n > 0 && n < spans.length);
  }
  await Promise.all([sync(warehouse, urlAt(port), {}), sync(warehouse, urlAt(port), {})]);
  expect(await select(port, "SELECT id, content FROM pitwall.spans ORDER BY seq")).toEqual(
    warehouse.all("SELECT id, content FROM spans ORDER BY seq"),
  );

  await sync(warehouse, urlAt(port), {});
  warehouse.put("spans", [spans[0], { ...spans[1], content: "changed" }]);
  expect(await sync(warehouse, urlAt(port), {})).toMatchObject({ spans: 1 });
  expect(await sync(warehouse, urlAt(port), {})).toMatchObject({ spans: 0 });
  expect(await select(port, "SELECT content FROM pitwall.spans WHERE seq = 1")).toEqual([
    { content: "changed" },
  ]);
  expect(await count()).toBe(spans.length);

  // As on a server that the first release set up.
  await select(port, "DROP TABLE pitwall.unattributed");
  const file = { id: "c:a", commit_id: "c", task: "t", session: "s", path: "a", blob: "b", reason: "large" };
  warehouse.put("unattributed", [file]);
  await sync(warehouse, urlAt(port), {});
  expect(await select(port, "SELECT * FROM pitwall.unattributed")).toEqual([file]);
});

test("a teammate's why and trace read what others and CI have shared", async () => {
  const port = await startPostgres(PASSWORD);
  const [author, teammate] = [await createShop(), await createShop({ files: null })];
  const env = { PITWALL_WAREHOUSE: urlAt(port) };
  const json = async (world, ...args) =>
    JSON.parse((await world.pitwall([...args, "--json"], { env })).stdout);
  const task = await author.json("run", "Apply coupons", "--check", "true");
  const { session, agentVersion } = await sessionOf(author, "t1");
  squash(author, task, "Coupons");
  execFileSync("git", ["pull", "--quiet", author.repo, "main"], { cwd: teammate.repo, env: teammate.env });
  expect(await json(teammate, "why", "coupon.js:2")).toMatchObject({ task: null, notices: [] });

  expect((await json(author, "warehouse", "sync")).rows).toMatchObject({ tasks: 1, sessions: 1, commits: 1 });
  expect(await json(teammate, "why", "coupon.js:2")).toMatchObject({
    ...{ task: task.uid, session, agentVersion, goal: "Apply coupons", certainty: "matched" },
    ...{ turn: { said: "Every cart has a coupon.", local: false }, check: { command: "true" } },
  });

  const readError = (world, time) => {
    const stack = "at discount (/app/coupon.js:2:22)";
    const input = JSON.stringify({ time, level: "error", message: "No coupon", stack, version: 7 });
    return world.pitwall(["deploy", "logs"], { env, input });
  };
  await readError(author, 1767225600);
  await json(teammate, "deploy", "record", "--env", "production", "--release", "7");
  expect((await json(author, "trace", "production")).errors).toMatchObject([{ count: 1 }]);
  await json(author, "warehouse", "sync");
  await readError(teammate, 1767225601);
  const traced = await json(author, "trace", "production");
  expect(traced).toMatchObject({
    errors: [{ count: 2, frames: [{ author: { task: "t1", session } }] }],
    notices: [],
  });
  expect(await json(author, "trace", traced.errors[0].id)).toMatchObject({
    errors: [{ count: 2 }],
    notices: [],
  });
  expect(await json(teammate, "agents", "compare", "default", "default")).toMatchObject({
    a: { tasks: 1, survivingRate: 1 },
  });

  const locked = { env: { PITWALL_WAREHOUSE: urlAt(port, "a-wrong-password") } };
  const [why, refused] = [
    await author.pitwall(["why", "coupon.js:2"], locked),
    await author.pitwall(["warehouse", "sync"], locked),
  ];
  expect(why).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(session),
    stderr: expect.stringContaining("your own records only"),
  });
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining("authentication failed") });
  expect(why.stderr + refused.stderr).not.toContain("a-wrong-password");
});

import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import path from "node:path";
import Sqlite from "better-sqlite3";
import { expect, onTestFinished, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { Journal } from "../../src/engine/services/journal/journal.ts";
import { Memory } from "../../src/engine/services/memory-snapshots.ts";
import { startStandIn } from "../../src/standin/server.ts";
import { readHistoryFile } from "../../src/ui/state/history.ts";
import { agentFile } from "../hosted/support.ts";
import { direct } from "../support/direct.ts";
import { writeFiles } from "../support/world.ts";
import { carryOn, RELEASES, worldOf } from "./kept.ts";

test("this release's store is kept; `node scripts/keep-release.js` makes it", () => {
  expect(RELEASES).toContain(manifest.version);
});

test.each(RELEASES)("a store of %s opens whole, and its tasks go on", async (release) => {
  const world = await worldOf(release);
  const file = path.join(world.home, "journal.db");
  const fromSnapshot = new Journal(file);
  fromSnapshot.close();
  new Sqlite(file).exec("DELETE FROM snapshots").close();
  const folded = new Journal(file);
  folded.close();
  expect(folded.state).toEqual(fromSnapshot.state);
  expect(readHistoryFile(path.join(world.home, "cockpit.json")).lastVisit).toBeGreaterThan(0);

  // Later releases may say more, but nothing else. The repository has moved since.
  const recorded = readFileSync(path.join(import.meta.dirname, release, "answers.json"), "utf8");
  const answers = JSON.parse(recorded.replaceAll("/tmp/pitwall-release/repo", world.repo));
  for (const [question, answer] of Object.entries(answers))
    expect(await world.json(...question.split(" ")), question).toMatchObject(answer);

  const { request, approve, resume, wait } = direct(world);
  for (const { id: task } of Object.values(folded.state.tasks))
    expect((await request("task.log", { task, after: 0, limit: 1000, details: true })).entries).not.toEqual(
      [],
    );
  expect([await wait("t3"), await wait("t4")]).toMatchObject([
    { waitsFor: "approval" },
    { waitsFor: "subtask" },
  ]);
  const replies = async (task) =>
    (await request("task.log", { task, after: 0, limit: 1000 })).entries.filter(
      ({ type }) => type === "model.replied",
    );
  const sentByRelease = { t2: await replies("t2"), t3: await replies("t3") };
  // The scripted model has a new address, which a task takes on when it is resumed.
  for (const task of ["t3", "t4"]) await request("task.pause", { task });
  for (const { id } of answers.approvals) await approve(id);
  const { task: fork } = await request("conversation.fork", { task: "t2" });
  await request("conversation.rewind", { task: fork.id, turn: 1 });
  await resume(fork.id);
  expect(digestsOf(world.requests(fork.id)[0].body)[0]).toBe(sentByRelease.t2[0].sentDigest);
  for (const task of ["t2", "t3", "t4"]) {
    await resume(task);
    expect(await wait(task)).toMatchObject({ state: "done" });
    await request("task.land", { task });
  }
  expect(world.git("ls-files").split("\n")).toEqual([
    "README.md",
    "a",
    "b",
    "done.txt",
    "later.txt",
    "paused.txt",
    "waiting.txt",
  ]);
  expect(JSON.stringify(world.requests("t2").at(-1).body)).toContain("Mind the tests.");
  for (const [task, stored] of Object.entries(sentByRelease)) {
    expect(stored.length).toBeGreaterThan(0);
    expect(digestsOf(world.requests(task)[0].body).slice(0, stored.length)).toEqual(
      stored.map(({ sentDigest }) => sentDigest),
    );
  }
});

test.each(RELEASES.slice(1))("attempts, a hosted agent and another provider of %s go on", async (release) => {
  const world = await worldOf(release);
  const openai = await startStandIn({ script: carryOn, provider: "openai" });
  onTestFinished(() => openai.close());
  Object.assign(world.env, openai.env);
  writeFiles(world.home, { "agents/scripted.md": agentFile() });
  const { request, approve, resume, wait, files } = direct(world);

  await world.json("pick", "t5", "2");
  await request("task.land", { task: "t5" });
  expect(world.read("race.txt")).toBe("won\n");

  for (const { id, task } of await world.json("approvals"))
    if (["t6", "t7"].includes(task)) await approve(id);
  // The hosted agent's program has moved.
  expect((await resume("t6")).reason).toContain("resuming with `--agent scripted`");
  await world.json("resume", "t6", "--agent", "scripted");
  expect(await wait("t6")).toMatchObject({ state: "done" });
  expect(await files("t6")).toEqual(["hosted.txt", "later.txt"]);
  expect(await resume("t7")).toMatchObject({ state: "done" });
  expect(await files("t7")).toEqual(["elsewhere.txt", "later.txt"]);
  // The stand-in refuses reasoning that does not come back as it was sent.
  expect(openai.requests.map(({ refusal }) => refusal).filter(Boolean)).toEqual([]);
  expect(JSON.stringify(openai.requests[0].body)).toContain("echo saved > elsewhere.txt");
});

test.each(RELEASES)("the memory snapshots of %s are read as they were stored", async (release) => {
  const { home } = await worldOf(release);
  const file = path.join(home, "memory.db");
  const db = new Sqlite(file);
  const rows = db.prepare("SELECT key, value FROM keyv").all();
  db.close();
  expect(rows).not.toEqual([]);
  // With no events to rebuild it from, a snapshot can only come from the file.
  const memory = new Memory(file, { state: { seq: Infinity }, eventsOfType: () => [], eventsOf: () => [] });
  for (const { key, value } of rows)
    expect(await memory.refresh({ id: key })).toEqual(JSON.parse(value).value);
  await memory.close();
});

/** The digest that a release kept of what each request added, worked out from a later request as it was sent. */
function digestsOf({ model, thinking, output_config, tools, system, messages }) {
  const unmarked = JSON.parse(
    JSON.stringify(messages, (key, value) => (key === "cache_control" ? undefined : value)),
  );
  const ends = unmarked.flatMap(({ role }, index) => (role === "assistant" ? [index] : []));
  return ends.map((end, turn) => {
    const added = [
      turn === 0 && { model, thinking, output_config, tools, system },
      unmarked.slice(ends[turn - 1] ?? 0, end),
    ];
    return createHash("sha256").update(JSON.stringify(added)).digest("hex").slice(0, 16);
  });
}

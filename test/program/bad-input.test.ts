import { execFileSync } from "node:child_process";
import { mkdirSync, symlinkSync } from "node:fs";
import path from "node:path";
import Sqlite from "better-sqlite3";
import { describe, expect, test } from "vitest";
import { createWorld, shared, writeFiles } from "../support/world.ts";

function expectRefusal({ code, stdout, stderr }, message, expectedCode = 2) {
  expect(stderr).toMatch(message);
  expect(stderr).not.toMatch(/^\s+at /m);
  expect([code, stdout]).toEqual([expectedCode, ""]);
}

/** A PATH with git and bash and no bubblewrap, and a Docker address where nothing listens. */
function withoutBackends(world) {
  const bin = path.join(world.folder, "bin");
  mkdirSync(bin);
  for (const name of ["git", "bash"])
    symlinkSync(execFileSync("which", [name], { encoding: "utf8" }).trim(), path.join(bin, name));
  return {
    env: { PATH: bin, PITWALL_SANDBOX: "auto", DOCKER_HOST: `unix://${world.folder}/no-docker.sock` },
  };
}

describe("bad input gets one clear message, and starts no task", () => {
  const emptyWorld = shared((atEnd) => createWorld({ atEnd }));

  test.each([
    ["no key", ["run", "x"], { ANTHROPIC_API_KEY: "" }, /No API key: set ANTHROPIC_API_KEY/],
    ["a garbled key", ["run", "x"], { ANTHROPIC_API_KEY: "“sk-1”" }, /curly quote/],
    [
      "an address that is none",
      ["run", "x"],
      { ANTHROPIC_BASE_URL: "localhost:80" },
      /ANTHROPIC_BASE_URL.*http/,
    ],
    ["an unknown backend", ["run", "x"], { PITWALL_SANDBOX: "jail" }, /"jail".*auto, docker, bubblewrap/],
    ["an empty goal", ["run", " "], {}, /goal is empty/],
    ["an unknown mode", ["run", "x", "--approvals", "lax"], {}, /strict, accept-edits, normal, auto/],
    ["a misspelt command", ["stauts"], {}, /Did you mean status/],
    ["an unknown task", ["status", "t9"], {}, /No task matches "t9".*pitwall status/],
    ["an unknown approval", ["approve", "a9"], {}, /no approval "a9".*pitwall approvals/],
    ["a timeout that is no number", ["wait", "t1", "--timeout", "soon"], {}, /number of seconds/],
    ["the cockpit without a terminal", [], {}, /needs a terminal/],
  ])("%s", async (_case, args, env, message) => {
    const world = await emptyWorld();
    expectRefusal(await world.pitwall(args, { env }), message);
    expect(await world.json("status")).toEqual([]);
  });

  test("not a git repository", async () => {
    const world = await createWorld();
    expectRefusal(
      await world.pitwall(["run", "x", "--json"], { cwd: world.home }),
      /not a git repository.*git init/,
    );
  });

  test("a misspelt config", async () => {
    const world = await createWorld({ files: { "agent.config.json": '{\n  // mine\n  "aprovals": {}\n}' } });
    expectRefusal(
      await world.pitwall(["run", "x"]),
      /my repo\/agent\.config\.json:3: unknown key "aprovals"\. Did you mean "approvals"\?/,
    );
  });

  test("no sandbox backend", async () => {
    const world = await createWorld();
    const options = withoutBackends(world);
    expectRefusal(
      await world.pitwall(["run", "x"], options),
      /docker:[^]*bubblewrap:[^]*PITWALL_SANDBOX=none.*strict/,
    );
    expect(await world.pitwall(["doctor"], options)).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/FAIL +sandbox/),
    });
  });

  test("a journal from a newer release", async () => {
    const world = await createWorld();
    const db = new Sqlite(path.join(world.home, "journal.db"));
    db.pragma("user_version = 999");
    db.close();
    expectRefusal(await world.pitwall(["status"]), /newer pitwall.*Upgrade/);
  });

  test("a damaged journal", async () => {
    const world = await createWorld();
    writeFiles(world.home, {
      "journal.db": "This is not a database, though it is long enough to hold the header of one. ".repeat(9),
    });
    expectRefusal(await world.pitwall(["status"]), /is damaged.*pitwall engine repair/, 1);
  });
});

test("a refused key pauses the task, and a resume with a good one carries on", async () => {
  const world = await createWorld();
  const refused = await world.pitwall(["run", "x"], { env: { ANTHROPIC_API_KEY: "wrong" } });
  expect(refused).toMatchObject({
    code: 3,
    stdout: expect.stringMatching(/refused the API key.*pitwall resume t1/),
  });
  expect(world.requests()).toHaveLength(1);
  await world.json("resume", "t1");
  expect(await world.json("wait", "t1")).toMatchObject({ state: "done" });
});

test("words find a task, and several matches are listed", async () => {
  const world = await createWorld();
  for (const goal of ["Fix the routing", "Fix the parser"]) await world.start(goal);
  expect(await world.json("status", "ROUTING fix")).toMatchObject({ id: "t1" });
  expectRefusal(await world.pitwall(["status", "fix"]), /matches 2 tasks[^]*t1 +Fix the routing[^]*t2/);
});

test("doctor finds a sound set-up sound, and starts no engine", async () => {
  const world = await createWorld();
  const { ok, checks } = await world.json("doctor");
  expect(ok).toBe(true);
  expect(checks).toContainEqual({ name: "sandbox", status: "ok", detail: "tasks run in bubblewrap" });
  expect((await world.json("engine", "status")).running).toBe(false);
});

test("doctor follows a repository's config once it is trusted, with or without an engine", async () => {
  const world = await createWorld({
    backend: "",
    config: { sandbox: { backend: "bubblewrap" } },
    files: { "agent.config.json": '{"sandbox": {"backend": "kubernetes"}}' },
  });
  const findings = async () =>
    (await world.json("doctor")).checks.filter(({ name }) => ["trust", "sandbox"].includes(name));
  expect(await findings()).toMatchObject([
    { status: "note", detail: expect.stringMatching(/pitwall trust[^]*sandbox.backend/) },
    { detail: "tasks run in bubblewrap" },
  ]);
  await world.json("trust");
  // This far it only gets with the cluster's client, which is a bundle of its own.
  const trusted = [{ status: "problem", detail: expect.stringContaining("there is no kubeconfig") }];
  expect(await findings()).toMatchObject(trusted);
  await world.json("engine", "stop");
  expect(await findings()).toMatchObject(trusted);
});

import { existsSync, readdirSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { availableBackends } from "../sandbox/available.ts";
import { direct } from "../support/direct.ts";
import { createWorld, eventually, writeFiles } from "../support/world.ts";

const backends = (await availableBackends()).filter((backend) => backend !== "kubernetes");
const places = backends.flatMap((backend) =>
  (backend === "docker" ? ["folder", "volume"] : ["auto"]).map((workspaces) => ({ backend, workspaces })),
);

/** Two caches hold the same number only if they come from the same download. */
const DOWNLOAD = "[[ -f /cache/module ]] || echo $RANDOM$RANDOM$RANDOM > /cache/module";
const LOOK = [bash("ls /cache | grep -vE 'cargo|gradle|maven'; cat /cache/module"), say("Done.")];
const PATCH = "echo patched | tee /cache/module /cache/planted /shared-cache/current/files/module";

const inState = (world, name) => path.join(world.home, "sandboxes", name);

test.for(places)(
  "on $backend ($workspaces), later tasks and checks get the set-up's downloads, and nothing from an agent or its code",
  async ({ backend, workspaces }) => {
    const world = await createWorld({
      backend,
      config: { setup: DOWNLOAD, sandbox: { workspaces } },
      plays: {
        Patch: [
          bash(`cat /cache/module; { ${PATCH}; } &>/dev/null; echo '${PATCH}; :' > run.sh`),
          say("Done."),
        ],
        Look: [bash("touch work"), ...LOOK],
      },
    });
    const engine = direct(world);
    const first = await engine.run("Patch", { check: "! grep -r patched /cache && bash run.sh" });
    expect(first.verified).toBe(true);
    const [download] = /^\d+$/m.exec(world.heard("t1"));

    const check = `! grep -r patched /cache && grep -x ${download} /cache/module`;
    expect((await engine.run("Look", { check })).verified).toBe(true);
    expect(world.heard("t2")).toBe(`module\n${download}\n`);
  },
);

test("a set-up on an agent's commit shares nothing, and one that needs more on the person's does", async () => {
  const world = await createWorld({
    config: { setup: "bash install.sh" },
    files: { "install.sh": DOWNLOAD },
    plays: { Plant: [bash("echo 'touch /cache/planted' > install.sh"), say("Done.")], Look: LOOK },
  });
  const engine = direct(world);
  const { branch } = await engine.run("Plant");
  for (const from of ["t1", branch, world.git("rev-parse", branch)]) await engine.run("Look", { from });
  world.git("switch", "--quiet", branch);
  await engine.run("Look");
  expect(world.heard("t5")).toMatch(/^module\nplanted\n/);
  world.git("switch", "--quiet", "--create", "a-copy");
  await engine.run("Look");

  world.git("switch", "--quiet", "main");
  world.commit({ "install.sh": "touch /cache/second" });
  await engine.run("Look");
  world.commit({ "install.sh": ":" });
  await engine.run("Look");
  expect(world.heard("t8")).toBe(world.heard("t2").replace("planted", "second"));
});

test("what the check compiles on the starting commit is shared, and what it compiles of the work is not", async () => {
  const world = await createWorld({
    files: { "tests/a.sh": "mkdir -p $GOCACHE && touch $GOCACHE/$(cat version)\n", version: "start" },
    plays: { Change: [bash("echo work > version"), say("Done.")], Look: [bash("ls $GOCACHE"), say("Done.")] },
  });
  const engine = direct(world);
  expect(await engine.run("Change", { check: "sh tests/a.sh" })).toMatchObject({ verified: true });
  await engine.run("Look");
  expect(world.heard("t2")).toBe("start\n");
});

test("a copy of a set-up workspace has that set-up's cache, though it is not shared", async () => {
  const world = await createWorld({
    config: { setup: "npm install --no-package-lock", agents: { setUpAheadAfter: 0 } },
    plays: { Look: [bash(`cat /cache/module; { ${PATCH}; } &>/dev/null; :`), say("Done.")] },
  });
  world.git("switch", "--quiet", "--create", "theirs");
  world.commit({
    "package.json": JSON.stringify({ scripts: { postinstall: "bash install.sh" } }),
    "install.sh": DOWNLOAD,
  });
  world.git("switch", "--quiet", "main");
  const engine = direct(world);
  await engine.run("Look", { from: "theirs" });
  await engine.run("Look", { from: "theirs" });
  expect(world.heard("t1")).toMatch(/^\d+\n$/);
  expect(world.heard("t2")).toBe(world.heard("t1"));
});

test("a private cache goes with its workspace, and an earlier version's is never read and goes with gc", async () => {
  const world = await createWorld({ config: { setup: DOWNLOAD }, plays: { Look: LOOK } });
  const engine = direct(world);
  await engine.run("Look");
  await world.pitwall(["engine", "stop"]);
  const [shared] = readdirSync(inState(world, "caches"));
  writeFiles(inState(world, "caches"), {
    [shared.replace("shared", "agent/module")]: "patched",
    [shared.replace("shared", "check/module")]: "patched",
  });
  writeFiles(inState(world, "private-caches"), { "of-a-crash/module": "" });

  await engine.run("Look");
  expect(world.heard("t2")).toBe(world.heard("t1"));
  await eventually(() => expect(existsSync(inState(world, "private-caches/of-a-crash"))).toBe(false));
  await engine.request("task.remove", { task: "t1", force: true });
  expect((await world.json("gc")).removed.map(({ what }) => what).sort()).toEqual([
    "t2's workspace",
    `the agents' old package cache for ${world.repo}`,
    `the checks' old package cache for ${world.repo}`,
  ]);
  await world.pitwall(["engine", "stop"]);
  expect(readdirSync(inState(world, "private-caches"))).toEqual([]);
  expect(readdirSync(inState(world, "caches"))).toEqual([shared]);
});

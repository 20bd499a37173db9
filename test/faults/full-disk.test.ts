import { once } from "node:events";
import { appendFileSync, cpSync, mkdirSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import path from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld, gate } from "../support/world.ts";
import { withMounts } from "./small-disk.ts";

/** Puts a world's state folder on a small tmpfs, in a mount namespace that only its commands enter. */
async function onSmallDisk(world, size = "24m") {
  const disk = path.join(world.folder, "disk");
  mkdirSync(disk);
  const mount = `mount -t tmpfs -o size=${size} none disk`;
  const mounted = await withMounts(world, mount, { ...world.env, PITWALL_HOME: disk });
  const { pitwall } = mounted;
  const fromOutside = mounted.fromOutside(disk);
  cpSync(world.home, fromOutside, { recursive: true });
  const filler = path.join(fromOutside, "filler");
  return {
    pitwall,
    workspaces: () => readdirSync(path.join(fromOutside, "sandboxes", "workspaces")),
    fill: () => expect(() => appendFileSync(filler, Buffer.alloc(25 * 2 ** 20))).toThrow("ENOSPC"),
    free: () => rmSync(filler),
  };
}

test("a full disk pauses the work with nothing lost, even once the reserve is gone too", async () => {
  const second = gate(bash("echo two >> log"));
  const world = await createWorld({ plays: { work: [bash("echo one >> log"), second.step, say("Done.")] } });
  const { pitwall, fill, free } = await onSmallDisk(world);
  const full = expect.stringMatching(
    /The disk that holds .* is full\. Nothing that was recorded is lost\. Free some space/,
  );

  await pitwall("run", "work", "--detach");
  await second.reached;
  fill();
  second.open();
  expect(await pitwall("wait", "t1")).toEqual({ code: 3, output: full });
  expect(await pitwall("resume", "t1")).toEqual({ code: 1, output: full });

  fill();
  expect(await pitwall("memory", "add", "x".repeat(50_000), "--task", "t1")).toEqual({
    code: 1,
    output: full,
  });

  free();
  expect(await pitwall("resume", "t1")).toMatchObject({ code: 0 });
  expect(await pitwall("wait", "t1")).toEqual({ code: 0, output: expect.stringContaining("done") });
  expect(world.git("show", "pitwall/t1-work:log")).toBe("one\ntwo");
  // The reply that arrived on the full disk was kept, and not asked for again.
  expect(world.requests()).toHaveLength(3);
});

test.for([
  ["620m", 0],
  ["2g", 1],
])("an install is kept for the next task only where there is room: %s", async ([size, seeds]) => {
  const world = await createWorld({
    plays: { work: [bash("echo ran"), say("Done.")] },
    files: {
      "package.json": JSON.stringify({
        scripts: { postinstall: "mkdir -p node_modules && head -c 60M /dev/zero > node_modules/large" },
      }),
    },
    config: { setup: "npm install --no-package-lock", agents: { setUpAheadAfter: 0 } },
  });
  const { pitwall, workspaces } = await onSmallDisk(world, size);
  expect(await pitwall("run", "work")).toMatchObject({ code: 0 });
  expect(workspaces().filter((name) => name.startsWith("seed-"))).toHaveLength(seeds);
  expect(JSON.stringify(world.requests())).not.toContain("disk is nearly full");
});

test("the engine outlives a log that it cannot write", async () => {
  // Each refusal is a line for the log.
  const refuser = createServer((_request, response) => response.writeHead(400).end()).listen(0, "127.0.0.1");
  onTestFinished(() => void refuser.close());
  await once(refuser, "listening");
  const world = await createWorld({
    script: () => say("Done."),
    config: { notify: { webhook: `http://127.0.0.1:${refuser.address().port}` } },
  });
  symlinkSync("/dev/full", path.join(world.home, "engine.log"));
  const pids = new Set();
  for (let task = 0; task < 4; task++) {
    await Promise.all([once(refuser, "request"), direct(world).run("work")]);
    pids.add((await world.json("engine", "status")).pid);
  }
  expect([...pids]).toEqual([expect.any(Number)]);
});

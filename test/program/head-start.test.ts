import { execFileSync } from "node:child_process";
import { chmodSync, rmSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld, eventually, writeFiles } from "../support/world.ts";

test("once a sandbox has started, the next task's model thinks while its clone is made", async () => {
  const world = await createWorld({ plays: { Look: [bash("ls"), say("Done.")] } });
  const git = execFileSync("sh", ["-c", "command -v git"], { encoding: "utf8" }).trim();
  const [bin, held] = ["bin", "held"].map((name) => path.join(world.folder, name));
  writeFiles(bin, {
    git: `#!/bin/sh\ncase "$*" in *pack-objects*) while [ -e "${held}" ]; do sleep 0.02; done;; esac\nexec ${git} "$@"\n`,
  });
  chmodSync(path.join(bin, "git"), 0o755);
  world.env.PATH = `${bin}:${world.env.PATH}`;
  const engine = direct(world);
  const steps = async (task) =>
    (await engine.request("task.log", { task, after: 0, limit: 100 })).entries
      .map(({ type }) => type)
      .filter((type) => ["workspace.cloned", "model.replied"].includes(type));

  await engine.run("Look");
  expect(await steps("t1")).toEqual(["workspace.cloned", "model.replied", "model.replied"]);

  writeFiles(world.folder, { held: "" });
  await engine.start("Look");
  await eventually(async () => expect(await steps("t2")).toEqual(["model.replied"]));
  rmSync(held);

  expect((await engine.wait("t2")).state).toBe("done");
  expect(world.heard("t2")).toBe(world.heard("t1"));
  expect(world.heard("t2")).toContain("README.md");
});

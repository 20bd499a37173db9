import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { dockerClient, engineOn, eventually, uniqueSleep, variants } from "./harness.ts";
import { spawnEngine } from "./spawn-engine.ts";

// A pod waits for its engine to come back, for as long as `abandonSeconds`.
test.each(variants)("a sandbox on $title ends by itself when its engine is killed", async (variant) => {
  const { host, backend, open } = await engineOn(variant);
  // A variable keeps the text out of the engine's own command line.
  const seconds = uniqueSleep().split(" ")[1];
  const { child, exited } = await spawnEngine({
    name: variant.name,
    host,
    first: `touch kept; s=${seconds}; nohup setsid sleep $s &>/dev/null & env -i sleep $s &`,
    second: "trap '' HUP; sleep $s",
  });
  const sleepers = async () =>
    (await listProcesses())
      .split("\n")
      .filter((line) => line.trim().endsWith(`sleep ${seconds}`) && !line.includes("setsid")).length;
  await eventually(sleepers).toBe(3);
  child.kill("SIGKILL");
  await exited;
  await eventually(sleepers).toBe(0);
  await backend.stopLeftovers();
  expect(await (await open()).output("ls")).toBe("kept\n");

  async function listProcesses() {
    if (variant.name !== "docker") return execFileSync("ps", ["-Ao", "args="], { encoding: "utf8" });
    const docker = await dockerClient();
    const tops = (await docker.listContainers()).map(({ Id }) =>
      docker
        .getContainer(Id)
        .top()
        .catch(() => ({})),
    );
    return (await Promise.all(tops))
      .flatMap((top) => top.Processes ?? [])
      .map((row) => row.at(-1))
      .join("\n");
  }
});

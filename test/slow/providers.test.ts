// The built program on each provider: its separate bundles load, and a killed engine sends the same prefix again.
import { expect, test } from "vitest";
import { PROVIDER_NAMES } from "../../src/protocol/providers.ts";
import { attempts, bash, say } from "../../src/standin/script.ts";
import { createWorld, gate } from "../support/world.ts";

const unmarked = (value) =>
  JSON.parse(JSON.stringify(value), (key, inner) => (key === "cache_control" ? undefined : inner));

test.each(PROVIDER_NAMES)("%s carries on after SIGKILL", async (provider) => {
  const lost = gate(say("Lost."));
  const world = await createWorld({
    provider,
    script: attempts(bash("echo one > one.txt"), lost.step, bash("cat one.txt"), say("Finished.")),
  });
  await world.start("work");
  await lost.reached;
  await world.killEngine();
  await world.json("resume", "t1");
  expect(await world.json("wait", "t1")).toMatchObject({ state: "done" });

  const [, killed, resumed] = world.requests().map(({ prompt }) => unmarked(prompt));
  const blocksOf = ({ messages }) => messages.flatMap(({ content }) => content);
  expect([resumed.system, resumed.tools]).toEqual([killed.system, killed.tools]);
  expect(blocksOf(resumed).slice(0, blocksOf(killed).length)).toEqual(blocksOf(killed));
  expect(world.heard()).toContain("one");
});

import { readdirSync, readFileSync, statSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { assetPath } from "../../src/assets.ts";
import { DEMO_TASKS, demoScript } from "../../src/cli/actions/demo-script.ts";
import { direct } from "../support/direct.ts";
import { createWorld } from "../support/world.ts";

function sampleFiles() {
  const at = (name) => path.join(assetPath("sample"), name);
  const names = readdirSync(at(""), { recursive: true }).filter((name) => statSync(at(name)).isFile());
  return Object.fromEntries(names.map((name) => [name, readFileSync(at(name), "utf8")]));
}

test("the demo's tour works: stray files are dropped, a finding is mended, and a queue lands", async () => {
  const world = await createWorld({ files: sampleFiles(), script: demoScript });
  const engine = direct(world);
  for (const { goal, check } of DEMO_TASKS.slice(0, 2)) await engine.run(goal, { check });
  await engine.approve("a1");
  await engine.wait("t2");

  await world.json("drop", "t1", "probe.sh", "data/times.generated.txt");
  expect(await engine.wait("t1")).toMatchObject({ verified: true, diffstat: { files: 2 } });

  const opinion = async () => (await world.pitwall(["diff", "t2", "--second-opinion"])).stdout;
  expect(await opinion()).toContain("Run sort with LC_ALL=C.");
  await world.json("say", "t2", "--review");
  expect(await engine.wait("t2")).toMatchObject({ state: "done", verified: true });
  expect(await opinion()).not.toContain("LC_ALL");

  await world.json("land", "t1", "t2");
  expect(world.git("show", "main:lib/standings.sh")).toContain("LC_ALL=C sort");
});

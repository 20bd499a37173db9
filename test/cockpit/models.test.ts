import { expect, onTestFinished, test } from "vitest";
import { say } from "../../src/standin/script.ts";
import { startStandIn } from "../../src/standin/server.ts";
import { createWorld, gate } from "../support/world.ts";
import { openCockpit } from "./session.ts";

test("one key carries a task on with another provider", async () => {
  const held = gate(say("OpenAI has finished it."));
  const other = await startStandIn({ provider: "openai", script: held.step });
  onTestFinished(() => other.close());
  const world = await createWorld({ script: () => ({ fault: { type: "http", status: 401 } }) });
  await world.json("run", "work");
  const ui = openCockpit(world, { cols: 80, rows: 24, env: other.env });
  await ui.see("paused");
  await ui.step("task.model", /Carry t1 on with another model[^]*○ codex/);
  await ui.write("\t", /› Provider/);
  await ui.write(" ", /● openai[^]*Model +● gpt/);
  await ui.step("dialog.send", /on gpt\S+ \(openai\)/);
  held.open();
  await ui.see("OpenAI has finished it.");
  expect((await world.pitwall(["status", "t1"])).stdout).toMatch(/model +gpt\S+ \(openai\)/);
  expect((await world.pitwall(["cost", "t1"])).stdout).toMatch(/model +gpt\S+ \(openai\)/);
});

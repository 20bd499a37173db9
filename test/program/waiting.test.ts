import { expect, onTestFinished, test } from "vitest";
import { bash, playbook, say } from "../../src/standin/script.ts";
import { startLocalEngine } from "../support/local-engine.ts";
import { eventually } from "../support/world.ts";

test("waiting pairing tasks keep the engine up, and only agents.max of them keep a shell", async () => {
  const play = [
    bash("SHADE=red; echo kept > file"),
    say("Set."),
    bash("cat file; set | grep ^SHADE="),
    say("Seen."),
  ];
  const engine = await startLocalEngine({
    config: { agents: { max: 1 } },
    script: playbook({ Paint: play }),
  });
  onTestFinished(engine.close);
  const outputOf = async (task) => (await engine.events("tool.finished", { task })).at(-1).content;

  await engine.run("Paint one", { mode: "pairing" });
  expect(engine.hasWork()).toBe(true);
  await engine.run("Paint two", { mode: "pairing" });
  await eventually(() =>
    expect(engine.request("task.forward", { task: "t1" })).rejects.toThrow("t1's sandbox was stopped"),
  );
  await engine.say("Look", "t2");
  expect(await outputOf("t2")).toContain("SHADE=red");
  await engine.say("Look", "t1");
  expect(await outputOf("t1")).toContain("kept");
  expect(await outputOf("t1")).not.toContain("SHADE=red");

  for (const task of ["t1", "t2"]) await engine.request("task.cancel", { task });
  expect(engine.hasWork()).toBe(false);
});

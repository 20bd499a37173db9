import { expect, test } from "vitest";
import { bash, findings, say, SECOND_OPINION } from "../../src/standin/script.ts";
import { gate } from "../support/world.ts";
import { startEngine } from "./local.ts";

test("a message that is taken back leaves nothing behind: no turn, no findings and no commit subject", async () => {
  const held = gate(say("Waited."));
  const engine = await startEngine({
    config: { agents: { max: 1 } },
    plays: {
      Edit: [bash("echo one > app.txt"), say("Done."), bash("echo two > app.txt"), say("Done.")],
      Wait: [held.step],
      [SECOND_OPINION]: [findings({ path: "app.txt", line: 1, text: "Use Mongo." })],
    },
  });
  const { ask, requests } = engine;
  const sendAndTakeBack = async () => (await ask("task.say", { text: "Use Mongo" }), ask("task.takeBack"));
  await engine.run("Edit", { check: "true" });
  await ask("changes.opinion", { wait: true });
  await ask("changes.comment", { path: "app.txt", line: 1, side: "new", text: "Why?" });
  await ask("changes.edit", { id: 2, text: "Why not Mongo?" });
  // With the only slot taken, t1 reads nothing.
  await engine.start("Wait");
  await held.reached;

  await ask("changes.send", { remark: "Nearly" });
  expect(await ask("task.takeBack")).toMatchObject({ text: "Nearly", task: { state: "queued" } });
  expect(await ask("changes.comments")).toMatchObject([
    { text: "Use Mongo.", author: "agent" },
    { text: "Why not Mongo?", author: "person" },
  ]);
  await ask("task.cancel");
  expect(await sendAndTakeBack()).toMatchObject({ text: "Use Mongo", task: { state: "cancelled" } });
  await ask("task.resume");
  await ask("task.pause");
  expect(await sendAndTakeBack()).toMatchObject({ task: { state: "paused" } });
  held.open();
  await engine.wait("t2");
  const turns = requests("turn").length;
  expect(await engine.resume()).toMatchObject({ state: "done", verified: true });

  const switched = await ask("task.resume", { model: "claude-sonnet-4-5", keepWaiting: true });
  expect([switched.task.state, requests("turn").length]).toEqual(["done", turns]);
  await ask("task.resume", { model: "claude-opus-5-6", keepWaiting: true });
  const { branch } = await engine.say("Count up to two");
  expect(engine.git("log", "-1", "--format=%s", branch)).toBe("Count up to two");
  expect(JSON.stringify(requests("turn").map(({ body }) => body.messages))).not.toContain("Mongo");
});

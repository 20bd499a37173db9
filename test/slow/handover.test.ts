// A handover waits a little for the command in flight, and no longer.
import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { hostedWorld } from "../hosted/support.ts";

test("a command in flight may end by itself, and one that hangs is interrupted and not run again", async () => {
  const world = await hostedWorld({
    plays: {
      "Do it": [bash("touch began; sleep 5; echo ended | tee ended")],
      "Result: ended": [bash("echo once >> hangs; sleep 600")],
      "interrupted before it ended": [say("Go on after the others")],
    },
  });
  await world.host("Do it");
  await world.untilWritten("t1", "began");
  await world.pitwall(["resume", "t1", "--agent", "default"]);
  await world.untilWritten("t1", "hangs");
  await world.pitwall(["resume", "t1", "--agent", "scripted"]);
  const { state, branch } = await world.json("wait", "t1");
  expect(state).toBe("done");
  expect(["ended", "hangs"].map((file) => world.git("show", `${branch}:${file}`))).toEqual(["ended", "once"]);
});

import { expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { createWorld, eventually, gate } from "../support/world.ts";
import { openCockpit } from "./session.ts";

test("after a crash all is resumed that can be, and the overview is pinned, filtered and listed", async () => {
  const held = gate(say("Finished."));
  const subtasks = [{ id: "a", title: "Make a", check: "test -e a" }];
  const world = await createWorld({
    plays: {
      "Cut off": [held.step],
      Thrifty: [bash("true"), say("Finished.")],
      Planned: [
        bash("true", "I will look first."),
        call("plan", { subtasks }, "One part\x1b[2J\n\nis enough."),
      ],
    },
  });
  await world.json("run", "Cut off", "--detach");
  await world.json("run", "Thrifty", "--budget", "0.000001");
  await world.json("run", "Planned", "--plan");
  await eventually(() => expect(world.requests()).toHaveLength(1));
  await world.killEngine();

  expect(await world.json("approvals")).toMatchObject([
    { reasoning: "I will look first.\nOne part\x1b[2J\nis enough." },
  ]);
  const reasoning = "  Planner > One part\\x1b[2J\n  Planner > is enough.\n";
  expect((await world.pitwall(["approvals"])).stdout).toContain(reasoning);
  const shown = await world.pitwall(["plan", "t3"]);
  expect([Object.keys(JSON.parse(shown.stdout)), shown.stderr]).toEqual([
    ["setup", "hosts", "subtasks"],
    expect.stringContaining(reasoning),
  ]);

  expect(await world.pitwall(["resume", "--all"])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^t1 .*Cut off\n$/),
    stderr: expect.stringMatching(
      /Left t2: The task's budget is used up.*\nLeft t3: A plan of 1 subtask waits/,
    ),
  });
  held.open();

  await world.json("budget", "t2", "--usd", "5");
  const ui = openCockpit(world, { cols: 160, rows: 45 });
  await ui.see("Planner > is enough.");
  await ui.step("overview.resume", /Left t3[^]*Resumed t2\./);
  expect(await world.json("wait", "t2")).toMatchObject({ state: "done" });
  await ui.step("overview.pin", /━ pinned/);
  await ui.step("overview.filter", "Filter the tasks");
  await ui.write("thrift", "1 of 3");
  await ui.step("dialog.send", "clear filter");
  await ui.seeNo("Cut off");
  await ui.step("overview.clear", "t1 Cut off");
  await ui.step("overview.list", "Esc panes");
});

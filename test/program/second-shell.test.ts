import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { openTerminal } from "../support/terminal.ts";
import { createWorld, eventually, gate } from "../support/world.ts";

test("the agent goes on beside a second shell, hears of its edits, and is not credited with them", async () => {
  const held = gate(bash("echo 'the agent, afterwards' >> notes"));
  const world = await createWorld({
    plays: { work: [bash("echo 'the agent, at first' > notes"), held.step, say("Done.")] },
  });
  await world.start("work");
  await held.reached;
  const terminal = openTerminal(world, ["attach", "t1", "--second"]);
  await terminal.see(/workspace \$[^]*t1: your own shell, beside the agent's · work +Ctrl-\] closes it/);
  terminal.type("echo 'the person' >> notes; curl -s http://new.invalid/; echo tried-$?\r");
  await terminal.see(/new\.invalid is a new host[^]*tried-0/);
  expect(await world.json("approvals")).toEqual([]);
  const another = await world.pitwall(["attach", "t1", "--second"]);
  expect(another.stderr).toContain("has a second shell already");

  held.open();
  const { state, branch } = await world.json("wait", "t1");
  expect(state).toBe("done");
  expect(world.heard()).toMatch(/second shell.*Keep those changes[^]*notes/);
  expect(world.heard()).not.toContain("new.invalid");
  world.git("switch", "--detach", branch);
  const lines = await Promise.all([1, 2, 3].map((line) => world.json("why", `notes:${line}`)));
  expect(lines.map(({ task, turn }) => task && turn.number)).toEqual([1, null, 2]);

  // The sandbox has outlived the task, and a later edit reopens it.
  expect((await world.pitwall(["rm", "t1", "--force"])).stderr).toContain("is in use");
  terminal.type("touch late; echo touched-$?\r");
  await terminal.see("touched-0");
  expect((await world.pitwall(["land", "t1"])).stderr).toMatch(
    /lacks your edits .* to late\. Leave that shell/,
  );
  terminal.type("exit\r");
  await terminal.see("[exit 0]");
  await eventually(() => expect(world.git("diff", "--name-only", "main", branch)).toBe("late\nnotes"));

  await world.json("wait", "t1");
  const piped = await world.pitwall(["attach", "t1", "--second"], { input: "sleep 1; wc -l < notes" });
  expect(piped).toMatchObject({ code: 0, stdout: expect.stringMatching(/\D3\r\n/) });
  expect(await world.json("status", "t1")).toMatchObject({ state: "done" });

  const last = openTerminal(world, ["attach", "t1", "--second"]);
  last.type("touch stranded; echo touched-$?\r");
  await last.see("touched-0");
  await world.killEngine();
  world.git("switch", "main");
  expect((await world.pitwall(["land", "t1"])).stderr).toMatch(/to stranded\. To have them checked/);
  await world.pitwall(["say", "t1", "Finish again"]);
  await world.json("wait", "t1");
  await world.json("land", "t1");
  expect(world.git("ls-files", "stranded")).toBe("stranded");
});

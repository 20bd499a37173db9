// The makers' real interactive programs, in tmux, with a stand-in for the model. Nothing here signs in.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { call, say } from "../../src/standin/script.ts";
import { openCockpit } from "../cockpit/session.ts";
import { giveRealPrograms } from "../hosted/real-programs.ts";
import { openTerminal } from "../support/terminal.ts";
import { createWorld, KEY } from "../support/world.ts";
import { withTerminal } from "../terminal/support.ts";

const REPORT =
  "The bug was in the date handling, which gave February thirty days. I have changed it, and added a test.";

const PROGRAMS = {
  "claude-code": { write: (file) => call("Write", { file_path: `/workspace/${file}`, content: "x\n" }) },
  codex: { provider: "openai", write: (file) => call("exec_command", { cmd: `echo x > ${file}` }) },
  opencode: { write: (file) => call("bash", { command: `echo x > ${file}`, description: "Write" }) },
};

test.each(Object.keys(PROGRAMS))("%s works in its own interface, and goes on after a kill", async (agent) => {
  const { provider, write } = PROGRAMS[agent];
  const asked: string[] = [];
  const script = ({ heard, body }) => {
    const [word] = /Mend the date|Typed by hand|Message: !ls\n\/exit|The check failed/.exec(heard) ?? [];
    // A request for a title quotes the goal.
    if (!body.tools?.length || !word || heard.includes("task title")) return say(REPORT);
    asked.push(word);
    return write(word.split(/\W/)[0].toLowerCase());
  };
  const world = withTerminal(await createWorld({ provider, script }));
  // Claude Code tries betas that the stand-in lacks, and goes on without them.
  onTestFinished(() => {
    for (const request of world.model.requests)
      if (request.refusal?.includes("anthropic-beta")) delete request.refusal;
  });
  await giveRealPrograms(world.home, [agent]);

  const ui = openTerminal(
    world,
    ["run", "--agent", agent, "--terminal", "--check", "test -e the", "Mend the date"],
    { cols: 80, rows: 24 },
  );
  await ui.see("Go on? [y/N]");
  ui.press("y", "Enter");
  await ui.see(/February[^]*Ctrl-\] leaves it running/);
  await world.wait();
  ui.type("Typed by hand");
  await ui.see("Typed by hand");
  // Codex takes an Enter that comes as fast as the letters for a pasted line break.
  await sleep(500);
  ui.press("Enter");
  await world.untilDiff("t1", "b/typed");
  ui.press("C-]");
  await ui.see("[exit 3]");
  expect((await world.wait()).reason).toContain("is quiet");

  const cockpit = openCockpit(world, { cols: 80, rows: 24 });
  await cockpit.see(/your turn[^]*added a test/);
  cockpit.press("C-c", "C-c");

  await world.killEngine();
  await world.json("say", "t1", "!ls\n/exit");
  await world.untilDiff("t1", "b/message");
  const { usage, ...finished } = await world.json("finish", "t1");
  expect(finished.reason, (await world.pitwall(["log", "t1"])).stdout).toBeNull();
  expect(finished).toMatchObject({ state: "done", verified: true });
  expect(usage.usd).toBeGreaterThan(0);
  expect(asked).toEqual(["Mend the date", "Typed by hand", "Message: !ls\n/exit", "The check failed"]);
  const last = JSON.stringify(world.model.requests.findLast(({ body }) => body.tools?.length).body);
  expect(last).toContain("Typed by hand");
  expect(last).toContain("You are working in pitwall");
  expect(last).not.toContain(KEY);
  expect((await world.events("t1")).filter(({ type }) => type === "approval.requested")).toEqual([]);
});

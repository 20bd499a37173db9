import { expect, test } from "vitest";
import { TerminalScreen } from "../../src/sandbox/screen.ts";
import { FakeEngine } from "./fake-engine.ts";
import { ENTER, eventually, openOn } from "./harness.tsx";

const [TAB, RIGHT] = ["\t", "\x1b[C"];
const RULE = "─".repeat(80);
const PROGRAM = [
  "  ┃",
  "  ┃  Task: fix the date bug",
  "  ┃",
  "     I looked at the parser and the bug is in the date handling, which treats",
  "     February as having thirty days. I changed it.",
  "",
  RULE,
  "❯ ",
  RULE,
  "  accept edits on (shift+tab to cycle)                         ← for agents\x1b[8;3H",
];

async function screenOfProgram() {
  const screen = new TerminalScreen();
  screen.showsProgram = true;
  screen.resize({ cols: 80, rows: 24 });
  screen.write(PROGRAM.join("\r\n"));
  await eventually(() => expect(screen.view().rows.join()).toContain("for agents"));
  return screen;
}

test("a pane that is smaller than a program's screen gets its words, without frames or the empty input box", async () => {
  const screen = await screenOfProgram();
  expect(screen.tail({ cols: 36, rows: 8 })).toEqual([
    "Task: fix the date bug",
    "I looked at the parser and the bug",
    "is in the date handling, which",
    "treats February as having thirty",
    "days. I changed it.",
  ]);
  expect(screen.tail({ cols: 80, rows: 24 })).toContain(RULE);
});

test.each([
  [80, 24],
  [160, 45],
])("at %ix%i, the first use is explained, and the task shows no mode or cost", async (cols, rows) => {
  const engine = new FakeEngine();
  const agents = [{ name: "default" }, { name: "claude-code", program: "claude-code", scope: "shipped" }];
  engine.handlers["agents.list"] = () => ({ agents });
  const ui = await openOn(engine, { cols, rows });
  await ui.press("c");
  await ui.sees("Agent");
  await ui.press("Fix the date bug", TAB, TAB, RIGHT, TAB, RIGHT, RIGHT, ENTER);
  await expect(await ui.sees("terms")).toMatchFileSnapshot(`screens/terminal-notice-${cols}x${rows}.txt`);
  await ui.pause(2000);
  await ui.press("n");
  await ui.loses("terms");
  await ui.pause(2000);
  await ui.press("c");
  await ui.sees("Fix the date bug", "its own, signed in");
  expect(engine.sent("task.start")).toEqual([]);
  await ui.press(ENTER);
  await ui.sees("terms");
  await ui.pause(2000);
  await ui.press("y");
  await ui.sees("Started t1");
  expect(engine.sent("task.start")).toMatchObject([{ agent: "claude-code", terminal: true, signIn: true }]);

  const screen = await screenOfProgram();
  const tasks = ["Port the API", "Tidy the docs", "Drop Node 18"].map((goal) => engine.addTask(goal));
  const agent = { name: "claude-code", program: { name: "claude-code", terminal: true, signIn: true } };
  for (const { id, append } of tasks)
    append("task.bound", { binding: { ...engine.state.tasks[id].binding, agent } });
  tasks[0].append("task.moved", {
    state: "waiting",
    waitsFor: "turn",
    reason: "Claude Code is quiet.",
    by: null,
  });
  tasks[1].append("tool.started", { call: "call", name: "program", summary: "Claude Code at work" });
  await ui.sees("Drop Node 18");
  for (const { task, ...size } of engine.sent("panes.watch").at(-1).panes)
    tasks.find(({ id }) => id === task)?.show({ screen: screen.tail(size) });
  const shown = await ui.sees("not metered", "changed it");
  await expect(shown).toMatchFileSnapshot(`screens/terminal-panes-${cols}x${rows}.txt`);
});

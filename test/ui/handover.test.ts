import { expect, test } from "vitest";
import { READING_TIME_MS } from "../../src/ui/state/keymap.ts";
import { FakeEngine } from "./fake-engine.ts";
import { ENTER, openOn, pasted } from "./harness.tsx";

const RIGHT = "\x1b[C";
const SIZES = [
  [80, 24],
  [160, 45],
];

function engineWithAgents() {
  const engine = new FakeEngine();
  engine.project.providersWithKeys = ["anthropic", "openai"];
  const shipped = (name, title, provider, model) => ({
    ...{ name, scope: "shipped", program: name, on: { provider, model } },
    description: `${title} itself, in the task's sandbox.`,
  });
  const agents = [
    { name: "default", scope: "personal", program: null, on: { provider: "anthropic", model: "big" } },
    shipped("claude-code", "Claude Code", "anthropic", "big"),
    shipped("codex", "Codex", "openai", "gpt-6.1-sol"),
    shipped("opencode", "opencode", "anthropic", "big"),
  ];
  engine.handlers["agents.list"] = () => ({ agents });
  return engine;
}

test.each(SIZES)(
  "a new task takes an agent, with its own models or its own interface, at %ix%i",
  async (cols, rows) => {
    const engine = engineWithAgents();
    const ui = await openOn(engine, { cols, rows });
    await ui.press("c", pasted("First"));
    await ui.sees("○ codex");
    await ui.press("\t", "\t", RIGHT, RIGHT);
    await expect(await ui.sees("● codex", "● gpt-6.1-sol")).toMatchFileSnapshot(
      `screens/new-task-agent-${cols}x${rows}.txt`,
    );
    await ui.press(ENTER);
    await ui.sees("Started t1.");
    await ui.press("c", pasted("Second"), "\t", "\t", "\t", RIGHT);
    expect(await ui.sees("● codex", "● its own")).not.toContain("Budget");
    await ui.press(ENTER);
    await ui.sees("Use Codex in its own interface?");
    engine.now += READING_TIME_MS;
    await ui.press("y");
    await ui.sees("Started t2.");
    const sent = engine
      .sent("task.start")
      .map(({ agent, terminal, model, provider }) => ({ agent, terminal, model, provider }));
    expect(sent).toEqual([{ agent: "codex" }, { agent: "codex", terminal: true }]);
  },
);

test.each(SIZES)("at a usage limit, R hands the task to the agent on offer, at %ix%i", async (cols, rows) => {
  const engine = engineWithAgents();
  const task = engine.addTask("Fix the cart");
  const ui = await openOn(engine, { cols, rows });
  const reason = "The account cannot spend more.";
  task.append("task.moved", { state: "paused", reason, by: null, successors: [{ agent: "codex" }] });
  await ui.sees("R hand over");
  await ui.press("R");
  await expect(await ui.sees("● codex", "● gpt-6.1-sol")).toMatchFileSnapshot(
    `screens/hand-over-${cols}x${rows}.txt`,
  );
  await ui.press(ENTER);
  await ui.sees("Switched t1.");
  expect(engine.sent("task.resume")).toEqual([{ task: task.id, agent: "codex" }]);
});

test("the pane names a hosted agent, and the conversation shows each file that one call changes", async () => {
  const engine = engineWithAgents();
  const task = engine.addTask("Fix the cart");
  const { binding } = engine.state.tasks[task.id];
  const agent = { name: "codex", program: { name: "codex" } };
  task.append("task.bound", {
    binding: { ...binding, agent },
    handedOverBy: { name: "Ada", channel: "cli" },
  });
  task.reply("Two files.");
  const edits = ["a", "b"].map((name) => ({
    call: "c",
    path: `${name}.js`,
    before: "",
    after: `export ${name}`,
  }));
  task.append("tool.called", {
    call: "c",
    name: "edit",
    summary: "edit a.js, b.js",
    details: { thinking: "", edits },
  });
  task.call("edit", "edit a.js, b.js", "", { call: "c" });
  const ui = await openOn(engine);
  await ui.sees(/│? Codex +/, "handed the task to Codex");
  await ui.press(ENTER);
  await ui.sees(/ a\.js[^]*export a[^]* b\.js[^]*export b/);
});

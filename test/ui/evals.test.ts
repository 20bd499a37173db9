import { describe, expect, test } from "vitest";
import { FakeEngine } from "./fake-engine.ts";
import { ENTER, ESCAPE, openOn } from "./harness.tsx";

const FILE = "/repos/shop/cases.jsonl";
const GOALS = {
  "5d1c7e2a90b3": "Round refunds to whole cents",
  "9be04f17c2d8": "Keep the coupon when a cart is merged",
  a7730c5e61f4: "Refuse a negative quantity",
  c41d9a0b7e55: "Sort orders by their date",
};
const CASES = Object.keys(GOALS);
const OUTCOMES = [["solved", "solved"], ["failed", "solved"], ["broken", "broken"], ["failed"]];
const ESTIMATE = {
  ...{ run: "r1", cases: 4, spent: 1.25, budget: 16, notices: [] },
  agents: [{ agent: "default", model: "big", tasks: 3, usd: 0.75, sample: 5 }],
};

function runUnderWay(names = ["default", "codex"]) {
  const engine = new FakeEngine();
  const agents = names.map((agent) => ({ agent, model: "claude-sonnet-5-6", proposed: false }));
  const run = {
    id: "run",
    alias: "r1",
    key: "",
    root: "/repos/shop",
    file: FILE,
    cases: CASES,
    agents,
    usd: 16,
  };
  engine.append({ type: "eval.started", run });
  engine.append({ type: "eval.started", run: { ...run, id: "other", alias: "r2", root: "/repos/other" } });
  for (const [row, id] of CASES.entries())
    for (const agent of [0, 1]) {
      const outcome = OUTCOMES[row][agent];
      const task = engine.addTask(GOALS[id]);
      const alias = `e${2 * row + agent + 1}`;
      Object.assign(engine.state.tasks[task.id], {
        alias,
        archived: true,
        eval: { run: "run", case: id, agent },
      });
      if (!outcome) continue;
      const usd = outcome === "broken" ? 0 : 0.25;
      if (usd) task.reply("Done.");
      task.move("done");
      const figures = {
        version: `${agent}f`.repeat(32),
        work: null,
        usd,
        turns: usd * 24,
        seconds: usd * 200,
      };
      const reason = outcome === "failed" ? "Its hidden tests fail." : null;
      const result = { case: id, agent, outcome, reason, task: { id: task.id, alias }, ...figures };
      engine.append({ type: "eval.graded", run: "run", result });
    }
  Object.assign(engine.handlers, {
    "agents.list": () => ({ agents: [{ name: "default", scope: "personal" }], versions: [] }),
    "eval.cases": () => ({ file: FILE, cases: [...CASES, "added-since"].map((id) => ({ id })) }),
    "eval.estimate": () => ESTIMATE,
    "eval.run": () => new Promise(() => undefined),
  });
  return engine;
}

async function openRuns(engine, options?) {
  const ui = await openOn(engine, options);
  await ui.press(":", "List agents", ENTER);
  await ui.sees("Evals: 1 run in this project");
  await ui.press(ENTER);
  await ui.sees("Eval runs");
  return ui;
}

describe.each([
  [80, 24],
  [160, 45],
])("at %ix%i", (cols, rows) => {
  test("the agents' view leads to this project's runs, and to each case's outcome by agent", async () => {
    const ui = await openRuns(runUnderWay(), { cols, rows });
    await expect(await ui.sees("codex solved 2 of 2")).toMatchFileSnapshot(
      `screens/evals-${cols}x${rows}.txt`,
    );
    await ui.press("G", ENTER);
    await expect(await ui.sees("● working")).toMatchFileSnapshot(`screens/eval-run-${cols}x${rows}.txt`);
  });
});

test("many agents get a mark each, and a legend", async () => {
  const ui = await openRuns(runUnderWay(["a", "b", "c", "d", "e", "f"]));
  await ui.press("G", ENTER, "G");
  await ui.sees(/9be04f17c2d8 +✗ +✓( +·){4} +Keep the coupon/, "✓ solved  ✗ failed");
});

test("a run is resumed on its own cases once its cost has been seen, and its page follows it", async () => {
  const engine = runUnderWay();
  const ui = await openRuns(engine);
  await ui.press("G", ENTER, ENTER);
  await ui.sees("Resume r1", "Budget");
  await ui.press("x", ENTER);
  await ui.sees("A budget is an amount");
  await ui.press("\x7f", ENTER);
  expect(await ui.sees("Resume r1?", "about $0.75", "$16.00")).not.toContain("--budget");
  expect(engine.sent("eval.run")).toEqual([]);
  await ui.pause(2000);
  await ui.press("y");
  const [agents, cases] = [[{ agent: "default" }, { agent: "codex" }], CASES.map((id) => ({ id }))];
  expect(engine.sent("eval.run")).toEqual([{ file: FILE, cases, agents, usd: 16 }]);
  const [graded] = engine.state.evals.run.results;
  engine.append({ type: "eval.graded", run: "run", result: { ...graded, case: CASES[2] } });
  await ui.sees("6 of 8 done", /a7730c5e61f4 +✓ solved/);
  await ui.press(ESCAPE);
  await ui.sees("Eval runs");
});

test("a project without cases is told how to make some", async () => {
  const engine = new FakeEngine();
  engine.handlers["eval.cases"] = () => null;
  const ui = await openOn(engine);
  await ui.press(":", "eval runs", ENTER);
  await ui.sees("None has been run here.");
  await ui.press(ENTER, ENTER);
  await ui.sees("pitwall eval make");
});

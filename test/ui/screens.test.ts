import stringWidth from "string-width";
import { describe, expect, test } from "vitest";
import { serveChanges } from "./fake-changes.ts";
import { FakeEngine } from "./fake-engine.ts";
import { ENTER, openOn } from "./harness.tsx";

const GOALS = [
  "Fix the cart's total",
  "Port the API to v2",
  "日本語の見出しを直す",
  "Drop Node 18",
  "Cache the price list",
  "Mend the flaky date test",
  "Add a coupon field",
  "Tidy the docs",
];
const PATCH =
  "diff --git a/src/cart.js b/src/cart.js\n--- a/src/cart.js\n+++ b/src/cart.js\n@@ -9,3 +9,3 @@\n function total(items) {\n-  return 0;\n+  return sum(items);\n }\n";

async function eightAgents(cols: number, rows: number) {
  const engine = new FakeEngine();
  const tasks = GOALS.map((goal) => engine.addTask(goal));
  const [first] = tasks;
  serveChanges(engine, [PATCH]);
  engine.now += 95_000;
  for (const task of tasks) task.reply("I will run the tests first.");
  first.call("bash", "npm test", "1 failing\nexpected 30, got 0", { failed: true });
  const edits = [{ call: "edit", path: "src/cart.js", before: "return 0;", after: "return sum(items);" }];
  first.reply("The **total** is a stub:\n\n- `sum` exists already\n- nothing else calls it", {
    thinking: "The stub was never filled in.",
    edits,
  });
  first.call("edit", "edit src/cart.js", "Replaced 1 place.", { call: "edit" });
  for (const task of tasks.slice(0, 5))
    task.append("tool.started", { call: "next", name: "test", summary: "test" });
  tasks[6].finish();
  tasks[7].move("paused", "It has used its budget of $0.25.");
  const ui = await openOn(engine, { cols, rows });
  tasks[5].ask("git push origin main");
  await ui.sees("inbox 1");
  await ui.press("l", "l");
  await ui.sees("┏ t2");
  await ui.press("h");
  const print = () =>
    tasks
      .slice(0, 6)
      .forEach((task) => task.show({ screen: ["workspace $ npm test", "\x1b[32mok\x1b[0m 12 passed"] }));
  return { ui, print };
}

describe.for([
  [80, 24],
  [120, 40],
  [200, 50],
])("at %ix%i", ([cols, rows]) => {
  test.for([
    ["overview", [], "12 passed"],
    ["conversation", [ENTER], "+ return sum(items);"],
    ["changes", ["d"], "return sum(items)"],
    ["inbox", ["I"], "› a1"],
    ["composer", ["c", "Round the total in @cart"], "› src/cart.js"],
  ])("the %s", async ([name, keys, ready]) => {
    const { ui, print } = await eightAgents(cols, rows);
    await ui.press(...keys);
    print();
    const screen = await ui.sees(
      ready,
      ...(cols === 200 && name === "conversation" ? ["12 passed"] : []),
      ...(name === "composer" ? ["12 passed"] : []),
    );
    for (const row of screen.split("\n").filter((line) => /^[╭│╰┏┃┗]/.test(line)))
      expect(stringWidth(row)).toBe(cols);
    await expect(`${screen}\n`).toMatchFileSnapshot(`screens/${name}-${cols}x${rows}.txt`);
  });
});

import stringWidth from "string-width";
import { describe, expect, test } from "vitest";
import { FakeEngine } from "./fake-engine.ts";
import { ENTER, ESCAPE, eventually, openOn } from "./harness.tsx";

const SETUP = "python3 -m venv .venv && .venv/bin/pip install --disable-pip-version-check -e '.[test]'";
const PLAN = {
  kind: "plan",
  detail: "parse: Read the file\n    check: make test-parse\nSet-up: none",
  reason: "Allow it to start.",
  cwd: null,
  always: [],
  reasoning: "The parser is the risky part, so it gets a check of its own.\nSet-up: make\x1b[2J \u0430ll",
};

function crew(count: number) {
  const engine = new FakeEngine();
  return { engine, tasks: Array.from({ length: count }, (_, index) => engine.addTask(`Job ${index + 1}`)) };
}

/** The ids on the panes' top borders, in reading order. */
const panesOn = (screen: string) => [...screen.matchAll(/[╭┏] (t\d+) /g)].map(([, id]) => id);

/** Two projects, a conflict, an overlap, a task in its set-up, and one that is marked for landing. */
async function busyDay(cols: number, rows: number) {
  const engine = new FakeEngine();
  const goals = ["Fix the cart's total", "Add a coupon field", "Cache the price list", "Drop Node 18"];
  const [total, coupon, cache, node] = goals.map((goal) => engine.addTask(goal));
  const feed = engine.addTask("Mend the feed's dates", { project: "blog" });
  engine.now += 95_000;
  total.reply("The total is a stub. I will run the tests again.");
  total.append("tool.started", { call: "tests", name: "bash", summary: "npm test" });
  coupon.reply("A coupon takes its share off the total.");
  coupon.finish();
  cache.append("setup.started", { command: SETUP });
  node.move("paused", "The engine stopped.");
  feed.reply("The dates lack their time zone.");
  const ui = await openOn(engine, { cols, rows, lastVisit: engine.now - 60_000 });
  const files = ["src/cart.js"];
  const clash = (task: string, diffstat) => ({
    overlaps: [{ task, files, conflicts: true }],
    conflicts: [{ with: task, isBase: false, files }],
    diffstat,
  });
  ui.cockpit.store.setState(({ landing }) => ({
    landing: { ...landing, marked: [coupon.id] },
    comparisons: {
      [total.id]: clash("t2", { files: 1, added: 4, removed: 1 }),
      [coupon.id]: clash("t1", { files: 3, added: 40, removed: 2 }),
      [node.id]: {
        overlaps: [{ task: "t2", files: ["package.json"], conflicts: false }],
        conflicts: [],
        diffstat: { files: 2, added: 2, removed: 9 },
      },
    },
  }));
  const print = () => {
    const setUp = [`workspace $ ${SETUP.slice(0, 24)}`, SETUP.slice(24, 60), SETUP.slice(60)];
    total.show({ screen: [...setUp, "workspace $ npm test", "ok 12 passed"] });
    cache.show({ screen: setUp });
  };
  return { ui, print, feed };
}

describe.for([
  [80, 24],
  [160, 45],
])("at %ix%i", ([cols, rows]) => {
  test.for([
    ["panes", ["*"], ["pinned", "12 passed", "setting up: python3"]],
    ["list", ["\\"], ["3 files +40 -2"]],
    ["filter", ["/", "co", ENTER], ["filter: co", "clear filter"]],
    ["plan", [], ["Planner >"]],
  ])("the %s", async ([name, keys, ready]) => {
    const { ui, print, feed } = await busyDay(cols, rows);
    if (name === "plan") feed.ask("1 subtask", PLAN);
    await ui.press(...keys);
    print();
    const screen = await ui.sees(...ready);
    expect(screen).not.toMatch(/workspace \$ python3|Setting up/);
    for (const row of screen.split("\n").filter((line) => /^[╭│╰┏┃┗]/.test(line)))
      expect(stringWidth(row)).toBe(cols);
    await expect(`${screen}\n`).toMatchFileSnapshot(`screens/glance-${name}-${cols}x${rows}.txt`);
  });
});

test("a new task takes a free place, then that of a finished one, and work to land is the last to go", async () => {
  const { engine, tasks } = crew(4);
  const ui = await openOn(engine);
  tasks[1].finish();
  engine.now += 1000;
  tasks[2].move("failed", "No luck.");
  engine.addTask("Job 5");
  expect(panesOn(await ui.sees("t5 Job 5"))).toEqual(["t1", "t2", "t5", "t4"]);
  engine.addTask("Job 6");
  expect(panesOn(await ui.sees("t6 Job 6", "✓ t2", "1 to land"))).toEqual(["t1", "t6", "t5", "t4"]);

  tasks[0].finish();
  tasks[0].append("task.archived", { by: null });
  await ui.loses("Job 1");
  // Its place goes to the work that has yet to land.
  expect(panesOn(await ui.sees("t2 Job 2"))).toEqual(["t2", "t6", "t5", "t4"]);
});

test("panes leave a small hole alone, and close up once half the screen is empty", async () => {
  const { engine, tasks } = crew(4);
  const ui = await openOn(engine);
  async function land(index: number) {
    tasks[index].finish();
    tasks[index].append("task.archived", { by: null });
    await ui.loses(`Job ${index + 1}`);
  }
  await land(0);
  await ui.sees("starts a task here");
  await land(2);
  await ui.loses("starts a task here");
  await ui.sees(/\n[╭┏] t2 Job 2 .* t4 Job 4/);
  await land(1);
  await ui.sees(/\n┏ t4 Job 4 ━+┓\n/);
  engine.addTask("Job 5");
  await ui.sees(/\n┏ t4 Job 4 .* t5 Job 5/);
});

test("a task that starts beyond a full page leaves it on screen, and no state reorders the folded list", async () => {
  const { engine, tasks } = crew(4);
  const ui = await openOn(engine);
  await ui.press("c", "Job 5", ENTER);
  expect(panesOn(await ui.sees("Started t5, on another page", "page 1/2"))).toEqual(["t1", "t2", "t3", "t4"]);

  tasks[0].finish();
  tasks[2].move("paused", "The engine stopped.");
  await ui.sees(/✓ t1 +● t2 +‖ t3 +● t4 +. t5/);
  for (const next of ["t2", "t3", "t4"]) {
    await ui.press("\t");
    await ui.sees(`┏ ${next}`);
  }
});

test("a small pane gives the row of its branch to a result that needs it", async () => {
  const { engine, tasks } = crew(4);
  const ui = await openOn(engine);
  const text = "A long report. ".repeat(40);
  const { usage } = engine.state.tasks[tasks[0].id];
  tasks[0].append("model.replied", { text, content: text, calls: [], final: true, usage });
  for (const task of tasks.slice(0, 2)) task.finish();
  expect(await ui.sees("→ pitwall/t2")).not.toContain("pitwall/t1");
});

test("a waiting pane that a request covers shows the agent's words, and not a bare prompt", async () => {
  const { engine, tasks } = crew(4);
  tasks[3].reply("I will deploy.");
  tasks[3].ask("make deploy");
  const ui = await openOn(engine, { banner: "A banner ".repeat(12) });
  tasks[3].show({ screen: ["workspace $"] });
  tasks[0].show({ screen: ["ok 12 passed"] });
  expect(await ui.sees("ok 12 passed")).not.toContain("workspace $");
});

test("a pinned pane stays on every page, also once its task has ended", async () => {
  const { engine, tasks } = crew(6);
  const ui = await openOn(engine);
  await ui.press("l", "*");
  tasks[1].finish();
  await ui.press("]");
  expect(panesOn(await ui.sees("page 2/2", /t2 Job 2 ─+ pinned/))).toEqual(["t5", "t2", "t6"]);
  await ui.press("*", "l", "l", "*", "l", "*");
  await ui.sees("room for 3 pins");
  ui.cockpit.store.setState({ selected: tasks[1].id });
  await ui.press("*");
  await ui.sees("t2 is no longer pinned");
});

test("the filter follows each key, hides no approval, shows when zoomed, and Esc puts every pane back", async () => {
  const { engine, tasks } = crew(3);
  engine.addTask("Mend the feed", { project: "blog" });
  tasks[1].finish();
  const ui = await openOn(engine);
  const before = panesOn(await ui.sees(/t4 Mend the feed ─+ blog/, /t1 Job 1 ━+ shop/));
  await ui.press("/", "to land");
  await eventually(async () => expect(panesOn(await ui.sees("1 of 4"))).toEqual(["t2"]));
  await ui.press("x", ENTER);
  await ui.sees('No task matches "to landx"');
  await ui.press("\x15", "blog running", ENTER);
  tasks[2].ask("make deploy");
  expect(panesOn(await ui.sees("┏ t4", "t3 Job 3", "$ make deploy"))).toEqual(["t4", "t3"]);
  await ui.press(ENTER);
  await ui.sees("1 Conversation", "filter: blog running");
  await ui.press("q");
  await ui.sees("Esc clear filter");
  await ui.press(ESCAPE);
  await ui.loses("filter:");
  await eventually(async () => expect(panesOn(await ui.screen())).toEqual(before));
});

test("at 80x24 one row counts the tasks that it has no room for, and the list can be called up", async () => {
  const ui = await openOn(crew(30).engine);
  await ui.sees(/Tasks {2}● t1 .* \d+→ +page 1\/8 · \\ list/);
  await ui.press("k");
  await ui.sees(/Tasks ←\d+ .*● t30 +page 8\/8/, "┏ t30");
  await ui.press("\\", "k");
  await ui.sees(/Tasks ↑ \d+/, /t29 Job 29 +running/);
  await ui.press(ESCAPE);
  await ui.sees("┏ t29");
});

test("& resumes what can go on, and says what it left", async () => {
  const { engine, tasks } = crew(3);
  for (const task of tasks) task.move("paused", "The engine stopped.");
  engine.handlers["task.stopped"] = () => [
    { task: "t1", obstacle: null },
    { task: "t2", obstacle: "Its budget is used up." },
    { task: "t3", obstacle: null },
  ];
  engine.handlers["task.resume"] = ({ task }) =>
    task === "t1"
      ? Promise.reject(new Error("Its repository is gone."))
      : { task: { id: task }, notices: [] };
  const ui = await openOn(engine);
  await ui.sees("& resume all");
  await ui.type("&& ls", 50);
  await ui.pause(2000);
  expect(engine.sent("task.stopped")).toEqual([]);
  await ui.press("&");
  await ui.sees("Resumed t3.", "Left t1: Its repository is gone.", "Left t2: Its budget is used up.");
});

import { expect, test } from "vitest";
import { Failure } from "../../src/protocol/failure.ts";
import { taskView } from "../../src/protocol/views.ts";
import { TEXT_PAUSE_MS } from "../../src/ui/input/typing-guard.ts";
import { FakeEngine } from "./fake-engine.ts";
import { ENTER, eventually, openOn } from "./harness.tsx";

const SUBJECTS = ["fix: sum the cart's items", "feat: add a coupon field", "docs: describe coupons"];
const FILES = ["src/cart.js", "src/coupon.js", "test/cart.test.js"];
const CONFLICT =
  "The work conflicts with your branch in src/cart.js. Nothing was changed. To have the agent resolve it: pitwall land t1 --resolve";

/** Three done tasks, of which the last is selected. */
async function threeDone(options = {}, subjects = SUBJECTS) {
  const engine = new FakeEngine();
  const tasks = ["Fix the total", "Add coupons", "Document coupons"].map((title) => engine.addTask(title));
  for (const task of tasks) task.finish();
  const indexOf = (id) => tasks.findIndex((task) => task.id === id);
  const viewOf = (id) => taskView(engine.state, engine.state.tasks[id]);
  function land({ task }) {
    const { append } = tasks[indexOf(task)];
    append("land.started", { into: "main", commit: "2".repeat(40), from: "0".repeat(40) });
    append("land.finished", { error: null });
    return { task: viewOf(task), into: "main", notices: [] };
  }
  Object.assign(engine.handlers, {
    "land.preview": ({ tasks: ids }) => ({
      into: "main",
      tasks: ids.map((id) => ({
        task: viewOf(id),
        message: { subject: subjects[indexOf(id)], body: "The report." },
        files: FILES.slice(0, indexOf(id) + 1).map((path, n) => ({ path, added: 12 * n + 1, removed: n })),
      })),
    }),
    "task.land": land,
    "task.resolve": ({ task }) => ({ task: viewOf(task), notices: [] }),
  });
  const ui = await openOn(engine, options);
  const select = (n) => ui.cockpit.store.setState({ selected: tasks[n - 1].id });
  async function mark(...numbers) {
    for (const n of numbers) await (select(n), ui.press(" "));
  }
  select(3);
  const landed = () => engine.sent("task.land").map(({ task }) => `t${indexOf(task) + 1}`);
  return { engine, tasks, ui, land, select, mark, landed };
}

test("a task lands with two keys, and the landing is taken back with two more", async () => {
  const { engine, tasks, ui } = await threeDone();
  await ui.press("_");
  await ui.sees("There is no landing to take back.");
  await ui.pause(TEXT_PAUSE_MS);
  await ui.press("L");
  await ui.sees("Land t3 on main", "3 files +39 -3", /Message +docs: describe coupons/);
  await ui.press(ENTER);
  await ui.sees("Landed t3 on main. _ takes it back.");
  const seen = { into: "main", commit: engine.state.tasks[tasks[2].id].head };
  expect(engine.sent("task.land")).toEqual([{ task: tasks[2].id, squash: false, seen }]);

  await ui.press("_");
  await ui.sees("Take back the landing of t3 Document coupons?");
  await ui.press("y");
  await ui.sees("Took t3 back off main.");
  expect(engine.sent("land.undo")).toEqual([{ task: tasks[2].id }]);
});

test("an Enter that comes before the preview lands, and a refused preview closes the form", async () => {
  const { engine, ui, landed } = await threeDone();
  const preview = engine.handlers["land.preview"];
  engine.handlers["land.preview"] = () => Promise.reject(new Failure("t3 has newer work."));
  await ui.press("L");
  expect(await ui.sees("t3 has newer work.")).not.toContain("Land t3");

  let answer;
  engine.handlers["land.preview"] = (params) =>
    new Promise((resolve) => (answer = () => resolve(preview(params))));
  await ui.type(["L", ENTER], 100);
  await eventually(() => expect(ui.cockpit.store.getState().dialog.sending).toBe(true));
  answer();
  await ui.sees("Landed t3");
  expect(landed()).toEqual(["t3"]);
});

test("an edited message is sent with either way of merging, and outlives a landing that fails", async () => {
  const { engine, ui, land } = await threeDone();
  engine.handlers["task.land"] = () => Promise.reject(new Failure("The disk is full."));
  await ui.press("L", "\t", " and limits", ENTER);
  await ui.sees("The disk is full.");
  engine.handlers["task.land"] = land;
  await ui.press("L");
  await ui.sees(/Message +docs: describe coupons and limits/);
  await ui.press("\x1b[C", ENTER);
  await ui.sees("Landed t3");
  expect(engine.sent("task.land")).toMatchObject([
    { squash: false, message: "docs: describe coupons and limits" },
    { squash: true, message: "docs: describe coupons and limits\n\nThe report." },
  ]);
});

test("marked tasks land in order while the person goes on, and one key hands a conflict over", async () => {
  const { engine, tasks, ui, land, mark, landed } = await threeDone();
  const held = [];
  engine.handlers["task.land"] = (params) =>
    new Promise((resolve, reject) => held.push({ pass: () => resolve(land(params)), reject }));
  await mark(3, 2, 1, 3, 3);
  await ui.sees("L land 3 marked");
  await ui.press("L");
  await ui.sees("Land t2, t1, t3 on main, in this order");
  await ui.press(ENTER);
  await ui.sees("landing t2 (1 of 3)");
  await ui.press("L");
  await ui.sees("A landing is under way.");
  await ui.pause(TEXT_PAUSE_MS);
  held[0].pass();
  await ui.sees("landing t1 (2 of 3)");
  held[1].reject(new Failure(CONFLICT));
  await ui.sees("Landed t2 on main. Stopped at t1. Not tried: t3.", "r resolve t1");
  expect(landed()).toEqual(["t2", "t1"]);

  await ui.press("r");
  await ui.sees("t1 is merging your branch.");
  expect(engine.sent("task.resolve")).toEqual([{ task: tasks[0].id }]);
  tasks[0].move("queued");
  await ui.sees("L land 1 marked");
  tasks[0].move("running");
  tasks[0].finish();
  await ui.sees("L land 2 marked");
});

test("a task that changed nothing can be neither marked nor landed", async () => {
  const { engine, tasks, ui } = await threeDone();
  tasks[2].append("work.accepted", { commit: engine.state.tasks[tasks[2].id].base.commit, verified: true });
  await ui.sees("no changes");
  await ui.press(" ", "L");
  await ui.sees("t3 changed no files");
  expect([ui.cockpit.store.getState().landing.marked, engine.sent("land.preview")]).toEqual([[], []]);
});

test("a pull request's title starts from the subject, whose escape codes stay text", async () => {
  const { engine, ui } = await threeDone({}, ["", "", "Fix\x1b[8m it"]);
  await ui.press("P");
  await ui.sees(/Title +Fix\\x1b\[8m it/);
  await ui.press("\x15Mine", ENTER);
  await eventually(() => expect(engine.sent("pull.open")).toMatchObject([{ title: "Mine" }]));
});

test.for([
  [80, 24],
  [160, 45],
])("the dialogs and a stopped queue at %ix%i", async ([cols, rows]) => {
  const { engine, tasks, ui, mark } = await threeDone({ cols, rows });
  const against = (task, conflicts) => ({
    overlaps: [{ task, files: ["src/cart.js"], conflicts }],
    conflicts: conflicts ? [{ with: task, isBase: false, files: ["src/cart.js"] }] : [],
    diffstat: null,
  });
  const [first, second, third] = tasks.map(({ id }) => id);
  const comparisons = {
    [first]: against("t3", true),
    [second]: against("t1", false),
    [third]: against("t1", true),
  };
  ui.cockpit.store.setState({ comparisons });
  const shows = async (name, text) =>
    expect(`${await ui.sees(text)}\n`).toMatchFileSnapshot(`screens/land-${name}-${cols}x${rows}.txt`);

  await ui.press("L");
  await shows("one", "Land t3 on main");
  ui.cockpit.store.setState({ dialog: null });
  await mark(1, 2, 3);
  await ui.press("L");
  await shows("queue", "in this order");
  engine.handlers["task.land"] = () => Promise.reject(new Failure(CONFLICT));
  await ui.press(ENTER);
  await shows("stopped", "r resolve t1");
});

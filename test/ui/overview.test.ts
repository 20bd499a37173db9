import stringWidth from "string-width";
import { expect, test } from "vitest";
import { pack } from "../../src/protocol/snapshot.ts";
import { FakeEngine } from "./fake-engine.ts";
import { eventually, openOn } from "./harness.tsx";

function crew(count: number) {
  const engine = new FakeEngine();
  return { engine, tasks: Array.from({ length: count }, (_, index) => engine.addTask(`Job ${index + 1}`)) };
}

test.for([
  [80, 24, 4],
  [120, 40, 6],
  [200, 50, 8],
])("%ix%i shows %i live panes with the list and a request", async ([cols, rows, count]) => {
  const { engine, tasks } = crew(count);
  tasks[0].ask("make deploy");
  const ui = await openOn(engine, { cols, rows, banner: "A banner" });
  tasks.forEach((task, index) =>
    task.show({ text: `words-${index}`, screen: [`\x1b[32moutput-${index}`, ""] }),
  );
  const shown = await ui.sees(...tasks.map((_, index) => `output-${index}`), "words-0", "words-1");
  expect(shown).toMatch(/A banner[^]*◆ t1[^]*● t2[^]*\$ make deploy[^]*q quit$/);
  for (const row of shown.split("\n").slice(3, -1)) expect(stringWidth(row)).toBe(cols);
});

test("a new user is told what to press", async () => {
  const ui = await openOn(new FakeEngine());
  await ui.sees("No tasks yet", "Press c to start");
});

test("a window that is too small says so, and q still quits", async () => {
  const ui = await openOn(crew(1).engine, { cols: 60, rows: 5 });
  await ui.sees("needs a window of 40x12");
  await ui.press("q");
  expect(ui.host.quit).toHaveBeenCalled();
});

test("a pane says what its agent does, what is queued, its cost and that it has no sandbox", async () => {
  const engine = new FakeEngine();
  const task = engine.addTask("Fix the cart", { backend: "none" });
  task.reply("I will run the tests.");
  task.append("check.started", { command: "npm test" });
  task.append("task.instructed", { body: "x", content: "Hurry" });
  const ui = await openOn(engine);
  await ui.sees(
    "t1 Fix the cart",
    "running · checking: npm test",
    "1 message queued",
    /no sandbox .* \$0\.25/,
  );
  task.show({ progress: "Building the image" });
  await ui.sees("running · Building the image");
  task.append("shell.attached", { by: { name: "Ada", channel: "cli" } });
  await ui.sees("a person has the shell");
});

test("panes page with the selection, and only those on screen are watched", async () => {
  const { engine, tasks } = crew(6);
  const ui = await openOn(engine);
  const watched = () =>
    engine
      .sent("panes.watch")
      .at(-1)
      .panes.map(({ task }) => task);
  await ui.sees("page 1/2");
  expect(watched()).toEqual(tasks.slice(0, 4).map(({ id }) => id));
  await ui.press("j", "\x1b[B", "\t", "j");
  await ui.sees("page 2/2", "┏ t5 Job 5");
  expect(watched()).toEqual(tasks.slice(4).map(({ id }) => id));
});

test("the current project comes first", async () => {
  const engine = new FakeEngine();
  engine.addTask("Elsewhere", { project: "blog" });
  engine.addTask("Here");
  await (
    await openOn(engine, { cols: 120, rows: 40 })
  ).sees(/shop\/[^]*● t2 Here[^]*blog\/[^]*● t1 Elsewhere/);
});

test("the next day, the first paused task is selected, shows where it stood and resumes with one key", async () => {
  const { engine, tasks } = crew(3);
  tasks[0].finish();
  tasks[1].move("waiting", "Interrupted.");
  tasks[2].reply("Half of the files are done.");
  tasks[2].move("paused", "The engine stopped.");
  engine.now += 24 * 3600_000;
  const ui = await openOn(engine);
  const shown = await ui.sees(
    "┏ t3",
    "The engine stopped.",
    "yesterday 14:02",
    "Half of the files",
    "r resume",
  );
  expect(shown).not.toContain("╭ t1");
  await ui.press("r");
  expect(engine.sent("task.resume")).toEqual([{ task: tasks[2].id }]);
  await ui.press("j");
  await ui.sees("done · verified", "→ pitwall/t1");
});

test("hostile and wide text stays text, inside straight borders", async () => {
  const hostile = "\x1b]52;c;eA==\x07\x1b[2J\t日本語 e\u0301 👩‍👩‍👧 👍🏽 ❤️ ".repeat(4);
  const engine = new FakeEngine();
  const task = engine.addTask(`日本語のとても長い題名です ${hostile}`);
  engine.addTask("Neighbour");
  const ui = await openOn(engine, { cols: 120, rows: 40 });
  task.show({ text: hostile, screen: [`\x1b[31m${hostile}`, "字".repeat(200)] });
  const shown = await ui.sees(String.raw`\x1b]52;c;eA==\x07`, "字字字", "Neighbour");
  for (const row of shown.split("\n").slice(1, -1)) expect(stringWidth(row)).toBe(120);
  const painted = ui.patches().flatMap(({ rows }) => rows);
  expect(painted.join("").replace(/\x1b\[[\d;]*m/g, "")).not.toMatch(/[\x00-\x1f]/);
});

test("neither streaming nor an agent's events make Ink draw", async () => {
  const { engine, tasks } = crew(1);
  const ui = await openOn(engine);
  await ui.sees("Job 1");
  const drawn = ui.inkFrames.length;
  for (const text of ["one", "one two", "one two three"]) {
    tasks[0].reply(`Said ${text}`);
    tasks[0].show({ text, screen: [text] });
    await ui.sees(text, `Said ${text}`);
  }
  expect(ui.inkFrames).toHaveLength(drawn);
});

test("events that arrive with the answer to subscribe are folded in once", async () => {
  const { engine, tasks } = crew(1);
  engine.handlers.subscribe = () => {
    tasks[0].reply("Before the snapshot");
    const state = pack(engine.state);
    tasks[0].reply("After it");
    return state;
  };
  const ui = await openOn(engine);
  expect(ui.cockpit.store.getState().engine).toEqual(engine.state);
});

test("it says when the engine is away, and picks up where the new one stands", async () => {
  const { engine, tasks } = crew(2);
  const ui = await openOn(engine);
  const { promise: restarted, resolve } = withResolver();
  engine.handlers.subscribe = () => restarted.then(() => pack(engine.state));
  engine.stop();
  tasks[1].move("paused", "Cut off.");
  await ui.sees("Reconnecting");
  engine.requests = [];
  resolve();
  await ui.sees("┏ t2", "Cut off.");
  await eventually(() => expect(engine.sent("panes.watch")).toHaveLength(1));
  tasks[0].reply("Back again");
  await ui.sees("Back again");
});

test("the reason why it could not reconnect goes once it has", async () => {
  const { engine } = crew(1);
  const ui = await openOn(engine);
  engine.handlers.subscribe = () => Promise.reject(new Error("The journal is locked."));
  engine.stop();
  await ui.sees("The journal is locked.");
  engine.handlers.subscribe = () => pack(engine.state);
  await ui.loses("The journal is locked.");
});

test("when the selected subtask is merged and leaves the screen, its plan is selected", async () => {
  const { engine, tasks } = crew(1);
  const subtask = engine.addTask("A part", { parent: tasks[0].id });
  const ui = await openOn(engine);
  await ui.press("j");
  await ui.sees("┏ t2 A part");
  subtask.finish();
  await ui.sees("┏ t1 Job 1");
});

function withResolver() {
  let resolve = () => {};
  return { promise: new Promise<void>((done) => (resolve = done)), resolve };
}

test("after a night away it says what has happened, and a request can still be answered at once", async () => {
  const { engine, tasks } = crew(3);
  const lastVisit = engine.now + 3600_000;
  engine.now += 10 * 3600_000;
  tasks[0].reply("All mended.");
  tasks[0].finish();
  tasks[1].move("failed", "The check failed 3 times.");
  engine.now += 8 * 3600_000;
  const ui = await openOn(engine, { lastVisit });
  await ui.sees(
    "Since yesterday 15:02: 1 done, 1 failed; $0.25 spent",
    /t2 Job 2: failed, The check[^]*t1 Job 1: done, verified/,
  );
  await ui.press("s");
  expect(await ui.sees("All mended.")).not.toContain("Job 3");
  await ui.press("]", "\r");
  await ui.sees("1 Conversation", "┏ t2 Job 2");

  tasks[2].ask("make deploy");
  await (await openOn(engine, { lastVisit })).sees("While you were away", "y allow once");
});

test("a short absence gets no greeting", async () => {
  const { engine, tasks } = crew(1);
  const lastVisit = engine.now;
  engine.now += 60_000;
  tasks[0].finish();
  expect(await (await openOn(engine, { lastVisit })).sees("done")).not.toContain("While you were away");
});

test("the desktop is told only when the person is elsewhere", async () => {
  const { engine, tasks } = crew(2);
  const ui = await openOn(engine);
  await ui.press("j");
  tasks[0].ask("make deploy");
  await ui.sees("inbox 1");
  expect(ui.host.notify).not.toHaveBeenCalled();
  engine.now += 60_000;
  tasks[1].move("failed", "No luck.");
  await eventually(() => expect(ui.host.notify.mock.calls).toEqual([["pitwall: t2 failed", "Job 2"]]));
});

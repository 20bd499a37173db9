import { expect, test } from "vitest";
import { Failure } from "../../src/protocol/failure.ts";
import { TEXT_PAUSE_MS } from "../../src/ui/input/typing-guard.ts";
import { FakeEngine } from "./fake-engine.ts";
import { ENTER, ESCAPE, eventually, openOn, pasted } from "./harness.tsx";

async function running(size = {}) {
  const engine = new FakeEngine();
  const task = engine.addTask("Fix the cart");
  return { engine, task, ui: await openOn(engine, size) };
}

const refusing = (message: string) => () => Promise.reject(new Failure(message));

test.for([
  ["i", "task.interrupt"],
  ["p", "task.pause"],
])("%j sends %s", async ([key, command]) => {
  const { engine, task, ui } = await running();
  await ui.press(key);
  await eventually(() => expect(engine.sent(command)).toEqual([{ task: task.id }]));
});

test("a key that does not apply says why", async () => {
  const { engine, ui } = await running();
  await ui.press("r");
  await ui.sees("t1 is running.");
  expect(engine.sent("task.resume")).toEqual([]);
});

test("cancelling waits for a yes of its own", async () => {
  const { engine, ui } = await running();
  await ui.press("x", "n", "xy");
  await ui.sees("That looks like text");
  await ui.pause(TEXT_PAUSE_MS);
  await ui.press("x");
  await ui.sees("Cancel t1 Fix the cart?");
  expect(engine.sent("task.cancel")).toEqual([]);
  await ui.press("y");
  expect(engine.sent("task.cancel")).toHaveLength(1);
});

test("Enter does not confirm, since it opens some of the questions", async () => {
  const { engine, ui } = await running();
  engine.handlers["task.checkpoints"] = () =>
    [0, 1].map((number) => ({ number, commit: "1".repeat(40), after: `step ${number}`, at: engine.now }));
  await ui.press("u");
  await ui.sees("step 0");
  await ui.press("j", ENTER, ENTER);
  await ui.sees("Rewind t1 to checkpoint 0?");
  expect(engine.sent("task.rewind")).toEqual([]);
});

test("what is no port is refused in words", async () => {
  const { engine, ui } = await running();
  await ui.press("f", "web", ENTER);
  await ui.sees('"web" is not a port');
  expect(engine.sent("task.forward")).toEqual([]);
});

test("a message may arrive in one read with its key and its Enter", async () => {
  const { engine, task, ui } = await running();
  await ui.press("mquit early\r");
  await eventually(() => expect(engine.sent("task.say")).toEqual([{ task: task.id, text: "quit early" }]));
  expect(ui.host.quit).not.toHaveBeenCalled();
});

test("a paste of several lines is sent whole, and only by Enter", async () => {
  const { engine, ui } = await running();
  await ui.press("m", "\x1b[200~one\r", "two\r\x1b[20", "1~", "three\r", "four");
  await ui.sees(/one.*\n.*two.*\n.*three.*\n.*four/);
  expect(engine.sent("task.say")).toEqual([]);
  await ui.press(ENTER);
  expect(engine.sent("task.say")[0].text).toBe("one\ntwo\nthree\nfour");
});

test("the cursor stays in sight in a long draft", async () => {
  const { ui } = await running();
  await ui.press("m", pasted(Array.from({ length: 500 }, (_, index) => `line ${index}`).join("\n")));
  await ui.sees("line 499", "Enter send");
});

test("a failed send shows why and keeps the draft, which goes once it is sent", async () => {
  const { engine, ui } = await running();
  engine.handlers["task.say"] = refusing("There is no API key.");
  await ui.press("m", "try again", ENTER);
  await ui.sees("There is no API key.", "try again");
  await ui.press(ESCAPE);
  await ui.loses("try again");
  delete engine.handlers["task.say"];
  await ui.press("m", ENTER);
  expect(engine.sent("task.say").map(({ text }) => text)).toEqual(["try again", "try again"]);
  await ui.press("m");
  await ui.sees("A message; @ names a file");
});

test("an error too long for its box can be read to the end", async () => {
  const { engine, ui } = await running();
  engine.handlers["task.pause"] = refusing(`${"conflict\n".repeat(60)}the way out`);
  await ui.press("p");
  await ui.sees("conflict", "Ctrl-R the whole message");
  await ui.press("\x12", "G");
  await ui.sees("the way out");
});

test("the key for a whole message goes when another message comes", async () => {
  const { engine, ui } = await running();
  engine.handlers["task.pause"] = refusing("conflict\n".repeat(60));
  engine.handlers["task.interrupt"] = refusing("Not now.");
  await ui.press("p", "i");
  expect(await ui.sees("Not now.")).not.toContain("Ctrl-R");
});

test("Esc dismisses a message without interrupting the agent", async () => {
  const { engine, ui } = await running();
  engine.handlers["task.pause"] = refusing("Not now.");
  await ui.press("p");
  await ui.sees("Not now.");
  await ui.press(ESCAPE);
  await ui.loses("Not now.");
  expect(engine.sent("task.interrupt")).toEqual([]);
});

test("a new task leaves to the config what the person left alone, and is selected", async () => {
  const { engine, ui } = await running();
  await ui.press("c");
  expect(await ui.sees("New task in shop", "npm test", "● normal")).not.toContain("include my changes");
  await ui.press("Add a coupon", ENTER);
  expect(engine.sent("task.start")).toEqual([
    { goal: "Add a coupon", mode: "pairing", includeUncommitted: false },
  ]);
  await ui.sees("┏ t2 Add a coupon");
});

test("a new task can drop the check, change the mode, model and budget, be planned and include uncommitted changes", async () => {
  const { engine, ui } = await running();
  engine.project = { ...engine.project, uncommitted: 2 };
  await ui.press("c");
  await ui.sees("include my changes");
  await ui.press(
    "Go",
    "\t",
    "\x15",
    "\t",
    "\x1b[D",
    "\x1b[D",
    "\t",
    " ",
    "\t",
    "$2.5",
    "\t",
    " ",
    " ",
    "\t",
    " ",
    ENTER,
  );
  expect(engine.sent("task.start")).toEqual([
    {
      goal: "Go",
      check: null,
      approvals: "strict",
      model: "small",
      budget: { usd: 2.5 },
      plan: true,
      includeUncommitted: true,
    },
  ]);
});

test("outside a repository only starting a task is refused", async () => {
  const engine = new FakeEngine();
  engine.addTask("Fix the cart");
  engine.handlers["project.show"] = refusing("This is not a git repository.");
  const ui = await openOn(engine);
  await ui.press("cpause it");
  await ui.sees("This is not a git repository.", "t1 Fix the cart");
  expect(engine.sent("task.pause")).toEqual([]);
  await ui.press("p");
  expect(engine.sent("task.pause")).toHaveLength(1);
});

test("Esc interrupts only an agent that has a message queued, which shows as queued", async () => {
  const { engine, task, ui } = await running();
  await ui.press(ENTER, ESCAPE);
  await ui.sees("Tasks");
  await ui.press(ESCAPE, "\x1b[Z", ENTER);
  task.append("task.instructed", { body: "blob", content: "Use pnpm" });
  await ui.sees("› queued  Use pnpm", "1 message queued; Esc interrupts");
  expect(engine.sent("task.interrupt")).toEqual([]);
  await ui.press(ESCAPE);
  await eventually(() => expect(engine.sent("task.interrupt")).toHaveLength(1));
  task.append("model.requested", { blocks: ["blob"] });
  expect(await ui.sees("› Use pnpm")).not.toContain("queued");
});

test("the history comes back a step at a time, and gives back what was being typed", async () => {
  const { ui } = await running();
  await ui.press("m", "first", ENTER, "m", "second", ENTER, "m", "half", "\x1b[A");
  await ui.sees(/Say +second/);
  await ui.press("\x1b[A", "\x1b[A");
  await ui.sees(/Say +first/);
  await ui.press("\x1b[B", "\x1b[B");
  await ui.sees(/Say +half/);
});

test("@ completes a file, but not an address, and a whole name does not hold up Enter", async () => {
  const { engine, ui } = await running();
  await ui.press("m", "see @cart", "\t", "and @notes", ENTER, "for me@src or @README.md", ENTER);
  expect(engine.sent("task.say")[0].text).toBe(
    'see @src/cart.js and @"src/my notes.txt" for me@src or @README.md',
  );
});

test("in the palette an exact id or name wins, also for a task that is not listed", async () => {
  const engine = new FakeEngine();
  const titles = ["Tidy the long list of things", "Pause", "Routing of t1", "Routing"];
  const tasks = Array.from({ length: 12 }, (_, at) => engine.addTask(titles[at] ?? "Tidy"));
  const ui = await openOn(engine);
  async function opens(query: string) {
    await ui.press(":", query, ENTER);
    return engine.state.tasks[ui.cockpit.store.getState().selected].alias;
  }
  for (const [query, alias] of Object.entries({
    t12: "t12",
    t1: "t1",
    routing: "t4",
    "T1 tidy": "t1",
    pause: "t2",
  }))
    expect(await opens(query), query).toBe(alias);
  tasks[0].finish();
  tasks[0].append("task.archived", { archived: true });
  expect(engine.state.tasks[tasks[0].id].archived).toBe(true);
  expect(await opens("t1")).toBe("t1");
});

test("@ puts a file's exact name first", async () => {
  const { engine, ui } = await running();
  engine.handlers["project.files"] = () => ["a.json", "a.jsx", "src/deep/in/the/tree/a.js"];
  await ui.press("m", "@a.js");
  await ui.sees("› src/deep/in/the/tree/a.js");
});

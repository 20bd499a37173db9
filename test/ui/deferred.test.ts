import { expect, test } from "vitest";
import { READING_TIME_MS } from "../../src/ui/state/keymap.ts";
import { FakeEngine } from "./fake-engine.ts";
import { ENTER, ESCAPE, eventually, openOn } from "./harness.tsx";

const CTRL_R = "\x12";
const ESTIMATE = {
  sessions: Array.from({ length: 40 }, (_, index) => ({
    session: `s${index}`,
    task: "t1",
    title: "Fix the cart",
  })),
  model: "big",
  maxUsd: 7,
  inputTokens: 10,
};

/** A cockpit whose engine answers `command` only when the test says so. */
async function slow(command: string) {
  const engine = new FakeEngine();
  const task = engine.addTask("Fix the cart");
  const usual = engine.handlers[command];
  const pending = { answer: undefined, fail: undefined };
  engine.handlers[command] = (params) =>
    new Promise((resolve, reject) => {
      pending.answer = (result = usual(params)) => resolve(result);
      pending.fail = reject;
    });
  return { engine, task, pending, ui: await openOn(engine) };
}

test("a page that the person did not wait for is deferred, and opens with a key", async () => {
  const { pending, ui } = await slow("search");
  await ui.press("F", "total", ENTER, ESCAPE);
  await ui.loses("Search the code");
  await ui.press("m", "half");
  pending.answer({ items: [], notices: [] });
  expect(await ui.sees("Ctrl-R what you asked for", /Say +half/)).not.toContain("Code for");
  await ui.press(CTRL_R);
  expect(await ui.sees("Code for: total")).not.toContain("Ctrl-R");
  await ui.press("q", "m");
  await ui.sees(/Say +half/);
});

test("a late question shows its cost, and takes no y from a draft, nor one that was on its way", async () => {
  const { engine, pending, ui } = await slow("review.estimate");
  engine.handlers["review.list"] = () => [];
  await ui.press(":Have sessions rated", ENTER, "m", "tr");
  pending.answer(ESTIMATE);
  await ui.sees("Ctrl-R");
  await ui.press("y");
  await ui.sees(/Say +try/);
  await ui.press(CTRL_R, "y");
  await ui.sees("Have a model rate", "at most about $7.00", "press again");
  expect(engine.sent("review.rate")).toEqual([]);
  engine.now += READING_TIME_MS;
  await ui.press("y");
  await eventually(() => expect(engine.sent("review.rate")).toHaveLength(40));
});

test("the offer to take over Claude Code's rules takes no y that was on its way", async () => {
  const { engine, pending, ui } = await slow("claude-code.import");
  const found = [{ from: "settings.json", what: "allow git push *", into: "your config", needsTrust: false }];
  await ui.press(":Take over from Claude Code", ENTER);
  pending.answer({ applied: false, found, present: 0, skipped: [] });
  await ui.sees("Take over 1 item");
  await ui.press("y");
  await ui.sees("press again");
  expect(engine.sent("claude-code.import")).toEqual([{}]);
  engine.now += READING_TIME_MS;
  await ui.press("y");
  await eventually(() => expect(engine.sent("claude-code.import")).toEqual([{}, { apply: true }]));
});

test("a long error leaves the draft open, so that the next letters are not commands", async () => {
  const { pending, ui } = await slow("task.pause");
  await ui.press("p", "m", "do not ");
  pending.fail(new Error("conflict\n".repeat(60)));
  await ui.sees("conflict");
  await ui.press(..."quit");
  await ui.sees(/Say +do not quit/);
});

test("a slow send does not take away what was written since", async () => {
  const { pending, ui } = await slow("task.say");
  await ui.press("m", "first", ENTER, ESCAPE);
  await ui.loses("Message to");
  await ui.press("m", "\x15second");
  pending.answer({ notices: [] });
  await ui.sees("Sent to t1.", /Say +second/);
});

test("a task that is slow to start does not take the screen from the one being read", async () => {
  const { task, pending, ui } = await slow("task.start");
  await ui.press("c", "Add a coupon", ENTER, ESCAPE);
  await ui.loses("New task");
  await ui.press(ENTER);
  pending.answer();
  await ui.sees("Started t2.");
  await eventually(() => expect(Object.keys(ui.cockpit.store.getState().engine.tasks)).toHaveLength(2));
  expect(ui.cockpit.store.getState().selected).toBe(task.id);
});

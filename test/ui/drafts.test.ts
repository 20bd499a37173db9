import { expect, test } from "vitest";
import { openTaskFormWithGoal } from "../../src/ui/actions/new-task.ts";
import { FakeEngine } from "./fake-engine.ts";
import { ENTER, ESCAPE, openOn, pasted } from "./harness.tsx";

const [UP, DOWN] = ["\x1b[A", "\x1b[B"];

async function opened() {
  const engine = new FakeEngine();
  engine.addTask("Fix the cart");
  return { engine, ui: await openOn(engine) };
}

test("what the history took the place of is still there after the draft was closed", async () => {
  const { ui } = await opened();
  await ui.press("m", "first", ENTER, "m", "half", UP, ESCAPE);
  await ui.loses("Message to");
  await ui.press("m", DOWN);
  await ui.sees(/Say +half/);
});

test("an arrow too many loses neither a changed entry of the history nor the draft before it", async () => {
  const { ui } = await opened();
  await ui.press("m", "first", ENTER, "m", "half", UP, " and more", DOWN);
  await ui.sees(/Say +first and more/);
  await ui.press(UP);
  await ui.sees(/Say +half/);
  await ui.press(DOWN);
  await ui.sees(/Say +first and more/);
});

test("a goal that is filled in leaves the one that was begun in the history", async () => {
  const { ui } = await opened();
  await ui.press("c", "My own goal");
  openTaskFormWithGoal(ui.cockpit, "Fix the error");
  await ui.sees(/Goal +Fix the error/);
  await ui.press(UP);
  await ui.sees(/Goal +My own goal/);
});

test("a very long line shows the text at its cursor, at either end, and is sent whole", async () => {
  const { engine, ui } = await opened();
  const text = `start ${"日本語 ".repeat(50_000)}end`;
  await ui.press("m", pasted(text), "!");
  await ui.sees("end!");
  await ui.press("\x01", "?");
  await ui.sees("?start");
  await ui.press(ENTER);
  expect(engine.sent("task.say")[0].text).toBe(`?${text}!`);
});

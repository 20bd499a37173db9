import { describe, expect, test } from "vitest";
import { showLines } from "../../src/ui/actions/feedback.ts";
import { activeSheet } from "../../src/ui/render/scene.ts";
import { snapshotOf } from "../../src/ui/state/store.ts";
import { FakeEngine } from "./fake-engine.ts";
import { ENTER, ESCAPE, openOn } from "./harness.tsx";

async function opened(size = {}) {
  const engine = new FakeEngine();
  const task = engine.addTask("Fix the cart");
  const ui = await openOn(engine, size);
  /** Presses `?`, and returns the page's two parts. */
  async function help() {
    await ui.press("?");
    await ui.sees("Keys that work here");
    const { blocks } = activeSheet(snapshotOf(ui.cockpit));
    const [here, others] = blocks
      .map(({ text }) => text)
      .join("\n")
      .split("Keys for other screens");
    return { here, others };
  }
  return { ui, task, help };
}

test("? starts with the keys that work on this screen and in this state, and the rest follow", async () => {
  const { ui, task, help } = await opened();
  const overview = await help();
  expect(overview.here).toContain("Zoom in on the task");
  for (const line of ["Allow once", "A row down", "Land it"]) {
    expect(overview.here).not.toContain(line);
    expect(overview.others).toContain(line);
  }
  await ui.press("?", ENTER);
  expect((await help()).here).toContain("A row down");
  await ui.press(ESCAPE);
  task.ask("git push");
  await ui.sees("allow once");
  expect((await help()).here).toMatch(/^Keys that work here\nInbox.*\ny +Allow once/);
});

test("on a page it lists the page's keys, and closing it returns there", async () => {
  const { ui, help } = await opened();
  showLines(ui.cockpit, "A report", ["Its only line"]);
  const { here } = await help();
  expect(here).toContain("Close a page");
  expect(here).not.toContain("Send a message");
  await ui.press("?");
  await ui.sees("Its only line");
});

describe.for([
  [80, 24],
  [160, 45],
])("at %ix%i", ([cols, rows]) => {
  test("the help of the overview", async () => {
    const { ui, help } = await opened({ cols, rows });
    await help();
    await ui.sees("Start a task", "Send a message");
    await expect(`${await ui.screen()}\n`).toMatchFileSnapshot(`screens/help-${cols}x${rows}.txt`);
  });
});

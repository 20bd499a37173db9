import path from "node:path";
import { expect, test } from "vitest";
import { persistHistory } from "../../src/ui/state/history.ts";
import { scratchFolder } from "../support/world.ts";
import { FakeEngine } from "./fake-engine.ts";
import { ENTER, openOn } from "./harness.tsx";

const [LEFT, RIGHT, CTRL_T] = ["\x1b[D", "\x1b[C", "\x14"];

/** Starts a task in a cockpit of its own, and gives what was asked for. */
async function start(file: string, keys: string[], project = {}) {
  const engine = new FakeEngine();
  Object.assign(engine.project, project);
  engine.addTask("Earlier");
  const ui = await openOn(engine);
  const stop = persistHistory(ui.cockpit, file);
  await ui.press("c", "Go", ...keys, ENTER);
  await ui.sees("Started t2");
  stop();
  const { goal, includeUncommitted, ...chosen } = engine.sent("task.start")[0];
  expect([goal, includeUncommitted]).toEqual(["Go", false]);
  return chosen;
}

test("the form remembers a project's choices, but not its check, and hands-off is always one key more", async () => {
  const file = path.join(scratchFolder(), "cockpit.json");
  const kept = { approvals: "accept-edits", model: "small", budget: { usd: 2 } };
  const keys = ["\t", " -u", "\t", LEFT, "\t", RIGHT, "\t", "2", CTRL_T];
  expect(await start(file, keys)).toEqual({ ...kept, check: "npm test -u" });
  expect(await start(file, [], { root: "/repos/other" })).toEqual({ mode: "pairing" });
  expect(await start(file, [])).toEqual({ ...kept, mode: "pairing" });
  expect(await start(file, [CTRL_T])).toEqual(kept);
  // The config has since become stricter, and names another model.
  const changed = { approvals: "strict", model: "new", budgets: { task: { usd: 1 }, day: {} } };
  expect(await start(file, [CTRL_T], changed)).toEqual({});
});

test("neither auto nor a raised budget is carried over", async () => {
  const file = path.join(scratchFolder(), "cockpit.json");
  expect(await start(file, ["\t\t", RIGHT, "\t\t", "9000"])).toMatchObject({ approvals: "auto" });
  expect(await start(file, [])).toEqual({ mode: "pairing" });
});

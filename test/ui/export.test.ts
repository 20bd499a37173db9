import { readFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { scratchFolder } from "../support/world.ts";
import { FakeEngine } from "./fake-engine.ts";
import { ENTER, openOn, pasted } from "./harness.tsx";

const [TAB, LEFT] = ["\t", "\x1b[D"];

test("the export form also writes a trajectory, on the cockpit's own machine", async () => {
  const engine = new FakeEngine();
  engine.addTask("Fix the cart's total");
  const trajectory = { steps: [{ step_id: 1 }] };
  // A server's engine cannot choose where a file goes.
  engine.handlers["task.trajectory"] = () => ({
    trajectory,
    images: { "../../a.png": btoa("pixels") },
    notices: [],
  });
  const folder = scratchFolder();
  const ui = await openOn(engine);
  await ui.press(":", pasted("Export the task"), ENTER);
  await ui.sees("Export t1");
  await ui.press(pasted(path.join(folder, "cart.json")), TAB, LEFT);
  await ui.sees("for viewers and fine-tuning");
  await ui.press(ENTER);
  await ui.sees("The trajectory is in");
  expect(engine.sent("task.trajectory")).toMatchObject([{ imageFolder: "cart-images" }]);
  expect(JSON.parse(readFileSync(path.join(folder, "cart.json"), "utf8"))).toEqual(trajectory);
  expect(readFileSync(path.join(folder, "cart-images", "a.png"), "utf8")).toBe("pixels");
});

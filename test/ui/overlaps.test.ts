import { expect, onTestFinished, test, vi } from "vitest";
import { subscribeToEngine } from "../../src/ui/connection/engine.ts";
import { pollOverlaps } from "../../src/ui/connection/polling.ts";
import { createCockpit } from "../../src/ui/state/store.ts";
import { FakeEngine } from "./fake-engine.ts";

test("the cockpit asks for overlaps when work changes, and seldom otherwise", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const engine = new FakeEngine();
  const task = engine.addTask("Fix the cart");
  let files = 0;
  let overlapsStale: true | undefined = undefined;
  engine.handlers["task.overlaps"] = () => ({
    [task.id]: { overlaps: [], diffstat: { files }, overlapsStale },
  });
  const cockpit = createCockpit(
    engine.connect(),
    { now: () => engine.now },
    { size: { cols: 80, rows: 24 }, banner: null },
  );
  await subscribeToEngine(cockpit);
  onTestFinished(pollOverlaps(cockpit));
  const after = async (ms) => {
    await vi.advanceTimersByTimeAsync(ms);
    return [
      engine.sent("task.overlaps").length,
      cockpit.store.getState().comparisons[task.id].diffstat.files,
    ];
  };

  task.reply("Words change no file.");
  expect(await after(5000)).toEqual([1, 0]);
  for (const digit of "234")
    task.append("workspace.checkpointed", { commit: digit.repeat(40), complete: true });
  files = 3;
  expect(await after(2000)).toEqual([2, 3]);
  expect(await after(16_000)).toEqual([3, 3]);

  // An incomplete answer is asked for again at once, but only while that brings something new.
  overlapsStale = true;
  expect(await after(16_000)).toEqual([5, 3]);
});

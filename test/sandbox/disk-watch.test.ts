import { expect, onTestFinished, test, vi } from "vitest";
import { DiskWatch, FREE_SPACE_FLOOR } from "../../src/sandbox/quotas.ts";
import { MIB } from "./loads.ts";

function diskOf(capacity: number, quota: number) {
  let used = 0;
  const meter = {
    freeSpace: vi.fn(async () => ({ workspace: capacity - used, least: capacity - used })),
    workspaceSize: vi.fn(async () => used),
  };
  const onFull = vi.fn();
  const watch = new DiskWatch(meter, quota, onFull);
  /** At which of these sizes, in MiB, it fires. */
  async function alarmsAmong(...sizes: number[]) {
    const alarms: number[] = [];
    for (const size of sizes) {
      used = size * MIB;
      onFull.mockClear();
      await watch.check();
      if (onFull.mock.calls.length > 0) alarms.push(size);
    }
    return alarms;
  }
  return { meter, watch, alarmsAmong };
}

test("the quota fires once, and again only if the workspace keeps growing or fills anew", async () => {
  const { alarmsAmong } = diskOf(100_000 * MIB, 1000 * MIB);
  expect(await alarmsAmong(900, 1010, 1020, 1010, 1200, 1100, 500, 1005)).toEqual([1010, 1200, 1005]);
});

test("the floor fires in the same way, far below the quota", async () => {
  const { alarmsAmong } = diskOf(1000 * MIB + FREE_SPACE_FLOOR, 100_000 * MIB);
  expect(await alarmsAmong(900, 1010, 1020, 1200, 500, 1005)).toEqual([1010, 1200, 1005]);
});

test("a disk that is under the floor from the start fires only when it gets worse", async () => {
  const { alarmsAmong } = diskOf(1000 * MIB + FREE_SPACE_FLOOR, 100_000 * MIB);
  expect(await alarmsAmong(1100, 1110, 1200)).toEqual([1200]);
});

test("an idle workspace is walked once, and its disk is seldom asked", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const { meter, watch } = diskOf(100_000 * MIB, 20_000 * MIB);
  watch.start();
  await vi.advanceTimersByTimeAsync(600_000);
  expect(meter.workspaceSize).toHaveBeenCalledTimes(1);
  expect(meter.freeSpace).toHaveBeenCalledTimes(20);
});

import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { Pool } from "../../src/sandbox/pool.ts";

const never = new AbortController().signal;

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

test("slots go to those who queue in order, passing over one who left", async () => {
  const pool = new Pool();
  const first = await pool.acquire(1, never);
  const leaver = new AbortController();
  const left = pool.acquire(1, leaver.signal);
  const granted = [];
  for (const name of ["second", "third"]) void pool.acquire(1, never).then(() => granted.push(name));
  leaver.abort(new Error("left"));
  await expect(left).rejects.toThrow("left");
  first.release();
  await vi.runAllTimersAsync();
  expect(granted).toEqual(["second"]);
});

test("a parked slot is evicted only after its grace, and only for someone who queues", async () => {
  const pool = new Pool();
  const slots = [await pool.acquire(2, never), await pool.acquire(2, never)];
  const evicted = [];
  slots.forEach((slot, i) => slot.park(1000, () => evicted.push(i)));
  void pool.acquire(2, never);
  await vi.advanceTimersByTimeAsync(999);
  expect(evicted).toEqual([]);
  await vi.advanceTimersByTimeAsync(1);
  expect(evicted).toEqual([0]);
});

test("the group that holds the fewest slots goes first", async () => {
  const pool = new Pool();
  const [first] = [await pool.acquire(2, never, "plan"), await pool.acquire(2, never, "plan")];
  const granted = [];
  for (const group of ["plan", "plan", "small"])
    void pool.acquire(2, never, group).then(() => granted.push(group));
  first.release();
  await vi.runAllTimersAsync();
  expect(granted).toEqual(["small"]);
});

describe("by memory", () => {
  const GIB = 2 ** 30;

  function machineWith(gibibytes: number) {
    const pool = new Pool();
    const machine = { pool, free: gibibytes, slots: [], reasons: [] };
    const measure = vi.fn(async () => machine.free * GIB);
    const need = { machine: "vm", quotaBytes: 4 * GIB, measure };
    async function queue(tasks: number) {
      for (let i = 0; i < tasks; i++)
        void pool
          .acquire(4, new AbortController().signal, "", need, (reason) => machine.reasons.push(reason))
          .then((slot) => machine.slots.push(slot));
      await vi.advanceTimersByTimeAsync(0);
    }
    return Object.assign(machine, { need, queue });
  }

  test("four agents with 4 GiB quotas start at once where 7 GiB are free", async () => {
    const machine = machineWith(7);
    await machine.queue(4);
    expect(machine.slots).toHaveLength(4);
    expect(machine.reasons).toEqual([]);
  });

  test("one always runs, unmeasured, and the next is told once why it waits until there is room", async () => {
    const machine = machineWith(0.2);
    await machine.queue(1);
    expect(machine.need.measure).not.toHaveBeenCalled();
    machine.slots[0].started();
    await machine.queue(1);
    await vi.advanceTimersByTimeAsync(60_000);
    expect(machine.slots).toHaveLength(1);
    expect(machine.reasons).toEqual([expect.stringContaining("has less than 1 GiB free")]);
    machine.free = 1.5;
    await vi.advanceTimersByTimeAsync(1000);
    expect(machine.slots).toHaveLength(2);
  });

  test("one reading admits only as many as it has room for, until their use shows", async () => {
    const machine = machineWith(2.5);
    await machine.queue(4);
    // Their image takes a while to build.
    await vi.advanceTimersByTimeAsync(120_000);
    expect(machine.slots).toHaveLength(2);
    expect(machine.reasons.at(-1)).toContain("kept for sandboxes that are starting");
    for (const slot of machine.slots) slot.started();
    machine.free = 1.5;
    await vi.advanceTimersByTimeAsync(31_000);
    expect(machine.slots).toHaveLength(3);
  });

  test("an idle sandbox gives way when memory is short, and only then", async () => {
    const machine = machineWith(7);
    const evict = vi.fn(() => machine.slots[0].release());
    await machine.queue(1);
    machine.slots[0].park(0, evict);
    await vi.advanceTimersByTimeAsync(1);
    await machine.queue(1);
    expect(evict).not.toHaveBeenCalled();
    machine.free = 0.5;
    await vi.advanceTimersByTimeAsync(1000);
    await machine.queue(1);
    expect(evict).toHaveBeenCalledOnce();
  });

  test("a machine that cannot be measured keeps nobody waiting, and a full one none of another's", async () => {
    const machine = machineWith(0);
    await machine.queue(2);
    const other = { ...machine.need, machine: "other", measure: () => Promise.reject(new Error("down")) };
    await Promise.all([1, 2].map(() => machine.pool.acquire(4, never, "", other)));
    expect(machine.slots).toHaveLength(1);
  });

  test("an extra sandbox leaves room for a task, and two are not promised the same memory", async () => {
    const { pool, need } = machineWith(2.5);
    expect(await Promise.all([pool.admitExtra(need), pool.admitExtra(need)])).toEqual([true, false]);
  });
});

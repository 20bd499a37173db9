import { afterEach, beforeEach, expect, test, vi } from "vitest";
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

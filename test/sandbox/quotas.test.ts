import { existsSync } from "node:fs";
import { describe, expect, test, vi } from "vitest";
import { findQuotaEnforcement } from "../../src/sandbox/backends/cgroups.ts";
import type { Limit } from "../../src/sandbox/backend.ts";
import { engineOn, eventually, isolating, variants } from "./harness.ts";
import { MIB, takeMemory, takeProcesses } from "./loads.ts";
import { specFor } from "./spec.ts";

// What a backend claims in `limits` must be what happens, whether it holds a limit or not.
describe.each(isolating.filter(({ dockerWorkspaces }) => dockerWorkspaces !== "volume"))(
  "quotas on $title",
  (variant) => {
    const ifHeld = (limit: Limit, { limits }) => (limits[limit].enforced ? [limit] : []);

    test("too much memory ends that process alone, and is reported once", async () => {
      const { backend, open } = await engineOn(variant);
      const [box, other] = await Promise.all([open({ memoryBytes: 64 * MIB }), open({ workspace: "other" })]);
      await box.run("kept=1");
      expect(await box.limitsHit()).toEqual([]);
      expect(await box.output(takeMemory(128))).not.toContain("got it");
      expect(await box.limitsHit()).toEqual(ifHeld("memory", backend));
      expect(await box.limitsHit()).toEqual([]);
      expect(await box.output("echo $kept")).toBe("1\n");
      expect(await other.output(takeMemory(128))).toBe("got it\n");
      expect(await other.limitsHit()).toEqual([]);
    });

    test("the agent's processes are the first to go when memory runs out", async () => {
      const box = await (await engineOn(variant)).open();
      const score = "cat /proc/self/oom_score_adj";
      expect(Number(await box.output(score))).toBeGreaterThan(Number((await box.control.run(score)).stdout));
    });

    test("too many processes are refused and reported, while other sandboxes go on", async () => {
      const { backend, open } = await engineOn(variant);
      const [box, other] = await Promise.all([open({ processes: 40 }), open({ workspace: "other" })]);
      expect(await box.output(takeProcesses(60))).toBe(backend.limits.processes.enforced ? "refused\n" : "");
      expect(await box.limitsHit()).toEqual(ifHeld("processes", backend));
      expect(await other.output(takeProcesses(60))).toBe("");
      await box.run("pkill -x sleep; while pgrep -x sleep; do :; done");
      await box.limitsHit();
      expect(await box.limitsHit()).toEqual([]);
      expect((await box.control.run("echo fine")).stdout.toString()).toBe("fine\n");
    });

    test("pitwall's own processes are all there before a first command can use up the rest", async () => {
      const box = await (await engineOn(variant)).open();
      expect(await Promise.race([box.tunnel, Promise.resolve("still starting")])).toHaveProperty("listen");
    });

    test("a busy process is held back by the CPU limit", async () => {
      const { backend, open } = await engineOn(variant);
      const box = await open({ cpus: 0.1 });
      const counted = "cat /sys/fs/cgroup/{,cpu/}cpu.stat 2>/dev/null";
      const spin = `for try in {1..20}; do perl -e '1 while times < 0.05'; ${counted} | grep '^nr_throttled [1-9]' && break; done`;
      expect((await box.output(spin)).includes("nr_throttled")).toBe(backend.limits.cpus.enforced);
    });

    test("no file grows past the disk quota, and no folder in memory is unbounded", async () => {
      const box = await (await engineOn(variant)).open({ diskBytes: 4 * MIB });
      expect((await box.run("head -c 8M /dev/zero >/tmp/big")).exitCode).not.toBe(0);
      expect(await box.output("stat -c %s /tmp/big")).toBe(`${4 * MIB}\n`);
      // Docker mounts /sys/fs/cgroup itself, and only root can write there.
      const mounts = (await box.output("grep -v ' /sys/fs/cgroup ' /proc/mounts")).split("\n");
      expect(mounts.filter((line) => / tmpfs rw,/.test(line) && !line.includes("size="))).toEqual([]);
    });
  },
);

test.each(variants)("a full workspace on $title is reported, and can be emptied", async (variant) => {
  const { open } = await engineOn(variant);
  const [box, other] = await Promise.all([open({ diskBytes: 4 * MIB }), open({ workspace: "other" })]);
  const listener = vi.fn();
  box.onDiskFull(listener);
  await box.run("for name in a b c; do head -c 2M /dev/urandom >$name; done");
  await eventually(() => listener).toHaveBeenCalled();
  expect(await box.limitsHit()).toEqual(["disk"]);
  expect(await other.limitsHit()).toEqual([]);
  expect((await box.run("rm a b c")).exitCode).toBe(0);
  expect(await box.limitsHit()).toEqual([]);
  expect(listener).toHaveBeenCalledTimes(1);
});

describe.each(isolating.filter(({ name }) => name === "bubblewrap"))("$title", (variant) => {
  test("leaves no cgroup behind", async () => {
    const { cgroupProvider: grouping } = await findQuotaEnforcement((await engineOn(variant)).host);
    const group = await grouping?.make(specFor());
    const existing = () => group?.folders.filter(({ outside }) => existsSync(outside)) ?? [];
    expect(existing().length > 0).toBe(grouping?.how.startsWith("cgroup") ?? false);
    await group?.release();
    expect(existing()).toEqual([]);
  });
});

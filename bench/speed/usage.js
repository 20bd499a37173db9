// What the contenders cost the machine. Linux only.
import { readdirSync, readFileSync } from "node:fs";
import os from "node:os";
import { sum } from "../statistics.js";

const SAMPLE_MS = 250;

export function procFile(name) {
  try {
    return readFileSync(`/proc/${name}`, "utf8");
  } catch {
    return "";
  }
}

/** All CPU time but this process's own, so that no short-lived or orphaned process is missed. It needs a quiet machine. */
function othersCpuMs() {
  const busy = os.cpus().reduce((sum, { times }) => sum + times.user + times.nice + times.sys + times.irq, 0);
  const { user, system } = process.cpuUsage();
  return busy - (user + system) / 1000;
}

/** MiB by pid, of the other processes in this pid namespace, but for a `pitwall run` that is only handing its goal over. */
export function othersPss() {
  const FORKED_WITHOUT_EXEC = 0x40;
  const flagsOf = (pid) => procFile(`${pid}/stat`).split(") ").at(-1).split(" ")[6];
  const sizes = readdirSync("/proc")
    .filter(
      (pid) => /^\d+$/.test(pid) && Number(pid) !== process.pid && !(flagsOf(pid) & FORKED_WITHOUT_EXEC),
    )
    .filter((pid) => !procFile(`${pid}/cmdline`).includes("\0--detach\0"))
    .map((pid) => [Number(pid), (/^Pss:\s+(\d+)/m.exec(procFile(`${pid}/smaps_rollup`))?.[1] ?? 0) / 1024]);
  return new Map(sizes);
}

export async function usageOf(work) {
  let peakMiB = 0;
  const sampling = setInterval(() => (peakMiB = Math.max(peakMiB, sum(othersPss().values()))), SAMPLE_MS);
  const before = othersCpuMs();
  await work().finally(() => clearInterval(sampling));
  return { cpuSeconds: (othersCpuMs() - before) / 1000, peakMiB };
}

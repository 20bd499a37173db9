import type { Limits } from "../backend.ts";
import type { Sandbox } from "../sandbox.ts";
import type { Limit, Quotas } from "../spec.ts";
import { unlessAborted } from "../waiting.ts";
import { DiskWatch, FREE_SPACE_FLOOR } from "./disk-watch.ts";
import type { Gauge } from "./gauge.ts";

/** A slower reading is not waited for. What it finds is reported the next time. */
const READING_TIMEOUT_MS = 5000;

export const POLLED_DISK: Limits["disk"] = {
  enforced: true,
  how: `polled, so a fast writer overshoots; ${FREE_SPACE_FLOOR / 2 ** 20} MiB of the disk must stay free`,
};

export type QuotaWatch = Pick<Sandbox, "limitsHit" | "onDiskFull" | "diskUse">;

/** Notices the quotas that a sandbox hits. */
export function watchQuotas(gauge: Gauge, quotas: Quotas, limits: Limits): QuotaWatch {
  const hit = new Set<Limit>();
  const listeners: (() => void)[] = [];
  const disk = new DiskWatch(gauge, quotas.diskBytes, () => {
    hit.add("disk");
    for (const listener of listeners) listener();
  });
  disk.start();

  const counts = { memory: 0, processes: 0 };
  function count(limit: keyof typeof counts, total: number): void {
    if (total > counts[limit]) hit.add(limit);
    counts[limit] = total;
  }

  async function read(): Promise<void> {
    if (limits.memory.enforced) count("memory", await gauge.memoryKills());
    if (limits.processes.enforced) {
      const processes = await gauge.processes();
      if ("refused" in processes) count("processes", processes.refused);
      else if (processes.crowded) hit.add("processes");
    }
    await disk.check();
  }

  return {
    onDiskFull: (listener) => void listeners.push(listener),
    async diskUse() {
      const [free, workspace] = await Promise.all([gauge.freeSpace(), gauge.workspaceSize()]).catch(() => []);
      return free && typeof workspace === "number" ? { workspace, free: free.workspace } : null;
    },
    async limitsHit() {
      await unlessAborted(read(), AbortSignal.timeout(READING_TIMEOUT_MS)).catch(() => undefined);
      const found = [...hit];
      hit.clear();
      return found;
    },
  };
}

import type { Binding } from "../../protocol/values.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import type { Limit } from "../../sandbox/spec.ts";
import type { TaskHandle } from "./task-handle.ts";

/** Stops the command that runs in a sandbox, when its disk fills. */
const diskBrakes = new WeakMap<Sandbox, AbortController>();

export function watchDisk(handle: TaskHandle, sandbox: Sandbox): void {
  sandbox.onDiskFull(() => {
    const brake = diskBrakes.get(sandbox);
    if (brake && !brake.signal.aborted) return brake.abort();
    // No command is to blame, so something in the background is writing.
    handle.tell(`${describeLimit("disk", handle.task.binding)} It kept growing, so the sandbox was stopped.`);
    void sandbox.stop();
  });
}

/** Runs a command under the disk quota. `limitsHit` then names each quota that it ran into, or is empty. */
export async function underQuotas<Result>(
  handle: TaskHandle,
  sandbox: Sandbox,
  signal: AbortSignal,
  run: (signal: AbortSignal) => Promise<Result>,
): Promise<{ result: Result; diskFull: boolean; limitsHit: () => Promise<string> }> {
  const brake = new AbortController();
  diskBrakes.set(sandbox, brake);
  const result = await run(AbortSignal.any([signal, brake.signal])).finally(() => diskBrakes.delete(sandbox));
  const diskFull = brake.signal.aborted;
  const limitsHit = async (): Promise<string> => {
    const limits = new Set<Limit>([
      ...(await sandbox.limitsHit().catch(() => [])),
      ...(diskFull ? ["disk" as const] : []),
    ]);
    return [...limits].map((limit) => `\n[${describeLimit(limit, handle.task.binding)}]`).join("");
  };
  return { result, diskFull, limitsHit };
}

function describeLimit(limit: Limit, { sandbox }: Binding): string {
  const megabytes = (bytes: number): string => `${Math.round(bytes / 2 ** 20)} MB`;
  return {
    memory: `The sandbox hit its memory limit of ${megabytes(sandbox.memoryBytes)} (sandbox.memory). Do less at once.`,
    processes: `The sandbox hit its limit of ${sandbox.processes} processes (sandbox.processes). End those that you do not need.`,
    disk: `The workspace hit its disk limit of ${megabytes(sandbox.diskBytes)} (sandbox.disk), or the disk is nearly full. Delete what you do not need.`,
  }[limit];
}

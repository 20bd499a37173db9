// Reads how much memory a Docker engine's machine has free, wherever that machine is.
import { once } from "node:events";
import type { Duplex } from "node:stream";
import { z } from "zod";
import type { DockerEngine } from "./client.ts";

/** What a server or a virtual machine needs for its own kernel and for Docker. */
const OVERHEAD_BYTES = 2 ** 29;
const ANSWER_TIMEOUT_MS = 1000;

/**
 * A first process's loop. It ends with its input, and answers each line with the machine's free memory, since
 * /proc/meminfo is not a container's own. It starts no program, so it works at the process limit.
 */
export const REPORT_MEMORY = `
while read -r _; do
  while read -r name size _; do [[ $name == MemAvailable: ]] && echo "$size"; done </proc/meminfo
done`;

const containerStats = z.object({
  memory_stats: z.object({
    usage: z.number().default(0),
    stats: z.record(z.string(), z.number()).default({}),
  }),
});

/** The first processes of the running sandboxes, each with its engine's address. */
const reporters = new Map<Duplex, string>();

/** Takes a pipe to REPORT_MEMORY, for as long as it is open. */
export function addReporter({ address }: DockerEngine, pipe: Duplex): void {
  if (pipe.destroyed) return;
  reporters.set(pipe, address);
  pipe.once("close", () => reporters.delete(pipe));
}

/** In bytes. */
export async function freeMemory(engine: DockerEngine): Promise<number> {
  const [pipe] = [...reporters].findLast(([, address]) => address === engine.address) ?? [];
  return (pipe && (await ask(pipe))) ?? estimate(engine);
}

async function ask(pipe: Duplex): Promise<number | null> {
  const answer = once(pipe, "data", { signal: AbortSignal.timeout(ANSWER_TIMEOUT_MS) }).catch(() => null);
  pipe.write("\n");
  const kibibytes = /^(\d+)\n$/.exec(String(await answer))?.[1];
  return kibibytes === undefined ? null : Number(kibibytes) * 1024;
}

/** With no sandbox to ask: what all the engine's containers leave, other people's too. */
async function estimate({ docker, info }: DockerEngine): Promise<number> {
  const uses = (await docker.listContainers()).map(async ({ Id }) => {
    // One that has just ended uses nothing.
    const answer: unknown = await docker
      .getContainer(Id)
      .stats({ stream: false, "one-shot": true })
      .catch(() => null);
    const { usage = 0, stats = {} } = containerStats.safeParse(answer).data?.memory_stats ?? {};
    // As `docker stats` does, this leaves out the file cache that the kernel can drop.
    return usage - (stats.total_inactive_file ?? stats.inactive_file ?? 0);
  });
  return (await Promise.all(uses)).reduce((free, use) => free - use, info.MemTotal - OVERHEAD_BYTES);
}

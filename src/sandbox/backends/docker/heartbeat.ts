import { setTimeout as sleep } from "node:timers/promises";
import { unlessAborted } from "../../waiting.ts";
import type { Pod } from "./pod.ts";

const BEAT_MS = 15_000;
const SILENCE_MS = 45_000;

/** TCP takes a quarter of an hour to give up on a host that has vanished. ssh notices by itself. */
export async function stopWhenHostIsSilent(pod: Pod): Promise<void> {
  while (!pod.stopped.aborted) {
    await sleep(BEAT_MS, undefined, { ref: false });
    // An outright failure may be this one connection's alone. The sandbox's own streams tell the rest.
    const answer = pod.engine.docker.ping().catch(() => undefined);
    await unlessAborted(answer, AbortSignal.timeout(SILENCE_MS)).catch(() => pod.stop());
  }
}

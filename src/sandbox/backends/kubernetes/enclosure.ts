import type { Duplex } from "node:stream";
import { type Enclosure, HOME_PATH, SCRATCH_PATH, type StartOptions } from "../../backend.ts";
import { Channel } from "../../channels/channel.ts";
import { dialCommand, Keeper } from "../../resuming/keeper.ts";
import { SandboxError } from "../../sandbox.ts";
import { forwardsOf, listens, SERVICE_READY_MS, watchPorts } from "../../services.ts";
import type { SandboxSpec, Service } from "../../spec.ts";
import { ApiFailure } from "./cluster.ts";
import type { Pod } from "./pod.ts";
import { CONTAINER, KEEPER_SOCKET } from "./pod-spec.ts";
import { whyServiceFailed } from "./reasons.ts";
import { pollUntil } from "./waiting.ts";

/** Every pod is given the address of the cluster's own API service. A policy drops packets, so silence is a no. */
const TRY_API_SERVICE = `
read -rt 3 answer < <(: <>"/dev/tcp/$KUBERNETES_SERVICE_HOST/$KUBERNETES_SERVICE_PORT" && echo yes)
printf '%s\\0' "$answer"
kill 0`;

/** Opens the terminal and the pipes of a running pod. They all share one exec stream, which may drop. */
export function enclose(
  pod: Pod,
  spec: SandboxSpec,
  patienceSeconds: number,
  { onHeld, onLost, onNetwork }: StartOptions,
): Enclosure {
  const { cluster } = pod;
  let dials = 0;
  async function dial(): Promise<Duplex> {
    const gone = dials++ > 0 ? await pod.whyGone() : null;
    if (gone !== null) throw new SandboxError(gone);
    return cluster.exec(pod.name, CONTAINER, dialCommand(KEEPER_SOCKET)).catch((error: unknown) => {
      if (!(error instanceof ApiFailure) || error.status !== 403 || cluster.mayPass(error)) throw error;
      throw new SandboxError("You may not exec into pods in this namespace. See `pitwall doctor`.");
    });
  }
  let isCutOff = false;
  function onCutOff(cause: string | null): void {
    if (cause !== null) onHeld?.(`Reconnecting to the pod, where the shell goes on: ${cause}.`);
    else if (isCutOff) onHeld?.(null);
    isCutOff = cause !== null;
  }
  const keeper = new Keeper({ HOME: HOME_PATH, ...spec.env }, { dial, patienceSeconds, onCutOff });

  void reachesApiService(keeper.pipe()).then((open) => open !== null && onNetwork?.(open));

  let quitting: Promise<boolean> | undefined;
  const closed = keeper.ended.then(async (why) => {
    const removed = pod.remove((await quitting) ?? false);
    // A loss is told at once, or the dead sandbox would be used again meanwhile.
    if (why === null) await removed;
    else onLost?.(why);
  });
  return {
    terminal: keeper.terminal(),
    pipes: [keeper.pipe(), keeper.pipe()],
    gauge: keeper.pipe(),
    relay: () => Promise.resolve(keeper.pipe()),
    forwards: forwardsOf(spec.services),
    scratch: SCRATCH_PATH,
    wasCutOff: (ms) => keeper.wasCutOff(ms),
    closed,
    stop() {
      quitting ??= keeper.quit();
      return closed;
    },
  };
}

/** Kubernetes has run the health checks by now, but cannot see a port that listens on the loopback only. */
export async function awaitServices(
  pod: Pod,
  enclosure: Enclosure,
  services: Service[],
  { signal, onProgress }: StartOptions,
): Promise<void> {
  if (services.length === 0) return;
  onProgress(`Starting ${services.map(({ name }) => name).join(", ")}`);
  const pipe = await enclosure.relay();
  const listening = watchPorts(pipe);
  await pollUntil(signal, async (waitedMs) => {
    const open = await listening();
    const silent = services.find((service) => !listens(service, open));
    if (!silent) return true;
    const failure = whyServiceFailed(await pod.read(signal), services);
    if (failure !== null) throw new SandboxError(failure);
    if (waitedMs < SERVICE_READY_MS) return false;
    throw new SandboxError(
      `The service ${silent.name} (${silent.image}) did not start: it was not ready after ${SERVICE_READY_MS / 1000} s.`,
    );
  });
  pipe.destroy();
}

/** Null when the pod ended before it could tell. */
async function reachesApiService(pipe: Duplex): Promise<boolean | null> {
  const answer = await new Channel(pipe, TRY_API_SERVICE).readField().catch(() => null);
  pipe.destroy();
  return answer === null ? null : answer === "yes";
}

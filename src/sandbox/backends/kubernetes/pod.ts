import type { Duplex } from "node:stream";
import type { V1Pod } from "@kubernetes/client-node";
import {
  type SandboxProcesses,
  HOME_PATH,
  type SandboxSpec,
  SCRATCH_PATH,
  type Service,
  type StartOptions,
} from "../../backend.ts";
import { Channel } from "../../channels.ts";
import { dialCommand, KeeperClient } from "../../keeper.ts";
import { SandboxError, SandboxLost } from "../../sandbox.ts";
import { forwardsOf, listens, SERVICE_READY_MS, watchPorts } from "../services.ts";
import { ApiFailure, type Cluster, nullOn, pollUntil, withinQuota } from "./cluster.ts";
import { CONTAINER, KEEPER_SOCKET, type Labels, randomName, labelSelector } from "./pod-spec.ts";
import { safeLine, podPhase, whyServiceFailed } from "./pod-status.ts";

/** A step that takes longer than this is reported to the person. */
const SLOW_STEP_MS = 5000;
const PULL_TIMEOUT_MS = 120_000;

/** The pods that this process has made, which are therefore not leftovers. */
const ownPods = new Set<string>();

/** Tries the API service, whose address every pod is given. A network policy drops packets, so a timeout means no. */
const TRY_API_SERVICE = `
read -rt 3 answer < <(: <>"/dev/tcp/$KUBERNETES_SERVICE_HOST/$KUBERNETES_SERVICE_PORT" && echo yes)
printf '%s\\0' "$answer"
kill 0`;

/** One pod, from asking for it until it is deleted. */
export class Pod {
  readonly name = `pitwall-${randomName()}`;

  constructor(
    readonly cluster: Cluster,
    private readonly services: Service[],
  ) {}

  /** Resolves when the sandbox's container runs, and reports meanwhile what it waits for. */
  async launch(body: V1Pod, options: StartOptions): Promise<void> {
    const { cluster } = this;
    const { signal, onWaiting } = options;
    ownPods.add(this.name);
    // A conflict means that an earlier try got through, and only its answer did not.
    await withinQuota(options, () =>
      cluster
        .request((core, where) => core.createNamespacedPod({ ...where, body }), signal)
        .catch(nullOn(409)),
    );
    options.onProgress(`Starting the pod ${this.name} in ${cluster.location.namespace}`);

    let pullFailingSince = Infinity;
    await pollUntil(signal, async (waitedMs) => {
      const phase = podPhase(await this.read(signal), this.services);
      if (phase.kind === "running") return true;
      if (phase.kind === "starting") {
        if (waitedMs > SLOW_STEP_MS) onWaiting?.(await this.latestWarning());
        return false;
      }
      if (phase.kind === "pull") pullFailingSince = Math.min(pullFailingSince, waitedMs);
      if (phase.kind === "removed") throw new SandboxLost(phase.reason);
      if (phase.kind === "failed" || waitedMs - pullFailingSince > PULL_TIMEOUT_MS)
        throw new SandboxError(phase.reason);
      // Every pod with a new claim is unschedulable for a moment.
      if (phase.kind === "crowded") onWaiting?.(phase.reason, "crowded");
      else if (phase.kind === "pull" || waitedMs > SLOW_STEP_MS) onWaiting?.(phase.reason);
      return false;
    });
    onWaiting?.(null);
  }

  read(signal?: AbortSignal): Promise<V1Pod | null> {
    const { name } = this;
    return this.cluster
      .request((core, where) => core.readNamespacedPod({ ...where, name }), signal)
      .catch(nullOn(404));
  }

  /** Null while it lives. Does not wait for an API server that is away. */
  async whyGone(): Promise<string | null> {
    const { name } = this;
    const pod = await this.cluster
      .requestOnce((core, where) => core.readNamespacedPod({ ...where, name }))
      .catch(nullOn(404));
    const phase = podPhase(pod, []);
    return phase.kind === "failed" || phase.kind === "removed" ? phase.reason : null;
  }

  /** Never fails: a pod that stays behind is a leftover. Only one whose processes have `ended` goes at once. */
  async remove(ended: boolean): Promise<void> {
    ownPods.delete(this.name);
    const request = { name: this.name, gracePeriodSeconds: ended ? 0 : undefined };
    await this.cluster
      .requestOnce((core, where) => core.deleteNamespacedPod({ ...where, ...request }))
      .catch(() => undefined);
  }

  private async latestWarning(): Promise<string | null> {
    const fieldSelector = `involvedObject.name=${this.name},type=Warning,reason!=FailedScheduling,reason!=Unhealthy`;
    const events = await this.cluster
      .requestOnce((core, where) => core.listNamespacedEvent({ ...where, fieldSelector }))
      .catch(() => null);
    const latest = events?.items.at(-1);
    return latest ? `The pod is pending: ${safeLine(latest.message)}.` : null;
  }
}

/** Deletes the pods with these labels that no sandbox of this process has. Returns those that may still run. */
export async function removeLeftovers(
  cluster: Cluster,
  labels: Labels,
  signal?: AbortSignal,
): Promise<string[]> {
  const { items } = await cluster.request(
    (core, where) => core.listNamespacedPod({ ...where, ...labelSelector(labels) }),
    signal,
  );
  const running: string[] = [];
  for (const { metadata: { name = "", deletionTimestamp } = {}, status } of items) {
    if (ownPods.has(name)) continue;
    if (status?.phase !== "Succeeded" && status?.phase !== "Failed") running.push(name);
    if (deletionTimestamp) continue;
    await cluster
      .request((core, where) => core.deleteNamespacedPod({ ...where, name }), signal)
      .catch(nullOn(404));
  }
  return running;
}

/** Two pods must never write to one workspace. */
export function awaitLeftovers(
  cluster: Cluster,
  labels: Labels,
  { signal, onWaiting }: StartOptions,
): Promise<void> {
  return pollUntil(signal, async (waitedMs) => {
    const [old] = await removeLeftovers(cluster, labels, signal);
    if (old && waitedMs > SLOW_STEP_MS) {
      onWaiting?.(
        `Waiting for the workspace's last pod to end. If its node is gone for good: kubectl delete pod --force --namespace ${cluster.location.namespace} ${old}`,
      );
    }
    return !old;
  });
}

/** Opens the terminal and the pipes of a running pod. They all share one exec stream, which may drop. */
export function startProcesses(
  pod: Pod,
  spec: SandboxSpec,
  timeoutSeconds: number,
  { onWaiting, onLost, onNetwork }: StartOptions,
): SandboxProcesses {
  const { cluster } = pod;
  let dials = 0;
  async function dial(): Promise<Duplex> {
    const gone = dials++ > 0 ? await pod.whyGone() : null;
    if (gone !== null) throw new SandboxError(gone);
    return cluster.exec(pod.name, CONTAINER, dialCommand(KEEPER_SOCKET)).catch((error: unknown) => {
      if (!(error instanceof ApiFailure) || error.status !== 403 || cluster.isTransient(error)) throw error;
      throw new SandboxError("You may not exec into pods in this namespace. See `pitwall doctor`.");
    });
  }
  let isDisconnected = false;
  function onDisconnect(cause: string | null): void {
    if (cause !== null) onWaiting?.(`Reconnecting to the pod, where the shell goes on: ${cause}.`);
    else if (isDisconnected) onWaiting?.(null);
    isDisconnected = cause !== null;
  }
  const keeper = new KeeperClient({ HOME: HOME_PATH, ...spec.env }, { dial, timeoutSeconds, onDisconnect });

  void reachesApiService(keeper.pipe()).then((open) => open !== null && onNetwork?.(open));

  let quitting: Promise<boolean> | undefined;
  const closed = keeper.ended.then(async (why) => {
    const removed = pod.remove((await quitting) ?? false);
    // A loss is reported without waiting for the removal, or the dead sandbox could be used again.
    if (why === null) await removed;
    else onLost?.(why);
  });
  return {
    terminal: keeper.terminal(),
    secondTerminal: () => Promise.resolve(keeper.terminal()),
    pipes: [keeper.pipe(), keeper.pipe()],
    meter: keeper.pipe(),
    relay: () => Promise.resolve(keeper.pipe()),
    forwards: forwardsOf(spec.services),
    scratch: SCRATCH_PATH,
    wasDisconnected: (ms) => keeper.wasDisconnected(ms),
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
  processes: SandboxProcesses,
  services: Service[],
  { signal, onProgress }: StartOptions,
): Promise<void> {
  if (services.length === 0) return;
  onProgress(`Starting ${services.map(({ name }) => name).join(", ")}`);
  const pipe = await processes.relay();
  const listening = watchPorts(pipe);
  await pollUntil(signal, async (waitedMs) => {
    const open = await listening();
    const unready = services.find((service) => !listens(service, open));
    if (!unready) return true;
    const failure = whyServiceFailed(await pod.read(signal), services);
    if (failure !== null) throw new SandboxError(failure);
    if (waitedMs < SERVICE_READY_MS) return false;
    throw new SandboxError(
      `The service ${unready.name} (${unready.image}) did not start: it was not ready after ${SERVICE_READY_MS / 1000} s.`,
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

import type { V1Pod } from "@kubernetes/client-node";
import type { StartOptions } from "../../backend.ts";
import { SandboxError, SandboxLost } from "../../sandbox.ts";
import type { Service } from "../../spec.ts";
import { type Cluster, nullOn } from "./cluster.ts";
import { type Labels, randomName, selecting } from "./names.ts";
import { plain, standingOf } from "./reasons.ts";
import { pollUntil, withinQuota } from "./waiting.ts";

/** A pod that takes longer than this over an ordinary step is worth a word. */
const USUAL_MS = 5000;
const PULL_PATIENCE_MS = 120_000;

/** The pods that this process has made, which are therefore not leftovers. */
const ours = new Set<string>();

/** One pod, from asking for it until it is deleted. */
export class Pod {
  readonly name = `pitwall-${randomName()}`;

  constructor(
    readonly cluster: Cluster,
    private readonly services: Service[],
  ) {}

  /** Resolves when the sandbox's container runs, and tells meanwhile what holds it up. */
  async launch(body: V1Pod, options: StartOptions): Promise<void> {
    const { cluster } = this;
    const { signal, onHeld } = options;
    ours.add(this.name);
    // A conflict means that an earlier try got through, and only its answer did not.
    await withinQuota(options, () =>
      cluster.ask((core, where) => core.createNamespacedPod({ ...where, body }), signal).catch(nullOn(409)),
    );
    options.onProgress(`Starting the pod ${this.name} in ${cluster.place.namespace}`);

    let pullFailingSince = Infinity;
    await pollUntil(signal, async (waitedMs) => {
      const standing = standingOf(await this.read(signal), this.services);
      if (standing.kind === "running") return true;
      if (standing.kind === "starting") {
        if (waitedMs > USUAL_MS) onHeld?.(await this.latestWarning());
        return false;
      }
      if (standing.kind === "pull") pullFailingSince = Math.min(pullFailingSince, waitedMs);
      if (standing.kind === "removed") throw new SandboxLost(standing.reason);
      if (standing.kind === "failed" || waitedMs - pullFailingSince > PULL_PATIENCE_MS)
        throw new SandboxError(standing.reason);
      // Every pod with a new claim is unschedulable for a moment.
      if (standing.kind === "crowded") onHeld?.(standing.reason, "crowded");
      else if (standing.kind === "pull" || waitedMs > USUAL_MS) onHeld?.(standing.reason);
      return false;
    });
    onHeld?.(null);
  }

  read(signal?: AbortSignal): Promise<V1Pod | null> {
    const { name } = this;
    return this.cluster
      .ask((core, where) => core.readNamespacedPod({ ...where, name }), signal)
      .catch(nullOn(404));
  }

  /** Null while it lives. Does not wait for an API server that is away. */
  async whyGone(): Promise<string | null> {
    const { name } = this;
    const pod = await this.cluster
      .askOnce((core, where) => core.readNamespacedPod({ ...where, name }))
      .catch(nullOn(404));
    const standing = standingOf(pod, []);
    return standing.kind === "failed" || standing.kind === "removed" ? standing.reason : null;
  }

  /** Never fails: a pod that stays behind is a leftover. Only one whose processes have `ended` goes at once. */
  async remove(ended: boolean): Promise<void> {
    ours.delete(this.name);
    const request = { name: this.name, gracePeriodSeconds: ended ? 0 : undefined };
    await this.cluster
      .askOnce((core, where) => core.deleteNamespacedPod({ ...where, ...request }))
      .catch(() => undefined);
  }

  private async latestWarning(): Promise<string | null> {
    const fieldSelector = `involvedObject.name=${this.name},type=Warning,reason!=FailedScheduling,reason!=Unhealthy`;
    const events = await this.cluster
      .askOnce((core, where) => core.listNamespacedEvent({ ...where, fieldSelector }))
      .catch(() => null);
    const latest = events?.items.at(-1);
    return latest ? `The pod is pending: ${plain(latest.message)}.` : null;
  }
}

/** Deletes the pods with these labels that no sandbox of this process has. Returns those that may still run. */
export async function removeLeftovers(
  cluster: Cluster,
  labels: Labels,
  signal?: AbortSignal,
): Promise<string[]> {
  const { items } = await cluster.ask(
    (core, where) => core.listNamespacedPod({ ...where, ...selecting(labels) }),
    signal,
  );
  const running: string[] = [];
  for (const { metadata: { name = "", deletionTimestamp } = {}, status } of items) {
    if (ours.has(name)) continue;
    if (status?.phase !== "Succeeded" && status?.phase !== "Failed") running.push(name);
    if (deletionTimestamp) continue;
    await cluster
      .ask((core, where) => core.deleteNamespacedPod({ ...where, name }), signal)
      .catch(nullOn(404));
  }
  return running;
}

/** Two pods must never write to one workspace. */
export function awaitLeftovers(
  cluster: Cluster,
  labels: Labels,
  { signal, onHeld }: StartOptions,
): Promise<void> {
  return pollUntil(signal, async (waitedMs) => {
    const [old] = await removeLeftovers(cluster, labels, signal);
    if (old && waitedMs > USUAL_MS) {
      onHeld?.(
        `Waiting for the workspace's last pod to end. If its node is gone for good: kubectl delete pod --force --namespace ${cluster.place.namespace} ${old}`,
      );
    }
    return !old;
  });
}

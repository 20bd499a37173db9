// Explains a pod's status to a person.
import { stripVTControlCharacters } from "node:util";
import type { V1ContainerStateTerminated, V1ContainerStatus, V1Pod } from "@kubernetes/client-node";
import type { Service } from "../../backend.ts";
import { sidecarName } from "./pod-spec.ts";

const MAX_QUOTED = 600;

const DELETED: PodPhase = { kind: "removed", reason: "The pod was deleted." };

type PodPhase =
  | { kind: "running" }
  /** Nothing is known to be wrong. */
  | { kind: "starting" }
  /** `crowded` clears when other pods end. `pull` may clear, but usually needs the person. */
  | { kind: "pending" | "crowded" | "pull"; reason: string }
  /** A `removed` pod is worth replacing, and a `failed` one is not. */
  | { kind: "failed" | "removed"; reason: string };

/** A message from the cluster or a container, as one line that is safe to show. A long one keeps its end. */
export function safeLine(text = ""): string {
  const line = stripVTControlCharacters(text)
    .replace(/[\s\p{Cc}]+/gu, " ")
    .trim()
    .replace(/\.$/, "");
  return line.length > MAX_QUOTED ? `…${line.slice(-MAX_QUOTED)}` : line;
}

export function podPhase(pod: V1Pod | null, services: Service[]): PodPhase {
  if (!pod) return DELETED;
  const end = endOf(pod);
  if (end) return end;
  const { conditions = [], containerStatuses = [], initContainerStatuses = [] } = pod.status ?? {};
  if (containerStatuses[0]?.state?.running) return { kind: "running" };

  const unschedulable = conditions.find(({ type, status }) => type === "PodScheduled" && status === "False");
  if (unschedulable) return unscheduled(safeLine(unschedulable.message ?? unschedulable.reason));
  const failedService = whyServiceFailed(pod, services);
  if (failedService !== null) return { kind: "failed", reason: failedService };
  const errors = [...initContainerStatuses, ...containerStatuses].flatMap(
    (each) => containerError(each) ?? [],
  );
  return errors[0] ?? { kind: "starting" };
}

/** For the start only: later, Kubernetes restarts a service that ends. */
export function whyServiceFailed(pod: V1Pod | null, services: Service[]): string | null {
  for (const [index, { name, image }] of services.entries()) {
    const status = pod?.status?.initContainerStatuses?.find((each) => each.name === sidecarName(index));
    const end = status?.state?.terminated ?? status?.lastState?.terminated;
    if (!end) continue;
    const advice = "In a pod it cannot run as root: see sandbox.kubernetes.serviceUsers.";
    return `The service ${name} (${image}) did not start: it ${howItEnded(end)}. ${advice}`;
  }
  return null;
}

function endOf({ metadata, status = {} }: V1Pod): PodPhase | null {
  const end = status.containerStatuses?.[0]?.state?.terminated;
  if (!end && status.phase !== "Failed" && !metadata?.deletionTimestamp) return null;

  const disruption = status.conditions?.find(
    (each) => each.type === "DisruptionTarget" && each.status === "True",
  );
  const eviction = status.reason === "Evicted" ? status : disruption;
  if (eviction)
    return {
      kind: "removed",
      reason: `The pod was evicted: ${safeLine(eviction.message ?? eviction.reason)}.`,
    };
  if (metadata?.deletionTimestamp) return DELETED;
  if (status.message || !end)
    return {
      kind: "removed",
      reason: `The pod's node gave it up: ${safeLine(status.message) || "it gave no reason"}.`,
    };
  if (end.exitCode === 0)
    return {
      kind: "removed",
      reason: "The pod ended by itself, as it had not heard from the engine for long.",
    };
  const lacksBash = /"bash": executable file not found/.test(end.message ?? "");
  return {
    kind: "failed",
    reason: lacksBash
      ? "The image has no bash. A pod's image needs bash, git and perl."
      : `The pod ${howItEnded(end)}.`,
  };
}

function howItEnded({ reason, exitCode, message }: V1ContainerStateTerminated): string {
  if (reason === "OOMKilled") return "ran out of memory (sandbox.memory)";
  return `exited with code ${exitCode}${safeLine(message) && `: ${safeLine(message)}`}`;
}

function unscheduled(message: string): PodPhase {
  const cause = message.replace(/\.? +(no new claims to deallocate, )?preemption: .*/, "");
  const advice = cause.includes("unbound")
    ? " If this lasts, set sandbox.kubernetes.storageClass, or sandbox.kubernetes.persistent to false."
    : "";
  const kind = /Insufficient|Too many pods/.test(cause) ? "crowded" : "pending";
  return { kind, reason: `The pod is pending: ${cause}.${advice}` };
}

function containerError({ image, state }: V1ContainerStatus): PodPhase | null {
  const { reason = "", message } = state?.waiting ?? {};
  const unpulled = `The cluster cannot pull ${safeLine(image)}: ${safeLine(message)}. Check its name, and sandbox.kubernetes.pullSecrets.`;
  if (/^(ErrImagePull|ImagePullBackOff|RegistryUnavailable)$/.test(reason)) {
    const isFinal = /not found|denied|unauthorized|forbidden/i.test(message ?? "");
    return { kind: isFinal ? "failed" : "pull", reason: unpulled };
  }
  if (/^(InvalidImageName|ErrImageNeverPull)$/.test(reason)) return { kind: "failed", reason: unpulled };
  return reason.endsWith("Error")
    ? { kind: "pending", reason: `The pod is pending: ${safeLine(message)}.` }
    : null;
}

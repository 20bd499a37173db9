import {
  type Backend,
  CACHE_PATH,
  type SandboxProcesses,
  type Diagnostic,
  type Host,
  type Limits,
  NEEDS_PULLABLE_IMAGE,
  type Probe,
  type SandboxSpec,
  type StartOptions,
  type Unusable,
} from "../../backend.ts";
import { POLLED_DISK } from "../../quotas.ts";
import { SandboxError, SandboxLost } from "../../sandbox.ts";
import { unlessAborted } from "../../unless-aborted.ts";
import { checkServices } from "../services.ts";
import { VolumeClaims } from "./claims.ts";
import { ApiFailure, Cluster, locate, pinsOf } from "./cluster.ts";
import {
  engineIdOf,
  type Labels,
  labelsOf,
  podFor,
  randomName,
  SANDBOX_LABEL,
  labelSelector,
} from "./pod-spec.ts";
import { awaitLeftovers, awaitServices, startProcesses, Pod, removeLeftovers } from "./pod.ts";
import { type KubernetesSettings, settingsFrom } from "./settings.ts";

const POD_LIMITS: Limits = {
  cpus: { enforced: true, how: "the container's limit" },
  memory: { enforced: true, how: "the container's limit" },
  processes: { enforced: false, how: "a pod cannot ask for that; the kubelet's podPidsLimit holds for all" },
  disk: POLLED_DISK,
};

/** The same as manifests/role.yaml. */
export const RIGHTS = {
  pods: ["create", "get", "list", "delete"],
  persistentvolumeclaims: ["create", "get", "list", "delete"],
  "pods/exec": ["create", "get"],
  events: ["list"],
};

export const GRANT_ROLE =
  "Have pitwall's manifests/role.yaml bound to you there, as docs/kubernetes.md shows.";

const TRIAL_SECONDS = 90;

/** Where one engine's pods go, and what they look like. */
export interface PodTarget {
  cluster: Cluster;
  engine: string;
  settings: KubernetesSettings;
}

export async function probeKubernetes(host: Host): Promise<Probe> {
  const client = await import("@kubernetes/client-node");
  const settings = settingsFrom(host.kubernetes);
  const location = locate(client, host, settings);
  if ("fix" in location) return location;
  const cluster = new Cluster(client, location);
  const detail = `the namespace ${location.namespace} of ${location.context}`;
  try {
    await cluster.requestOnce((core, where) =>
      core.listNamespacedPod({ ...where, ...labelSelector(SANDBOX_LABEL), limit: 1 }),
    );
  } catch (error) {
    return unusable(detail, error as ApiFailure);
  }

  // Not before it is needed, as `doctor` leaves nothing in the state folder.
  const target = (): PodTarget => ({ cluster, settings, engine: engineIdOf(host) });
  const claims = (): VolumeClaims => new VolumeClaims(cluster, engineIdOf(host), settings);
  async function removeWorkspace(workspace: string): Promise<void> {
    await removeLeftovers(cluster, labelsOf(engineIdOf(host), workspace));
    await claims().removeWorkspace(workspace);
  }
  const backend: Backend = {
    name: "kubernetes",
    limits: POD_LIMITS,
    pins: pinsOf(location),
    remote: true,
    reservesRoom: true,
    cachePath: () => CACHE_PATH,
    sharesCaches: settings.cacheStorageClass !== null,
    start: (spec, options) =>
      withApiErrors("start the sandbox", startPod(target(), spec, options), options.signal),
    listWorkspaces: () => withApiErrors("list the workspaces", claims().listWorkspaces()),
    removeWorkspace: (workspace) => withApiErrors("remove the workspace", removeWorkspace(workspace)),
    async stopLeftovers() {
      await withApiErrors("stop old sandboxes", removeLeftovers(cluster, labelsOf(engineIdOf(host))));
    },
    examine: (spec) => examineCluster(cluster, settings, spec, detail),
  };
  return { backend, detail };
}

export async function startPod(
  { cluster, engine, settings }: PodTarget,
  spec: SandboxSpec,
  options: StartOptions,
  policyLabels: Labels = SANDBOX_LABEL,
): Promise<SandboxProcesses> {
  if (spec.image.kind !== "named") throw new SandboxError(NEEDS_PULLABLE_IMAGE);
  checkServices(spec.services);
  const labels = labelsOf(engine, spec.workspace);
  const claims = await new VolumeClaims(cluster, engine, settings).provide(spec, options);
  if (claims.workspace === null) await removeLeftovers(cluster, labels, options.signal);
  else await awaitLeftovers(cluster, labels, options);

  const pod = new Pod(cluster, spec.services);
  const plan = { name: pod.name, image: spec.image.name, labels: { ...labels, ...policyLabels }, claims };
  let processes: SandboxProcesses | undefined;
  try {
    await pod.launch(podFor(spec, settings, plan), options);
    processes = startProcesses(pod, spec, settings.abandonSeconds, options);
    await awaitServices(pod, processes, spec.services, options);
    return processes;
  } catch (error) {
    await (processes?.stop() ?? pod.remove(false));
    throw error;
  }
}

/** Checks the person's rights, and then tries a pod like a task's. */
export async function examineCluster(
  cluster: Cluster,
  settings: KubernetesSettings,
  spec: SandboxSpec,
  where: string,
): Promise<Diagnostic[]> {
  const wanted = Object.entries(RIGHTS).flatMap(([what, verbs]) => verbs.map((verb) => ({ verb, what })));
  const granted = await Promise.all(wanted.map(({ verb, what }) => cluster.isAllowed(verb, what)));
  const missing = wanted.filter((_, index) => !granted[index]).map(({ verb, what }) => `${verb} ${what}`);
  if (missing.length > 0) {
    const detail = `in ${where} you may not: ${missing.join(", ")}\n${GRANT_ROLE}`;
    return [{ name: "rights", status: "problem", detail }];
  }
  const rights: Diagnostic = { name: "rights", status: "ok", detail: `all that pitwall needs, in ${where}` };

  const reaches = (labels: Labels): Promise<boolean> => tryPod(cluster, settings, spec, labels);
  try {
    const sandbox = await reaches(SANDBOX_LABEL);
    const network = networkDiagnostic({ sandbox, other: sandbox || (await reaches({})) });
    return [rights, { name: "pod", status: "ok", detail: "a trial pod started and answered" }, network];
  } catch (error) {
    return [rights, { name: "pod", status: "problem", detail: (error as Error).message }];
  }
}

/** Judges by which pods reach the cluster's API service: a sandbox, and another that the policy does not select. */
export function networkDiagnostic({ sandbox, other }: { sandbox: boolean; other: boolean }): Diagnostic {
  const name = "network";
  if (sandbox) {
    const detail =
      "open: a sandbox reached the cluster's API service, so agents can get round the proxy\nApply pitwall's manifests/network-policy.yaml. If it is there, the cluster's network plugin does not enforce it.";
    return { name, status: "note", detail };
  }
  if (other) {
    const detail =
      "the policy is enforced: a sandbox cannot reach the cluster's API service, and another pod can";
    return { name, status: "ok", detail };
  }
  const detail =
    "a sandbox cannot reach the cluster's API service, but nor can another pod, so this does not prove the policy";
  return { name, status: "note", detail };
}

function unusable(where: string, { status, message }: ApiFailure): Unusable {
  const detail = `${where} cannot be used: ${message}`;
  if (status === 403) return { detail, fix: GRANT_ROLE };
  return {
    detail,
    fix: status === 401 ? "Log in to the cluster again." : "Check that `kubectl get pods` works.",
  };
}

async function withApiErrors<T>(action: string, work: Promise<T>, signal?: AbortSignal): Promise<T> {
  try {
    return await work;
  } catch (error) {
    signal?.throwIfAborted();
    if (!(error instanceof ApiFailure)) throw error;
    throw new (error.status === null ? SandboxLost : SandboxError)(
      `Kubernetes could not ${action}: ${error.message}.`,
    );
  }
}

/** Returns whether the pod reached the API service. */
async function tryPod(
  cluster: Cluster,
  settings: KubernetesSettings,
  spec: SandboxSpec,
  labels: Labels,
): Promise<boolean> {
  let waitReason = "";
  const signal = AbortSignal.timeout(TRIAL_SECONDS * 1000);
  // Under an id of its own, so that a running engine does not take it for a leftover.
  const target = { cluster, settings: { ...settings, abandonSeconds: TRIAL_SECONDS }, engine: randomName() };
  let started: Promise<SandboxProcesses> | undefined;
  const answer = new Promise<boolean>((onNetwork, reject) => {
    const onWaiting = (reason: string | null): void => void (waitReason = reason ?? "");
    const onLost = (reason: string): void => reject(new SandboxError(reason));
    const options = { signal, onProgress: () => undefined, onWaiting, onLost, onNetwork };
    started = startPod(target, { ...spec, disposable: true }, options, labels);
    started.catch(reject);
  });
  try {
    return await unlessAborted(answer, signal);
  } catch (error) {
    throw signal.aborted
      ? new SandboxError(`No pod answered within ${TRIAL_SECONDS} s. ${waitReason}`)
      : error;
  } finally {
    await started?.then(
      (processes) => processes.stop(),
      () => undefined,
    );
  }
}

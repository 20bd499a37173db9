import type { Backend, Host, Limits, Probe, Unusable } from "../../backend.ts";
import { POLLED_DISK } from "../../quotas/watch.ts";
import { SandboxError, SandboxLost } from "../../sandbox.ts";
import { CACHE_PATH } from "../../spec.ts";
import { Claims } from "./claims.ts";
import { ApiFailure, Cluster } from "./cluster.ts";
import { examineCluster, GRANT_ROLE } from "./examine.ts";
import { locate, pinsOf } from "./kubeconfig.ts";
import { engineIdOf, labelsOf, SANDBOX_LABEL, selecting } from "./names.ts";
import { removeLeftovers } from "./pod.ts";
import { settingsFrom } from "./settings.ts";
import { type Site, startPod } from "./start.ts";

const LIMITS: Limits = {
  cpus: { enforced: true, how: "the container's limit" },
  memory: { enforced: true, how: "the container's limit" },
  processes: { enforced: false, how: "a pod cannot ask for that; the kubelet's podPidsLimit holds for all" },
  disk: POLLED_DISK,
};

export async function probeKubernetes(host: Host): Promise<Probe> {
  const client = await import("@kubernetes/client-node");
  const settings = settingsFrom(host.kubernetes);
  const place = locate(client, host, settings);
  if ("fix" in place) return place;
  const cluster = new Cluster(client, place);
  const detail = `the namespace ${place.namespace} of ${place.context}`;
  try {
    await cluster.askOnce((core, where) =>
      core.listNamespacedPod({ ...where, ...selecting(SANDBOX_LABEL), limit: 1 }),
    );
  } catch (error) {
    return unusable(detail, error as ApiFailure);
  }

  // Not before it is needed, as `doctor` leaves nothing in the state folder.
  const site = (): Site => ({ cluster, settings, engine: engineIdOf(host) });
  const claims = (): Claims => new Claims(cluster, engineIdOf(host), settings);
  async function removeWorkspace(workspace: string): Promise<void> {
    await removeLeftovers(cluster, labelsOf(engineIdOf(host), workspace));
    await claims().removeWorkspace(workspace);
  }
  const backend: Backend = {
    name: "kubernetes",
    limits: LIMITS,
    pins: pinsOf(place),
    remote: true,
    reservesRoom: true,
    capacity: () => Infinity,
    cachePath: () => CACHE_PATH,
    sharesCaches: settings.cacheStorageClass !== null,
    start: (spec, options) => explained("start the sandbox", startPod(site(), spec, options), options.signal),
    listWorkspaces: () => explained("list the workspaces", claims().listWorkspaces()),
    removeWorkspace: (workspace) => explained("remove the workspace", removeWorkspace(workspace)),
    async stopLeftovers() {
      await explained("stop old sandboxes", removeLeftovers(cluster, labelsOf(engineIdOf(host))));
    },
    examine: (spec) => examineCluster(cluster, settings, spec, detail),
  };
  return { backend, detail };
}

function unusable(where: string, { status, message }: ApiFailure): Unusable {
  const detail = `${where} cannot be used: ${message}`;
  if (status === 403) return { detail, fix: GRANT_ROLE };
  return {
    detail,
    fix: status === 401 ? "Log in to the cluster again." : "Check that `kubectl get pods` works.",
  };
}

async function explained<T>(action: string, work: Promise<T>, signal?: AbortSignal): Promise<T> {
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

import type { V1PersistentVolumeClaim } from "@kubernetes/client-node";
import type { SandboxSpec, StartOptions } from "../../backend.ts";
import { FREE_SPACE_FLOOR } from "../../quotas.ts";
import { type Cluster, nullOn, pollUntil, withinQuota } from "./cluster.ts";
import { claimName, labelsOf, type PodPlan, labelSelector, WORKSPACE_KEY } from "./pod-spec.ts";
import type { KubernetesSettings } from "./settings.ts";

/** The volume claims that hold one engine's workspaces and caches. */
export class VolumeClaims {
  constructor(
    private readonly cluster: Cluster,
    private readonly engine: string,
    private readonly settings: KubernetesSettings,
  ) {}

  async provide(spec: SandboxSpec, options: StartOptions): Promise<PodPlan["claims"]> {
    const { persistent, storageClass, cacheStorageClass } = this.settings;
    // With room above the quota, so that passing it is noticed before the volume is full.
    const storage = `${Math.ceil((spec.diskBytes + 2 * FREE_SPACE_FLOOR) / 2 ** 30)}Gi`;
    const resources = { requests: { storage } };
    const labels = labelsOf(this.engine);
    const claims: PodPlan["claims"] = { workspace: null, cache: null, sharedCache: null };
    if (persistent && !spec.disposable) {
      const name = (claims.workspace = claimName(this.engine, "workspace", spec.workspace));
      const metadata = { name, labels, annotations: { [WORKSPACE_KEY]: spec.workspace } };
      const wanted = {
        resources,
        accessModes: ["ReadWriteOnce"],
        storageClassName: storageClass ?? undefined,
      };
      await this.ensure(name, { metadata, spec: wanted }, options);
    }
    if (spec.cache !== null && cacheStorageClass !== null) {
      const name = (claims.sharedCache = claimName(this.engine, "cache", spec.cache));
      const wanted = { resources, accessModes: ["ReadWriteMany"], storageClassName: cacheStorageClass };
      await this.ensure(name, { metadata: { name, labels }, spec: wanted }, options);
      // A claim, since the pod that fills the shared cache mounts it too. A check's goes with its pod.
      const owner = spec.fillsCacheFrom ?? (spec.disposable ? null : spec.workspace);
      if (owner !== null) {
        const own = (claims.cache = claimName(this.engine, "private-cache", owner));
        const metadata = { name: own, labels, annotations: { [WORKSPACE_KEY]: owner } };
        await this.ensure(own, { metadata, spec: wanted }, options);
      }
    }
    return claims;
  }

  async listWorkspaces(): Promise<string[]> {
    const { items } = await this.cluster.request((core, where) =>
      core.listNamespacedPersistentVolumeClaim({ ...where, ...labelSelector(labelsOf(this.engine)) }),
    );
    const names = items
      .filter(({ metadata }) => !metadata?.deletionTimestamp)
      .flatMap(({ metadata }) => metadata?.annotations?.[WORKSPACE_KEY] ?? []);
    return [...new Set(names)];
  }

  async removeWorkspace(workspace: string): Promise<void> {
    for (const kind of ["private-cache", "workspace"] as const) {
      const name = claimName(this.engine, kind, workspace);
      await this.cluster
        .request((core, where) => core.deleteNamespacedPersistentVolumeClaim({ ...where, name }))
        .catch(nullOn(404));
    }
  }

  private async ensure(name: string, body: V1PersistentVolumeClaim, options: StartOptions): Promise<void> {
    const { cluster } = this;
    const { signal } = options;
    const read = (): Promise<V1PersistentVolumeClaim | null> =>
      cluster
        .request((core, where) => core.readNamespacedPersistentVolumeClaim({ ...where, name }), signal)
        .catch(nullOn(404));
    const found = await read();
    if (found && !found.metadata?.deletionTimestamp) return;
    if (found) {
      options.onProgress(`Waiting for the old volume claim ${name} to go`);
      await pollUntil(signal, async () => (await read()) === null);
    }
    await withinQuota(options, () =>
      cluster
        .request((core, where) => core.createNamespacedPersistentVolumeClaim({ ...where, body }), signal)
        .catch(nullOn(409)),
    );
  }
}

import type { Backend, Enclosure, Host } from "./backend.ts";
import { SandboxError } from "./sandbox.ts";

/** The last use of each workspace. Shared by all backends, since each task chooses its own. */
const leases = new Map<string, Promise<Enclosure | undefined>>();

/** Makes sure that a workspace's sandbox has stopped before the workspace is used again or removed. */
export function withLeases(backend: Backend, host: Host): Backend {
  async function take<T extends Enclosure | undefined>(workspace: string, use: () => Promise<T>): Promise<T> {
    checkName(workspace, "workspace");
    const key = `${host.folder}\0${workspace}`;
    const result = Promise.resolve(leases.get(key))
      .then((previous) => previous?.stop())
      .then(use);
    const lease = result.catch(() => undefined);
    leases.set(key, lease);
    void lease
      .then((enclosure) => enclosure?.closed)
      .then(() => leases.get(key) === lease && leases.delete(key));
    return result;
  }

  return {
    ...backend,
    async start(spec, options) {
      if (spec.cache !== null) checkName(spec.cache, "cache");
      if (spec.fillsCacheFrom !== undefined) checkName(spec.fillsCacheFrom, "workspace");
      return take(spec.workspace, () => backend.start(spec, options));
    },
    async removeWorkspace(workspace) {
      await take(workspace, () => backend.removeWorkspace(workspace).then(() => undefined));
    },
  };
}

/** These become the names of folders and volumes. */
function checkName(name: string, what: string): void {
  if (/^\w[\w.-]{0,127}$/.test(name)) return;
  throw new SandboxError(
    `${JSON.stringify(name)} cannot name a ${what}: use letters, digits, ".", "_" and "-".`,
  );
}

import type { Backend, SandboxProcesses, Host, Probe, Unusable } from "./backend.ts";
import { SandboxError } from "./sandbox.ts";

/** A new backend is its own code and an entry here. The config, `doctor` and the engine know no other list. */
export const BACKENDS: Record<string, BackendEntry> = {
  docker: {
    probe: async (host) => (await import("./backends/docker/backend.ts")).probeDocker(host),
    automatic: true,
    images: "builds",
  },
  bubblewrap: {
    probe: async (host) =>
      (await import("./requirements.ts")).withLocalPrograms(host, { isolates: true }, async () =>
        (await import("./backends/bubblewrap.ts")).probeBubblewrap(host),
      ),
    automatic: true,
  },
  kubernetes: {
    probe: async (host) => (await import("./backends/kubernetes/backend.ts")).probeKubernetes(host),
    images: "pulls",
  },
  none: {
    probe: async (host) =>
      (await import("./requirements.ts")).withLocalPrograms(host, { isolates: false }, async () => ({
        backend: (await import("./backends/none.ts")).noSandbox(host),
        detail: "",
      })),
  },
};

export const BACKEND_CHOICES = ["auto", ...Object.keys(BACKENDS)];

const AUTOMATIC = Object.keys(BACKENDS).filter((name) => BACKENDS[name]?.automatic);

const WITHOUT_SANDBOX =
  "Or set PITWALL_SANDBOX=none to run commands directly on this machine, with strict approvals.";

/** The last use of each workspace. Shared by all backends, since each task chooses its own. */
const leases = new Map<string, Promise<SandboxProcesses | undefined>>();

interface BackendEntry {
  /** Loads the backend's code, and finds out whether it can be used. */
  probe(host: Host): Promise<Probe>;
  /** `auto` tries these, in this order. */
  automatic?: true;
  /** It runs images, and with them services. One that only `pulls` cannot use a bundled image or a Dockerfile. */
  images?: "builds" | "pulls";
}

export interface BackendReport {
  name: string;
  ok: boolean;
  detail: string;
  fix: string | null;
}

/** `auto` never gives `none` or a cluster: only a person can choose those. */
export async function chooseBackend(choice: string, host: Host): Promise<Backend> {
  const reasons: string[] = [];
  for (const name of choice === "auto" ? AUTOMATIC : [choice]) {
    const probe = await probeOf(name, host);
    if ("backend" in probe) return withLeases(probe.backend, host);
    reasons.push(describeUnusable(name, probe));
  }
  const lines =
    choice === "auto"
      ? ["No sandbox is available.", ...reasons, WITHOUT_SANDBOX]
      : ["The chosen sandbox is not available.", ...reasons];
  throw new SandboxError(lines.join("\n"));
}

/** The backends that `auto` chooses from. */
export function probeBackends(host: Host): Promise<BackendReport[]> {
  return Promise.all(
    AUTOMATIC.map(async (name) => {
      const probe = await probeOf(name, host);
      return { name, ok: "backend" in probe, detail: probe.detail, fix: "fix" in probe ? probe.fix : null };
    }),
  );
}

async function probeOf(name: string, host: Host): Promise<Probe> {
  const unknown = { detail: "this version of pitwall has no such backend", fix: "Choose another." };
  return (await BACKENDS[name]?.probe(host)) ?? unknown;
}

function describeUnusable(name: string, { detail, fix }: Unusable): string {
  return `  ${name}: ${detail}\n${fix.replace(/^/gm, "    ")}`;
}

/** Makes sure that a workspace's sandbox has stopped before the workspace is used again or removed. */
function withLeases(backend: Backend, host: Host): Backend {
  async function lease<T extends SandboxProcesses | undefined>(
    workspace: string,
    use: () => Promise<T>,
  ): Promise<T> {
    checkName(workspace, "workspace");
    const key = `${host.folder}\0${workspace}`;
    const result = Promise.resolve(leases.get(key))
      .then((previous) => previous?.stop())
      .then(use);
    const settled = result.catch(() => undefined);
    leases.set(key, settled);
    void settled
      .then((processes) => processes?.closed)
      .then(() => leases.get(key) === settled && leases.delete(key));
    return result;
  }

  return {
    ...backend,
    async start(spec, options) {
      if (spec.cache !== null) checkName(spec.cache, "cache");
      if (spec.fillsCacheFrom !== undefined) checkName(spec.fillsCacheFrom, "workspace");
      return lease(spec.workspace, () => backend.start(spec, options));
    },
    async removeWorkspace(workspace) {
      await lease(workspace, () => backend.removeWorkspace(workspace).then(() => undefined));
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

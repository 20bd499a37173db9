import { tmpdir } from "node:os";
import type { Host } from "../../src/sandbox/backend.ts";
import { connectToDocker } from "../../src/sandbox/backends/docker/client.ts";
import { ensureImage } from "../../src/sandbox/backends/docker/image.ts";
import { probeBackends } from "../../src/sandbox/registry.ts";

/** scripts/with-kubernetes.sh has started a cluster. The other backends have runs of their own. */
export const onCluster = process.env.PITWALL_TEST_CLUSTER !== undefined;

/** Likewise for scripts/with-remote-docker.sh, whose engine can only keep volumes. */
export const onRemoteDocker = process.env.PITWALL_TEST_SSH_PORT !== undefined;

const KUBERNETES = { reserve: 0.02, cacheStorageClass: "folders", abandonSeconds: 20 };

export function hostAt(folder: string, overrides: Partial<Host> = {}): Host {
  return {
    folder,
    env: { ...process.env } as Host["env"],
    dockerWorkspaces: "auto",
    kubernetes: KUBERNETES,
    ...overrides,
  };
}

/** The backends that work here. Throws when there is none, or when Docker is required and missing. */
export async function availableBackends(): Promise<string[]> {
  if (onCluster) return ["kubernetes"];
  if (onRemoteDocker) return ["docker"];
  const reports = await probeBackends(hostAt(tmpdir()));
  const working = reports.filter(({ ok }) => ok).map(({ name }) => name);
  const lacksDocker = process.env.PITWALL_TEST_DOCKER === "required" && !working.includes("docker");
  if (lacksDocker || working.length === 0) {
    const failures = reports
      .filter(({ ok }) => !ok)
      .map(({ name, detail, fix }) => `${name}: ${detail}\n${fix}`);
    throw new Error(`The tests lack a sandbox that they need.\n${failures.join("\n")}`);
  }
  if (working.includes("docker")) await baseImage();
  return working.sort();
}

/** Built as a test file loads, since a download can take longer than any one test may. */
export async function baseImage() {
  const host = hostAt(tmpdir());
  const engine = await connectToDocker(host);
  if ("fix" in engine) throw new Error(engine.detail);
  return ensureImage(engine, host, { kind: "bundled", name: "base", args: {} }, { onProgress() {} });
}

import {
  type Backend,
  type Enclosure,
  type Host,
  type Limits,
  type Probe,
  SCRATCH_PATH,
  type StartOptions,
} from "../../backend.ts";
import { POLLED_DISK } from "../../quotas/watch.ts";
import { SandboxError, SandboxLost } from "../../sandbox.ts";
import { checkServices, forwardsOf } from "../../services.ts";
import { CACHE_PATH, type SandboxSpec } from "../../spec.ts";
import { unlessAborted } from "../../waiting.ts";
import { answered, connectToDocker, type DockerEngine, isCut, reasonOf } from "./client.ts";
import { stopWhenHostIsSilent } from "./heartbeat.ts";
import { ensureImage } from "./image.ts";
import { Pod, removeLeftovers } from "./pod.ts";
import { startRelay, startSandboxContainer } from "./sandbox.ts";
import { startServices } from "./services.ts";
import { DockerStorage, labelsOf } from "./storage.ts";
import { copyWorkspaceFolder } from "../folders.ts";
import { volumeCaches } from "../volume-caches.ts";

/** What a server or a virtual machine needs for its own kernel and for Docker. */
const VM_OVERHEAD_BYTES = 2 ** 29;

export async function probeDocker(host: Host): Promise<Probe> {
  const engine = await connectToDocker(host);
  if ("fix" in engine) return engine;
  const { docker, info } = engine;
  const storage = new DockerStorage(engine, host);
  async function removeWorkspace(workspace: string): Promise<void> {
    await answered(removeLeftovers(docker, labelsOf(host, workspace)));
    await answered(storage.removeWorkspace(workspace));
  }

  const backend: Backend = {
    name: "docker",
    limits: limitsOf(engine),
    remote: engine.isElsewhere,
    capacity: (memoryBytes) =>
      engine.isElsewhere
        ? Math.max(1, Math.floor((info.MemTotal - VM_OVERHEAD_BYTES) / memoryBytes))
        : Infinity,
    cachePath: () => CACHE_PATH,
    sharesCaches: true,
    caches: volumeCaches(docker, host),
    start: (spec, options) =>
      explained("start the sandbox", start(engine, host, spec, options), options.signal),
    listWorkspaces: () => explained("list the workspaces", answered(storage.listWorkspaces())),
    removeWorkspace: (workspace) => explained("remove the workspace", removeWorkspace(workspace)),
    ...(storage.usesFolders && {
      copyWorkspace: (from, to, signal) => copyWorkspaceFolder(host, from, to, signal),
    }),
    stopLeftovers: () => explained("stop old sandboxes", answered(removeLeftovers(docker, labelsOf(host)))),
  };
  return { backend, detail: `Docker ${info.ServerVersion} at ${engine.address}` };
}

function limitsOf({ info }: DockerEngine): Limits {
  const held = (enforced: boolean): Limits["cpus"] => ({
    enforced,
    how: enforced
      ? "the container's cgroup"
      : "this engine cannot; a rootless one needs cgroup v2 and systemd",
  });
  return {
    cpus: held(info.CpuCfsQuota),
    memory: held(info.MemoryLimit),
    processes: held(info.PidsLimit),
    disk: POLLED_DISK,
  };
}

async function start(
  engine: DockerEngine,
  host: Host,
  spec: SandboxSpec,
  options: StartOptions,
): Promise<Enclosure> {
  checkServices(spec.services);
  const image = await ensureImage(engine, host, spec.image, options);
  for (const service of spec.services)
    await ensureImage(engine, host, { kind: "named", name: service.image }, options);

  const labels = labelsOf(host, spec.workspace);
  const pod = new Pod(engine, labels, spec);
  if (engine.isRemote && !engine.address.startsWith("ssh:")) void stopWhenHostIsSilent(pod);
  const step = <T>(work: Promise<T>): Promise<T> =>
    unlessAborted(unlessAborted(work, pod.stopped), options.signal);
  try {
    await step(answered(removeLeftovers(engine.docker, labels)));
    const mounts = await answered(new DockerStorage(engine, host).mountsFor(spec));
    // Not cut short by the caller's signal, so that no container is still being made once this has failed.
    const sandbox = await unlessAborted(
      answered(startSandboxContainer(pod, spec, { image, mounts })),
      pod.stopped,
    );
    await step(startServices(pod, sandbox.container, spec.services, options));
    return {
      terminal: sandbox.terminal,
      pipes: sandbox.pipes,
      gauge: sandbox.gauge,
      relay: () => explained("start the relay", startRelay(pod, host, sandbox)),
      relayIsApart: !sandbox.hasPerl,
      forwards: forwardsOf(spec.services),
      scratch: SCRATCH_PATH,
      closed: pod.closed,
      stop: () => pod.stop(),
    };
  } catch (error) {
    await pod.stop();
    throw error;
  }
}

async function explained<T>(action: string, work: Promise<T>, signal?: AbortSignal): Promise<T> {
  try {
    return await work;
  } catch (error) {
    signal?.throwIfAborted();
    if (error instanceof SandboxError) throw error;
    throw new (isCut(error) ? SandboxLost : SandboxError)(`Docker could not ${action}: ${reasonOf(error)}`);
  }
}

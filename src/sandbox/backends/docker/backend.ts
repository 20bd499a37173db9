import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { Container, ContainerCreateOptions, MountSettings } from "dockerode";
import { packTar, type TarEntry } from "modern-tar";
import {
  type Backend,
  BOOTSTRAP,
  CACHE_PATH,
  HOME_PATH,
  type Host,
  type Limits,
  type Probe,
  PROGRAMS_PATH,
  type SandboxProcesses,
  type SandboxSpec,
  SCRATCH_PATH,
  type Service,
  type StartOptions,
} from "../../backend.ts";
import { POLLED_DISK } from "../../quotas.ts";
import { SandboxError, SandboxLost, WORKSPACE_PATH } from "../../sandbox.ts";
import { unlessAborted } from "../../unless-aborted.ts";
import { copyWorkspaceFolder } from "../folders.ts";
import {
  checkServices,
  forwardsOf,
  hostNamesOf,
  listens,
  SERVICE_READY_MS,
  watchPorts,
} from "../services.ts";
import { connectToDocker, type DockerEngine, isConnectionError, reasonOf, withTimeout } from "./client.ts";
import {
  ContainerGroup,
  execOnPipe,
  execOnTerminal,
  fileIn,
  lastLogLines,
  removeLeftovers,
  succeedsIn,
} from "./containers.ts";
import { ensureImage, findImage, platformName } from "./image.ts";
import { addReporter, freeMemory, REPORT_MEMORY } from "./memory.ts";
import { copyToVolume } from "./programs.ts";
import {
  assignments,
  CACHE_LABEL,
  DockerStorage,
  labelsOf,
  PROGRAMS_LABEL,
  volumeCaches,
} from "./storage.ts";

/** Says which tools the image has, on one line. */
const FIRST_PROCESS = `
for tool in git perl; do type -P $tool >/dev/null && tools+=" $tool"; done
echo "$tools"
${REPORT_MEMORY}`;

const SERVICE_POLL_MS = { first: 50, longest: 1000 };

/** What a stock database's entry point needs to take over its data folder and become its own user. */
const SERVICE_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID", "NET_BIND_SERVICE"];

const HEARTBEAT_MS = 15_000;
const HEARTBEAT_TIMEOUT_MS = 45_000;

export interface SandboxContainer extends Pick<SandboxProcesses, "terminal" | "pipes" | "meter"> {
  container: Container;
  hasPerl: boolean;
}

export async function probeDocker(host: Host): Promise<Probe> {
  const engine = await connectToDocker(host);
  if ("fix" in engine) return engine;
  const { docker, info } = engine;
  const storage = new DockerStorage(engine, host);
  async function removeWorkspace(workspace: string): Promise<void> {
    await withTimeout(removeLeftovers(docker, labelsOf(host, workspace)));
    await withTimeout(storage.removeWorkspace(workspace));
  }

  const backend: Backend = {
    name: "docker",
    limits: limitsOf(engine),
    remote: engine.isElsewhere,
    freeMemory: () => freeMemory(engine),
    cachePath: () => CACHE_PATH,
    sharesCaches: true,
    caches: volumeCaches(docker, host, CACHE_LABEL),
    programCopies: volumeCaches(docker, host, PROGRAMS_LABEL),
    async toolsOf({ image, services }) {
      const sources = [image, ...services.map(({ image: name }) => ({ kind: "named", name }) as const)];
      // Starting the sandbox says what is wrong.
      const ids = await Promise.all(
        sources.map((source) => findImage(engine, host, source).catch(() => null)),
      );
      return ids.includes(null) ? null : ids.join();
    },
    start: (spec, options) =>
      withDockerErrors("start the sandbox", start(engine, host, spec, options), options.signal),
    listWorkspaces: () => withDockerErrors("list the workspaces", withTimeout(storage.listWorkspaces())),
    removeWorkspace: (workspace) => withDockerErrors("remove the workspace", removeWorkspace(workspace)),
    removeSignIn: (name) => withDockerErrors("remove the sign-in", withTimeout(storage.removeSignIn(name))),
    ...(storage.usesFolders && {
      copyWorkspace: (from, to, signal) => copyWorkspaceFolder(host, from, to, signal),
    }),
    stopLeftovers: () =>
      withDockerErrors("stop old sandboxes", withTimeout(removeLeftovers(docker, labelsOf(host)))),
  };
  return { backend, detail: `Docker ${info.ServerVersion} at ${engine.address}` };
}

async function start(
  engine: DockerEngine,
  host: Host,
  spec: SandboxSpec,
  options: StartOptions,
): Promise<SandboxProcesses> {
  checkServices(spec.services);
  const image = await ensureImage(engine, host, spec.image, options);
  for (const { image: name, platform } of spec.services)
    await ensureImage(engine, host, { kind: "named", name, platform }, options);

  const labels = labelsOf(host, spec.workspace);
  const group = new ContainerGroup(engine, labels, spec);
  if (engine.isRemote && !engine.address.startsWith("ssh:")) void stopWhenHostIsSilent(group);
  const step = <T>(work: Promise<T>): Promise<T> =>
    unlessAborted(unlessAborted(work, group.stopped), options.signal);
  try {
    await step(withTimeout(removeLeftovers(engine.docker, labels)));
    const storage = new DockerStorage(engine, host);
    const [own, programs] = await withTimeout(
      Promise.all([storage.mountsFor(spec), storage.programsMount()]),
    );
    const mounts = [...own, programs];
    // Not cut short by the caller's signal, so that no container is still being made once this has failed.
    const sandbox = await unlessAborted(
      withTimeout(startSandboxContainer(group, spec, { image, mounts })),
      group.stopped,
    );
    await step(startServices(group, sandbox.container, spec.services, options));
    return {
      terminal: sandbox.terminal,
      async secondTerminal() {
        const opening = withTimeout(execOnTerminal(sandbox.container));
        const terminal = await withDockerErrors("open a second terminal", opening);
        group.hold(terminal.stream);
        return terminal;
      },
      pipes: sandbox.pipes,
      meter: sandbox.meter,
      relay: () => withDockerErrors("start the relay", startRelay(group, host, sandbox)),
      hasRelayContainer: !sandbox.hasPerl,
      forwards: forwardsOf(spec.services),
      async showProgram(name, { signal, onBytes }) {
        if (programs.Type === "volume") {
          const to = { engine, host, container: sandbox.container, image, quotas: spec, volume: programs };
          await withDockerErrors(
            "copy the agent's program",
            unlessAborted(copyToVolume(to, name, onBytes), signal),
            signal,
          );
        }
        return `${PROGRAMS_PATH}/${name}`;
      },
      scratch: SCRATCH_PATH,
      closed: group.closed,
      stop: () => group.stop(),
    };
  } catch (error) {
    await group.stop();
    throw error;
  }
}

/** Starts the container that the agent works in. */
export async function startSandboxContainer(
  group: ContainerGroup,
  spec: SandboxSpec,
  { image, mounts }: { image: string; mounts: MountSettings[] },
): Promise<SandboxContainer> {
  const missingTool = (tool: string): SandboxError =>
    new SandboxError(`The image ${image} has no ${tool}. A sandbox image needs bash and git.`);
  const { user, info } = group.engine;
  const tied = tiedToEngine(group.engine, image, ["bash", "--norc", "-c", FIRST_PROCESS]);
  const container = await group.create("sandbox", {
    ...tied,
    Hostname: "sandbox",
    WorkingDir: WORKSPACE_PATH,
    Env: assignments({ HOME: HOME_PATH, ...spec.env }),
    HostConfig: {
      ...tied.HostConfig,
      Mounts: mounts,
      ExtraHosts: ["sandbox", ...hostNamesOf(spec.services)].map((name) => `${name}:127.0.0.1`),
      Ulimits: [{ Name: "fsize", Soft: spec.diskBytes, Hard: spec.diskBytes }],
      // So that the counters in /sys/fs/cgroup are its own, as they always are with version 1.
      ...(info.CgroupVersion === "2" && { CgroupnsMode: "private" }),
    },
  });
  await addUserAndFolders(container, user, mounts);

  const firstProcess = await group.run(container).catch((error: unknown) => {
    throw /["`]bash["`]/.test(reasonOf(error)) ? missingTool("bash") : error;
  });
  group.stopWith(firstProcess);
  const tools = await new Promise<string>((resolve) =>
    firstProcess.once("data", (line) => resolve(String(line))),
  );
  if (!tools.includes("git")) throw missingTool("git");
  addReporter(group.engine, firstProcess);

  const onPipe = async (): Promise<Duplex> => group.hold(await execOnPipe(container));
  const [terminal, meter, ...pipes] = await Promise.all([
    execOnTerminal(container),
    onPipe(),
    onPipe(),
    onPipe(),
  ]);
  group.hold(terminal.stream);
  return { container, terminal, meter, pipes, hasPerl: tools.includes("perl") };
}

/** The first process's input closes when the engine dies, and the container goes with it. */
function tiedToEngine({ user }: DockerEngine, image: string, command: string[]): ContainerCreateOptions {
  return {
    Image: image,
    Entrypoint: command,
    Cmd: [],
    OpenStdin: true,
    StdinOnce: true,
    User: `${user.uid}:${user.gid}`,
    HostConfig: { AutoRemove: true, LogConfig: { Type: "none", Config: {} } },
  };
}

/**
 * Gives the person's uid its home in /etc/passwd, where Java and ssh look for it, and makes its folders, from outside, since nothing inside has the
 * capability.
 */
async function addUserAndFolders(
  container: Container,
  { uid, gid }: DockerEngine["user"],
  mounts: MountSettings[],
): Promise<void> {
  const volumes = mounts
    .filter(({ Type, ReadOnly }) => Type === "volume" && !ReadOnly)
    .map(({ Target }) => Target);
  const folders = [HOME_PATH, SCRATCH_PATH, ...volumes];
  const entries: TarEntry[] = folders.map((folder) => ({
    header: { name: `${folder.slice(1)}/`, type: "directory", size: 0, uid, gid },
  }));

  const file = await fileIn(container, "/etc/passwd");
  const passwd = Buffer.from(file?.data ?? []).toString();
  const isPlainFile = !file || file.header.type === "file";
  if (isPlainFile) {
    const homeField = new RegExp(`^([^:\\n]*:[^:\\n]*:${uid}:[^:\\n]*:[^:\\n]*:)[^:\\n]*`, "m");
    const body = Buffer.from(
      homeField.test(passwd)
        ? passwd.replace(homeField, `$1${HOME_PATH}`)
        : `agent:x:${uid}:${gid}::${HOME_PATH}:/bin/bash\n${passwd}`,
    );
    entries.push({ header: { name: "etc/passwd", size: body.length }, body });
  }
  await container.putArchive(Buffer.from(await packTar(entries)), { path: "/" });
}

/** The relay needs Perl. Where the sandbox's image has none, the base image runs it alongside. */
export async function startRelay(
  group: ContainerGroup,
  host: Host,
  sandbox: SandboxContainer,
): Promise<Duplex> {
  if (sandbox.hasPerl) return group.hold(await withTimeout(execOnPipe(sandbox.container)));
  const options = { onProgress: () => undefined, signal: group.stopped };
  const image = await ensureImage(group.engine, host, { kind: "bundled", name: "base", args: {} }, options);
  return withTimeout(
    group.create("relay", tiedToEngine(group.engine, image, BOOTSTRAP)).then((relay) => group.run(relay)),
  );
}

/** Starts the services in the sandbox's network, and waits until all are ready. */
export async function startServices(
  group: ContainerGroup,
  sandbox: Container,
  services: Service[],
  { onProgress }: StartOptions,
): Promise<void> {
  if (services.length === 0) return;
  onProgress(`Starting ${services.map(({ name }) => name).join(", ")}`);
  const pipe = group.hold(await withTimeout(execOnPipe(sandbox)));
  const listening = watchPorts(pipe);
  const ready = new Map<string, Promise<void>>();
  for (const service of services) {
    const needed = Promise.all((service.dependsOn ?? []).flatMap((name) => ready.get(name) ?? []));
    ready.set(
      service.name,
      needed.then(() => startService(group, service, listening)),
    );
  }
  await Promise.all(ready.values());
  pipe.destroy();
}

async function startService(
  group: ContainerGroup,
  service: Service,
  listening: () => Promise<number[]>,
): Promise<void> {
  const container = await withTimeout(
    group.create("service", {
      Image: service.image,
      Env: assignments(service.env),
      ...(service.platform && { platform: platformName(service.platform) }),
      ...(service.entrypoint && { Entrypoint: service.entrypoint }),
      ...(service.command && { Cmd: service.command }),
      HostConfig: {
        CapAdd: SERVICE_CAPABILITIES,
        LogConfig: { Type: "json-file", Config: { "max-size": "1m" } },
      },
    }),
  );
  const deadline = AbortSignal.timeout(SERVICE_READY_MS);
  try {
    await unlessAborted(startAndAwaitReady(container, service, listening), deadline);
  } catch (error) {
    group.stopped.throwIfAborted();
    if (isConnectionError(error)) throw error;
    const reason = deadline.aborted ? `it was not ready after ${SERVICE_READY_MS / 1000} s` : reasonOf(error);
    const log = await withTimeout(lastLogLines(container)).catch(() => []);
    const lines = [`The service ${service.name} (${service.image}) did not start: ${reason}.`];
    throw new SandboxError([...lines, ...log.map((line) => `  ${line}`)].join("\n"));
  }
}

async function startAndAwaitReady(
  container: Container,
  service: Service,
  listening: () => Promise<number[]>,
): Promise<void> {
  async function isReady(): Promise<boolean> {
    if (!listens(service, await listening())) return false;
    return !service.healthcheck || succeedsIn(container, service.healthcheck).catch(() => false);
  }

  await container.start();
  for (let pause = SERVICE_POLL_MS.first; !(await isReady()); pause *= 1.5) {
    const { State } = await container.inspect();
    if (State.OOMKilled && !State.Running) throw new Error("it ran out of memory");
    if (!State.Running) throw new Error(`it exited with code ${State.ExitCode}`);
    await sleep(Math.min(pause, SERVICE_POLL_MS.longest));
  }
}

/** TCP takes a quarter of an hour to give up on a host that has vanished. ssh notices by itself. */
export async function stopWhenHostIsSilent(group: ContainerGroup): Promise<void> {
  while (!group.stopped.aborted) {
    await sleep(HEARTBEAT_MS, undefined, { ref: false });
    // An outright failure may be this one connection's alone. The sandbox's own streams tell the rest.
    const answer = group.engine.docker.ping().catch(() => undefined);
    await unlessAborted(answer, AbortSignal.timeout(HEARTBEAT_TIMEOUT_MS)).catch(() => group.stop());
  }
}

function limitsOf({ info }: DockerEngine): Limits {
  const limit = (enforced: boolean, controller: string): Limits["cpus"] => ({
    enforced,
    how: enforced
      ? "the container's cgroup"
      : `this engine cannot; a rootless one needs cgroup v2, and systemd to delegate the ${controller} controller`,
  });
  return {
    cpus: limit(info.CpuCfsQuota, "cpu"),
    memory: limit(info.MemoryLimit, "memory"),
    processes: limit(info.PidsLimit, "pids"),
    disk: POLLED_DISK,
  };
}

async function withDockerErrors<T>(action: string, work: Promise<T>, signal?: AbortSignal): Promise<T> {
  try {
    return await work;
  } catch (error) {
    signal?.throwIfAborted();
    if (error instanceof SandboxError) throw error;
    throw new (isConnectionError(error) ? SandboxLost : SandboxError)(
      `Docker could not ${action}: ${reasonOf(error)}`,
    );
  }
}

import type { Duplex } from "node:stream";
import { buffer } from "node:stream/consumers";
import type { Container, ContainerCreateOptions, MountSettings } from "dockerode";
import {
  BOOTSTRAP,
  type Enclosure,
  HOME_PATH,
  type Host,
  SCRATCH_PATH,
  WAIT_FOR_ENGINE,
} from "../../backend.ts";
import { SandboxError, WORKSPACE_PATH } from "../../sandbox.ts";
import type { SandboxSpec } from "../../spec.ts";
import { answered, type DockerEngine, reasonOf, unlessMissing } from "./client.ts";
import { execOnPipe, execOnTerminal } from "./exec.ts";
import { ensureImage } from "./image.ts";
import type { Pod } from "./pod.ts";
import { assignments } from "./storage.ts";
import { firstFileOf, packTar, type TarEntry } from "../tar.ts";

/** Says which tools the image has, on one line. */
const FIRST_PROCESS = `
for tool in git perl; do type -P $tool >/dev/null && tools+=" $tool"; done
echo "$tools"
${WAIT_FOR_ENGINE}`;

export interface SandboxContainer extends Pick<Enclosure, "terminal" | "pipes" | "gauge"> {
  container: Container;
  hasPerl: boolean;
}

/** Starts the container that the agent works in. */
export async function startSandboxContainer(
  pod: Pod,
  spec: SandboxSpec,
  { image, mounts }: { image: string; mounts: MountSettings[] },
): Promise<SandboxContainer> {
  const lacks = (tool: string): SandboxError =>
    new SandboxError(`The image ${image} has no ${tool}. A sandbox image needs bash and git.`);
  const { user, info } = pod.engine;
  const tied = tiedToEngine(pod.engine, image, ["bash", "--norc", "-c", FIRST_PROCESS]);
  const container = await pod.create("sandbox", {
    ...tied,
    Hostname: "sandbox",
    WorkingDir: WORKSPACE_PATH,
    Env: assignments({ HOME: HOME_PATH, ...spec.env }),
    HostConfig: {
      ...tied.HostConfig,
      Mounts: mounts,
      ExtraHosts: ["sandbox", ...spec.services.map(({ name }) => name)].map((name) => `${name}:127.0.0.1`),
      Ulimits: [{ Name: "fsize", Soft: spec.diskBytes, Hard: spec.diskBytes }],
      // So that the counters in /sys/fs/cgroup are its own, as they always are with version 1.
      ...(info.CgroupVersion === "2" && { CgroupnsMode: "private" }),
    },
  });
  await furnish(container, user, mounts);

  const lifeline = await pod.run(container).catch((error: unknown) => {
    throw /["`]bash["`]/.test(reasonOf(error)) ? lacks("bash") : error;
  });
  pod.stopWith(lifeline);
  const tools = await new Promise<string>((resolve) =>
    lifeline.once("data", (line) => resolve(String(line))),
  );
  if (!tools.includes("git")) throw lacks("git");

  const onPipe = async (): Promise<Duplex> => pod.hold(await execOnPipe(container));
  const [terminal, gauge, ...pipes] = await Promise.all([
    execOnTerminal(container),
    onPipe(),
    onPipe(),
    onPipe(),
  ]);
  pod.hold(terminal.stream);
  return { container, terminal, gauge, pipes, hasPerl: tools.includes("perl") };
}

/** The relay needs Perl. Where the sandbox's image has none, the base image runs it alongside. */
export async function startRelay(pod: Pod, host: Host, sandbox: SandboxContainer): Promise<Duplex> {
  if (sandbox.hasPerl) return pod.hold(await answered(execOnPipe(sandbox.container)));
  const quietly = { onProgress: () => undefined, signal: pod.stopped };
  const image = await ensureImage(pod.engine, host, { kind: "bundled", name: "base", args: {} }, quietly);
  return answered(
    pod.create("relay", tiedToEngine(pod.engine, image, BOOTSTRAP)).then((relay) => pod.run(relay)),
  );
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

/** Gives the person's uid a name and its folders. Nothing inside has the capability to do that. */
async function furnish(
  container: Container,
  { uid, gid }: DockerEngine["user"],
  mounts: MountSettings[],
): Promise<void> {
  const volumes = mounts
    .filter(({ Type, ReadOnly }) => Type === "volume" && !ReadOnly)
    .map(({ Target }) => Target);
  const folders = [HOME_PATH, SCRATCH_PATH, ...volumes];
  const entries: TarEntry[] = folders.map((folder) => ({ name: `${folder.slice(1)}/`, uid, gid }));

  const archive = await container.getArchive({ path: "/etc/passwd" }).catch(unlessMissing);
  const passwd = archive ? firstFileOf(await buffer(archive)) : "";
  if (passwd !== null && !new RegExp(`^[^:]*:[^:]*:${uid}:`, "m").test(passwd)) {
    entries.push({ name: "etc/passwd", content: `agent:x:${uid}:${gid}::${HOME_PATH}:/bin/bash\n${passwd}` });
  }
  await container.putArchive(packTar(entries), { path: "/" });
}

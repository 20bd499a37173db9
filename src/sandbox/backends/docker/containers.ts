// A sandbox's containers, and the streams to processes in them.
import { Duplex } from "node:stream";
import { buffer } from "node:stream/consumers";
import { finished } from "node:stream/promises";
import { Socket } from "node:net";
import { stripVTControlCharacters } from "node:util";
import type Docker from "dockerode";
import type { Container, ContainerCreateOptions, HostConfig } from "dockerode";
import { type ParsedTarEntryWithData, unpackTar } from "modern-tar";
import { BOOTSTRAP, type Quotas, DETACHED_SIZE, type Terminal, TERMINAL_BOOTSTRAP } from "../../backend.ts";
import { sandboxGone } from "../../channels.ts";
import { type DockerEngine, unlessMissing } from "./client.ts";
import { assignments, type Labels } from "./storage.ts";

const ROLE_LABEL = "pitwall.role";
const STOP_TIMEOUT_MS = 60_000;

/** The containers that this process has started, which are therefore not leftovers. */
const ownContainers = new Set<string>();

/** Docker holds back the first of these until it sees the next key. Its default would delay Ctrl-P. */
const DETACH_KEYS = "ctrl-],ctrl-^,ctrl-_,ctrl-],ctrl-^,ctrl-_";

const FRAME_HEADER_BYTES = 8;

const LOG_LINES = 10;

const ATTACH_STDIO = { AttachStdin: true, AttachStdout: true };

type Role = "sandbox" | "relay" | "service" | "copy";

/** One sandbox's containers. They share a network that has only a loopback, and are removed together. */
export class ContainerGroup {
  readonly closed: Promise<void>;
  private readonly stopping = new AbortController();
  private readonly members: { id: string; role: Role }[] = [];
  private readonly streams: Duplex[] = [];

  constructor(
    readonly engine: DockerEngine,
    private readonly labels: Labels,
    private readonly quotas: Quotas,
  ) {
    this.closed = new Promise((resolve) =>
      this.stopped.addEventListener("abort", () => resolve(this.removeMembers())),
    );
  }

  get stopped(): AbortSignal {
    return this.stopping.signal;
  }

  /** The sandbox comes first, and the others join its network. Each gets the quotas to itself. */
  async create(role: Role, settings: ContainerCreateOptions): Promise<Container> {
    const [first] = this.members;
    const container = await this.engine.docker.createContainer({
      ...settings,
      Healthcheck: { Test: ["NONE"] },
      Labels: { ...this.labels, [ROLE_LABEL]: role },
      HostConfig: {
        NetworkMode: first ? `container:${first.id}` : "none",
        CapDrop: ["ALL"],
        SecurityOpt: ["no-new-privileges"],
        ...limitsFor(this.quotas, this.engine.info),
        ...settings.HostConfig,
      },
    });
    if (this.stopped.aborted) await remove(container);
    this.stopped.throwIfAborted();
    ownContainers.add(container.id);
    this.members.push({ id: container.id, role });
    return container;
  }

  /** Starts a container, and returns its first process's input and output. */
  async run(container: Container): Promise<Duplex> {
    const pipe = this.hold(await attachToFirstProcess(container));
    await container.start();
    return pipe;
  }

  /** Closes a stream when the group stops. */
  hold(stream: Duplex): Duplex {
    if (this.stopped.aborted) stream.destroy();
    this.streams.push(stream);
    return stream;
  }

  stopWith(stream: Duplex): void {
    const stop = (): Promise<void> => this.stop();
    void finished(stream, { writable: false }).then(stop, stop);
  }

  stop(): Promise<void> {
    this.stopping.abort(sandboxGone());
    return this.closed;
  }

  private async removeMembers(): Promise<void> {
    // Should Docker not answer, closing the streams still ends the sandbox, and the rest become leftovers.
    await removeAll(this.engine.docker, this.members).catch(() => undefined);
    for (const stream of this.streams) stream.destroy();
    for (const { id } of this.members) ownContainers.delete(id);
  }
}

/** Removes the containers that carry all of these labels and belong to no group of this process. */
export async function removeLeftovers(docker: Docker, labels: Labels): Promise<void> {
  const found = await docker.listContainers({ all: true, filters: { label: assignments(labels) } });
  const members = found.map(({ Id, Labels }) => ({ id: Id, role: Labels[ROLE_LABEL] }));
  await removeAll(
    docker,
    members.filter(({ id }) => !ownContainers.has(id)),
  );
}

async function attachToFirstProcess(container: Container): Promise<Duplex> {
  const socket = await container.attach({ stream: true, stdin: true, stdout: true, hijack: true });
  if (!(socket instanceof Duplex)) throw new Error("it did not hand over the connection");
  return demultiplex(socket);
}

export async function execOnTerminal(container: Container): Promise<Terminal> {
  const exec = await container.exec({
    ...ATTACH_STDIO,
    Cmd: TERMINAL_BOOTSTRAP,
    Tty: true,
    DetachKeys: DETACH_KEYS,
  });
  const stream = await exec.start({ hijack: true, stdin: true, Tty: true });
  disableNagle(stream);
  stream.on("error", () => undefined);
  let resized: Promise<unknown> = exec
    .resize({ w: DETACHED_SIZE.cols, h: DETACHED_SIZE.rows })
    .catch((error: unknown) => {
      // Podman's word for success, which dockerode does not expect.
      if ((error as { statusCode?: number }).statusCode !== 201) throw error;
    });
  await resized;
  return {
    stream,
    // One after another, so that the last size wins. It fails only when the sandbox is gone.
    async resize({ cols, rows }) {
      // Keys wait for the new size, or a program could be resized just as it starts.
      stream.cork();
      resized = resized.then(() => exec.resize({ w: cols, h: rows })).catch(() => undefined);
      await resized;
      stream.uncork();
    },
  };
}

export async function execOnPipe(container: Container): Promise<Duplex> {
  const exec = await container.exec({ ...ATTACH_STDIO, Cmd: BOOTSTRAP });
  return demultiplex(await exec.start({ hijack: true, stdin: true }));
}

export async function succeedsIn(container: Container, command: string[]): Promise<boolean> {
  const exec = await container.exec({ Cmd: command, AttachStdout: true, AttachStderr: true });
  await finished((await exec.start({})).resume(), { writable: false });
  return (await exec.inspect()).ExitCode === 0;
}

/** The container need not run. */
export async function fileIn(
  container: Container,
  path: string,
): Promise<ParsedTarEntryWithData | undefined> {
  const archive = await container.getArchive({ path }).catch(unlessMissing);
  return archive ? (await unpackTar(await buffer(archive)))[0] : undefined;
}

export async function lastLogLines(container: Container): Promise<string[]> {
  const frames = await container.logs({ stdout: true, stderr: true, tail: LOG_LINES });
  const parts: Buffer[] = [];
  takeFrames(frames, (part) => parts.push(part));
  return plainLines(Buffer.concat(parts).toString());
}

/** What a container printed, as lines that are safe to show. */
export function plainLines(text: string): string[] {
  return stripVTControlCharacters(text)
    .replaceAll("\t", " ")
    .split(/\p{Cc}+/u)
    .map((line) => line.trim())
    .filter(Boolean);
}

function limitsFor({ cpus, memoryBytes, processes }: Quotas, info: DockerEngine["info"]): HostConfig {
  return {
    ...(info.CpuCfsQuota && { NanoCpus: Math.round(Math.min(cpus, info.NCPU) * 1e9) }),
    ...(info.MemoryLimit && { Memory: memoryBytes, MemorySwap: memoryBytes }),
    ...(info.PidsLimit && { PidsLimit: processes }),
    ShmSize: Math.floor(memoryBytes / 4),
  };
}

/** Sandboxes go last, since Podman keeps a container whose network another one uses. */
async function removeAll(docker: Docker, members: { id: string; role?: string }[]): Promise<void> {
  for (const sandboxes of [false, true]) {
    const round = members.filter(({ role }) => (role === "sandbox") === sandboxes);
    await Promise.all(round.map(({ id }) => remove(docker.getContainer(id))));
  }
}

/** Takes the container's anonymous volumes with it. */
async function remove(container: Container): Promise<void> {
  const abortSignal = AbortSignal.timeout(STOP_TIMEOUT_MS);
  const options = { force: true, v: true, abortSignal };
  try {
    await container.remove(options).catch(unlessMissing);
  } catch (error) {
    // A conflict means that Docker is already removing it.
    if ((error as { statusCode?: number }).statusCode !== 409) throw error;
    await container.wait({ condition: "removed", abortSignal }).catch(unlessMissing);
  }
}

/** Keys and requests are small writes, which TCP would otherwise delay. */
function disableNagle(stream: Duplex): void {
  if (stream instanceof Socket) stream.setNoDelay();
}

/** Output without a terminal comes in frames. dockerode's own reader would buffer them without limit. */
function demultiplex(socket: Duplex): Duplex {
  disableNagle(socket);
  const pipe = new Duplex({
    read: () => socket.resume(),
    write: (bytes: Buffer, _encoding, done) => socket.write(bytes, done),
    destroy(error, done) {
      socket.destroy();
      done(error);
    },
  });
  let unread: Buffer = Buffer.alloc(0);
  socket.on("data", (bytes: Buffer) => {
    unread = takeFrames(Buffer.concat([unread, bytes]), (part) => pipe.push(part) || socket.pause());
  });
  for (const event of ["end", "error", "close"]) socket.on(event, () => pipe.destroy());
  return pipe.on("error", () => undefined);
}

/** Passes on the content of each whole frame, and returns what is left. */
function takeFrames(bytes: Buffer, take: (content: Buffer) => unknown): Buffer {
  let rest = bytes;
  while (rest.length >= FRAME_HEADER_BYTES) {
    const end = FRAME_HEADER_BYTES + rest.readUInt32BE(4);
    if (rest.length < end) break;
    take(rest.subarray(FRAME_HEADER_BYTES, end));
    rest = rest.subarray(end);
  }
  return rest;
}

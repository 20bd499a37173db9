import { finished, type Duplex } from "node:stream";
import type Docker from "dockerode";
import type { Container, ContainerCreateOptions, HostConfig } from "dockerode";
import { sandboxGone } from "../../channels/channel.ts";
import type { Quotas } from "../../spec.ts";
import { type DockerEngine, unlessMissing } from "./client.ts";
import { attachToFirstProcess } from "./exec.ts";
import { assignments, type Labels } from "./storage.ts";

const ROLE_LABEL = "pitwall.role";
const STOP_TIMEOUT_MS = 60_000;

type Role = "sandbox" | "relay" | "service";

/** The containers that this process has started, which are therefore not leftovers. */
const ours = new Set<string>();

/** One sandbox's containers. They share a network that has only a loopback, and they go together. */
export class Pod {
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
      this.stopped.addEventListener("abort", () => resolve(this.clear())),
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
    ours.add(container.id);
    this.members.push({ id: container.id, role });
    return container;
  }

  /** Starts a container, and returns its first process's input and output. */
  async run(container: Container): Promise<Duplex> {
    const pipe = this.hold(await attachToFirstProcess(container));
    await container.start();
    return pipe;
  }

  /** Closes a stream when the pod stops. */
  hold(stream: Duplex): Duplex {
    if (this.stopped.aborted) stream.destroy();
    this.streams.push(stream);
    return stream;
  }

  stopWith(stream: Duplex): void {
    finished(stream, { writable: false }, () => void this.stop());
  }

  stop(): Promise<void> {
    this.stopping.abort(sandboxGone());
    return this.closed;
  }

  private async clear(): Promise<void> {
    // Should Docker not answer, closing the streams still ends the sandbox, and the rest become leftovers.
    await removeAll(this.engine.docker, this.members).catch(() => undefined);
    for (const stream of this.streams) stream.destroy();
    for (const { id } of this.members) ours.delete(id);
  }
}

/** Removes the containers that carry all of these labels and belong to no pod of this process. */
export async function removeLeftovers(docker: Docker, labels: Labels): Promise<void> {
  const found = await docker.listContainers({ all: true, filters: { label: assignments(labels) } });
  const members = found.map(({ Id, Labels }) => ({ id: Id, role: Labels[ROLE_LABEL] }));
  await removeAll(
    docker,
    members.filter(({ id }) => !ours.has(id)),
  );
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

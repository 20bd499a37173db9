import { existsSync } from "node:fs";
import path from "node:path";
import { Duplex, Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { CoreV1Api, KubeConfig, User } from "@kubernetes/client-node";
import type { WebSocket } from "ws";
import { z } from "zod";
import type { Host, StartOptions, Unusable } from "../../backend.ts";
import { unlessAborted } from "../../unless-aborted.ts";
import { safeLine } from "./pod-status.ts";
import type { KubernetesSettings } from "./settings.ts";

const REQUEST_TIMEOUT_MS = 20_000;
/** Enough for an API server to restart. */
const MAX_OUTAGE_MS = 60_000;
/** An API server that has just started refuses everyone until it has loaded the roles. */
const WARM_UP_MS = 10_000;
const RETRY_MS = 1000;
const MAX_UNSENT_BYTES = 2 ** 26;
const STDIN = Buffer.of(0);

const Status = z.object({ message: z.string() });

/** Polled and not watched: a start is short, and a poll needs no care when the API server restarts. */
const POLL_MS = { first: 200, longest: 2000 };

/** An error from the API server. The status is null when it did not answer. */
export class ApiFailure extends Error {
  constructor(
    message: string,
    readonly status: number | null,
  ) {
    super(safeLine(message));
  }
}

type Request<T> = (core: CoreV1Api, where: { namespace: string }) => Promise<T>;

type Client = typeof import("@kubernetes/client-node");

interface ClusterLocation {
  config: KubeConfig;
  context: string;
  namespace: string;
}

/** One namespace of a cluster. */
export class Cluster {
  private readonly core: CoreV1Api;
  private lastOutage = -Infinity;

  constructor(
    private readonly client: Client,
    readonly location: ClusterLocation,
  ) {
    this.core = location.config.makeApiClient(client.CoreV1Api);
  }

  /** Retries through a restart of the API server, so the request must be safe to repeat. */
  async request<T>(request: Request<T>, signal?: AbortSignal): Promise<T> {
    for (const began = Date.now(); ; await sleep(RETRY_MS, undefined, { signal })) {
      try {
        return await this.requestOnce(request);
      } catch (error) {
        if (!this.isTransient(error as ApiFailure) || Date.now() - began > MAX_OUTAGE_MS) throw error;
      }
    }
  }

  async requestOnce<T>(request: Request<T>): Promise<T> {
    try {
      const answer = request(this.core, { namespace: this.location.namespace });
      return await unlessAborted(answer, AbortSignal.timeout(REQUEST_TIMEOUT_MS));
    } catch (error) {
      const failure = this.failureOf(error);
      if (failure.status === null) this.lastOutage = Date.now();
      throw failure;
    }
  }

  async isAllowed(verb: string, what: string): Promise<boolean> {
    const [resource, subresource] = what.split("/");
    const reviews = this.location.config.makeApiClient(this.client.AuthorizationV1Api);
    const { status } = await this.requestOnce((_, { namespace }) =>
      reviews.createSelfSubjectAccessReview({
        body: { spec: { resourceAttributes: { namespace, verb, resource, subresource } } },
      }),
    );
    return status?.allowed === true;
  }

  /** A command's input and output. It ends when the command has, and is destroyed when the connection breaks. */
  async exec(pod: string, container: string, command: string[]): Promise<Duplex> {
    let socket: WebSocket | undefined;
    let hasExited = false;
    const stream = new Duplex({
      read: () => undefined,
      write(bytes: Buffer, _encoding, done) {
        socket?.send(Buffer.concat([STDIN, bytes]));
        done((socket?.bufferedAmount ?? 0) > MAX_UNSENT_BYTES ? new Error("nothing is being read") : null);
      },
      destroy(error, done) {
        socket?.terminate();
        done(error);
      },
    }).on("error", () => undefined);
    const output = new Writable({
      write(bytes: Buffer, _encoding, done) {
        stream.push(bytes);
        done();
      },
    }).on("error", () => stream.destroy());
    const onExit = (): void => {
      hasExited = true;
      stream.push(null);
    };
    // Only so that the command has an input. Writing goes straight to the socket, where its backlog shows.
    const input = new Duplex({ read: () => undefined });

    await this.requestOnce(async (_, { namespace }) => {
      const exec = new this.client.Exec(this.location.config);
      socket = await exec.exec(namespace, pod, container, command, output, null, input, false, onExit);
      socket.on("close", () => hasExited || stream.destroy());
      if (stream.destroyed) socket.terminate();
    }).catch((error: unknown) => {
      stream.destroy();
      throw error;
    });
    return stream;
  }

  isTransient({ status, message }: ApiFailure): boolean {
    // Two requests at once can collide over a ResourceQuota's count.
    if (status === 409) return !message.includes("already exists");
    if (status === 401 || status === 403) return Date.now() - this.lastOutage < WARM_UP_MS;
    return status === null || status === 429 || status >= 500;
  }

  private failureOf(error: unknown): ApiFailure {
    if (error instanceof this.client.ApiException)
      return new ApiFailure(messageIn(error.body) ?? `status ${error.code}`, error.code);
    const { name, message } = error as Error;
    if (name === "TimeoutError")
      return new ApiFailure(`no answer within ${REQUEST_TIMEOUT_MS / 1000} s`, null);
    // A refused WebSocket reports only this message.
    const refusal = /^Unexpected server response: (\d+)/.exec(message)?.[1];
    if (refusal) return new ApiFailure(`an exec stream was refused with status ${refusal}`, Number(refusal));
    return new ApiFailure(message.replace(/^request to \S+ failed, reason: /, ""), null);
  }
}

/** For `catch`: turns one status, such as 404, into null. */
export function nullOn(status: number): (error: unknown) => null {
  return (error) => {
    if (error instanceof ApiFailure && error.status === status) return null;
    throw error;
  };
}

/** Keeps a task where its workspace is, whichever context the person switches to later. */
export function pinsOf({ context, namespace }: ClusterLocation): Host["env"] {
  return { PITWALL_KUBE_CONTEXT: context, PITWALL_KUBE_NAMESPACE: namespace };
}

/** Reads the files as kubectl does, by the client's variables. The library's own way would use the engine's. */
export function locate(
  client: Client,
  { env }: Host,
  settings: KubernetesSettings,
): ClusterLocation | Unusable {
  const named = env.KUBECONFIG?.split(path.delimiter) ?? [path.join(env.HOME ?? "/", ".kube", "config")];
  const files = named.filter((file) => path.isAbsolute(file) && existsSync(file));
  if (files.length === 0) {
    return {
      detail: `there is no kubeconfig at ${named.join(" or ")}`,
      fix: "Log in to your cluster as for kubectl, or set KUBECONFIG to the file's absolute path.",
    };
  }
  const parts: KubeConfig[] = [];
  for (const file of files) {
    const part = new client.KubeConfig();
    try {
      part.loadFromFile(file);
    } catch (error) {
      // Later lines quote the file, which holds keys.
      const [problem] = (error as Error).message.split("\n");
      return { detail: `${file} is not a kubeconfig: ${problem}`, fix: "Mend it, or change KUBECONFIG." };
    }
    parts.push(part);
  }

  const current = parts.find(({ currentContext }) => currentContext)?.currentContext ?? "";
  const context = settings.context ?? env.PITWALL_KUBE_CONTEXT ?? current;
  const config = new client.KubeConfig();
  // Of two entries with one name, the first counts.
  config.loadFromOptions({
    clusters: parts.flatMap(({ clusters }) => clusters),
    users: parts.flatMap(({ users }) => users.map((user) => withClientsPath(user, env))),
    contexts: parts.flatMap(({ contexts }) => contexts),
    currentContext: context,
  });
  if (!config.getCurrentCluster()) {
    const known = config.contexts.map(({ name }) => name).join(", ") || "none";
    return {
      detail: context ? `the kubeconfig has no context ${context} with a cluster` : "no context is current",
      fix: `Name one in sandbox.kubernetes.context. The kubeconfig has: ${known}.`,
    };
  }
  const pinned = context === env.PITWALL_KUBE_CONTEXT ? env.PITWALL_KUBE_NAMESPACE : undefined;
  const namespace = settings.namespace ?? pinned ?? config.getContextObject(context)?.namespace;
  return { config, context, namespace: namespace || "default" };
}

/** Polls with back-off until `isDone`, which is given the time waited so far. */
export async function pollUntil(
  signal: AbortSignal | undefined,
  isDone: (waitedMs: number) => Promise<boolean>,
): Promise<void> {
  const began = Date.now();
  while (!(await isDone(Date.now() - began))) {
    const pause = Math.min(Math.max((Date.now() - began) / 10, POLL_MS.first), POLL_MS.longest);
    await sleep(pause, undefined, { signal });
  }
}

/** Retries while a ResourceQuota refuses, so that it queues as a full cluster does. */
export function withinQuota(
  { signal, onWaiting }: StartOptions,
  create: () => Promise<unknown>,
): Promise<void> {
  return pollUntil(signal, async () => {
    try {
      await create();
      return true;
    } catch (error) {
      const excess = error instanceof ApiFailure && /exceeded quota: (.*)/.exec(error.message)?.[1];
      if (!excess) throw error;
      onWaiting?.(`The namespace is over its quota ${excess}. Waiting for room.`, "crowded");
      return false;
    }
  });
}

function messageIn(body: unknown): string | undefined {
  try {
    return Status.parse(typeof body === "string" ? JSON.parse(body) : body).message;
  } catch {
    return undefined;
  }
}

/** A credential plugin, such as a cloud's own command, is looked for on the PATH of the task's client. */
function withClientsPath(user: User, env: Host["env"]): User {
  const plugin = user.exec as { env?: unknown[] | null } | undefined;
  if (!plugin) return user;
  const given = ["PATH", "HOME"].flatMap((name) => (env[name] ? [{ name, value: env[name] }] : []));
  return { ...user, exec: { ...plugin, env: [...given, ...(plugin.env ?? [])] } };
}

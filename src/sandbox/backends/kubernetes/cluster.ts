import { Duplex, Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { CoreV1Api } from "@kubernetes/client-node";
import type { WebSocket } from "ws";
import { z } from "zod";
import { unlessAborted } from "../../waiting.ts";
import type { Client, Place } from "./kubeconfig.ts";
import { plain } from "./reasons.ts";

const ANSWER_MS = 20_000;
/** Enough for an API server to restart. */
const OUTAGE_MS = 60_000;
/** One that has just started refuses everybody until it has read the roles. */
const WARM_UP_MS = 10_000;
const RETRY_MS = 1000;
const MAX_UNSENT_BYTES = 2 ** 26;
const STDIN = Buffer.of(0);

const Status = z.object({ message: z.string() });

/** An answer of the API server that is not success, or (with no status) the lack of one. */
export class ApiFailure extends Error {
  constructor(
    message: string,
    readonly status: number | null,
  ) {
    super(plain(message));
  }
}

type Request<T> = (core: CoreV1Api, where: { namespace: string }) => Promise<T>;

/** One namespace of a cluster. */
export class Cluster {
  private readonly core: CoreV1Api;
  private lastOutage = -Infinity;

  constructor(
    private readonly client: Client,
    readonly place: Place,
  ) {
    this.core = place.config.makeApiClient(client.CoreV1Api);
  }

  /** Sits out a restart of the API server, so the request must be safe to repeat. */
  async ask<T>(request: Request<T>, signal?: AbortSignal): Promise<T> {
    for (const began = Date.now(); ; await sleep(RETRY_MS, undefined, { signal })) {
      try {
        return await this.askOnce(request);
      } catch (error) {
        if (!this.mayPass(error as ApiFailure) || Date.now() - began > OUTAGE_MS) throw error;
      }
    }
  }

  async askOnce<T>(request: Request<T>): Promise<T> {
    try {
      const answer = request(this.core, { namespace: this.place.namespace });
      return await unlessAborted(answer, AbortSignal.timeout(ANSWER_MS));
    } catch (error) {
      const failure = this.failureOf(error);
      if (failure.status === null) this.lastOutage = Date.now();
      throw failure;
    }
  }

  async may(verb: string, what: string): Promise<boolean> {
    const [resource, subresource] = what.split("/");
    const reviews = this.place.config.makeApiClient(this.client.AuthorizationV1Api);
    const { status } = await this.askOnce((_, { namespace }) =>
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

    await this.askOnce(async (_, { namespace }) => {
      const exec = new this.client.Exec(this.place.config);
      socket = await exec.exec(namespace, pod, container, command, output, null, input, false, onExit);
      socket.on("close", () => hasExited || stream.destroy());
      if (stream.destroyed) socket.terminate();
    }).catch((error: unknown) => {
      stream.destroy();
      throw error;
    });
    return stream;
  }

  mayPass({ status, message }: ApiFailure): boolean {
    // Two requests at once can collide over a ResourceQuota's count.
    if (status === 409) return !message.includes("already exists");
    if (status === 401 || status === 403) return Date.now() - this.lastOutage < WARM_UP_MS;
    return status === null || status === 429 || status >= 500;
  }

  private failureOf(error: unknown): ApiFailure {
    if (error instanceof this.client.ApiException)
      return new ApiFailure(messageIn(error.body) ?? `status ${error.code}`, error.code);
    const { name, message } = error as Error;
    if (name === "TimeoutError") return new ApiFailure(`no answer within ${ANSWER_MS / 1000} s`, null);
    // All that is told of a refused WebSocket.
    const refusal = /^Unexpected server response: (\d+)/.exec(message)?.[1];
    if (refusal) return new ApiFailure(`an exec stream was refused with status ${refusal}`, Number(refusal));
    return new ApiFailure(message.replace(/^request to \S+ failed, reason: /, ""), null);
  }
}

/** For `catch`: takes one status, such as 404, for the answer "null". */
export function nullOn(status: number): (error: unknown) => null {
  return (error) => {
    if (error instanceof ApiFailure && error.status === status) return null;
    throw error;
  };
}

function messageIn(body: unknown): string | undefined {
  try {
    return Status.parse(typeof body === "string" ? JSON.parse(body) : body).message;
  } catch {
    return undefined;
  }
}

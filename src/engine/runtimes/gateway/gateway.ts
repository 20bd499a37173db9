// The model's address inside a sandbox. The agent gets a placeholder for the key, and the engine adds the real one.
import { randomBytes, timingSafeEqual } from "node:crypto";
import { setMaxListeners } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { Duplex } from "node:stream";
import { Failure, messageOf } from "../../../protocol/failure.ts";
import { type BoundModels, modelOf } from "../../../protocol/models.ts";
import { listenInSandbox } from "../../../sandbox/piped-process.ts";
import type { Sandbox } from "../../../sandbox/sandbox.ts";
import type { Clock } from "../../base/clock.ts";
import { refusalOf } from "../../services/model/ai-sdk/exchange.ts";
import type { ModelError } from "../../services/model/provider.ts";
import type { JournalReader, RuntimeContext } from "../runtime.ts";
import { apiOf } from "./apis.ts";
import { Meter } from "./meter.ts";
import { maySearch, type ModelRequest, readRequest, Refusal, stableMask } from "./request.ts";
import { type Outcome, OverBudget, Spending } from "./spending.ts";
import { Upstream } from "./upstream.ts";

const MAX_CONNECTIONS = 128;
const MAX_OPEN_REQUESTS = 32;
const MAX_REQUEST_BYTES = 32 * 2 ** 20;
/** Of all the open requests together. */
const MAX_HELD_BYTES = 2 * MAX_REQUEST_BYTES;
/** A request that fails or only counts tokens costs nothing, so no budget would end a loop of them. */
const MAX_UNPAID_PER_MINUTE = 60;

const ERROR_TYPES: Record<number, string> = {
  401: "authentication_error",
  402: "billing_error",
  404: "not_found_error",
  413: "request_too_large",
  429: "rate_limit_error",
  502: "api_error",
};

export interface GatewayServices {
  readonly journal: JournalReader;
  readonly clock: Clock;
}

export interface GatewayProblem {
  reason: string;
  /** No retry mends it, and `reason` is the sentence to pause the task with. */
  lasting: boolean;
  /** `billing` is a usage limit or empty credit at the service, and `budget` is pitwall's own. */
  cause?: ModelError["cause"] | "budget";
  /** What the service's answer calls for. */
  action?: ModelError["action"];
}

export interface GatewayHooks {
  /** Before each request that costs money. May take long. Resolves with null, or with why it is refused. */
  admit(closed: AbortSignal): Promise<string | null>;
  /** Bytes have moved to or from the service, or a request still waits for others to end. */
  onActivity(): void;
  /** After each request that costs money, unless `admit` refused it or its caller hung up. Null if it went well. */
  onOutcome(problem: GatewayProblem | null): void;
}

export interface Gateway {
  /** As the sandbox sees it, without `/v1`. */
  url: string;
  key: string;
  /** Breaks off the requests in flight, and resolves when their bills are recorded. */
  close(): Promise<void>;
}

export async function openGateway(
  context: RuntimeContext,
  services: GatewayServices,
  sandbox: Sandbox,
  hooks: GatewayHooks,
): Promise<Gateway> {
  const server = new GatewayServer(context, services, hooks);
  const listener = await listenInSandbox(sandbox, (connection) => server.accept(connection));
  return {
    url: `http://127.0.0.1:${listener.port}`,
    key: server.key,
    close() {
      listener.close();
      return server.close();
    },
  };
}

/** One request from the sandbox, and its answer. */
interface Exchange {
  incoming: IncomingMessage;
  response: ServerResponse;
  /** The caller has hung up, or the gateway is closing. */
  signal: AbortSignal;
  bytes: number;
}

/** Serves the connections that it is handed. */
export class GatewayServer {
  readonly key = `pitwall-placeholder-${randomBytes(18).toString("hex")}`;
  readonly #http = createServer({ requestTimeout: 0, headersTimeout: 0, keepAliveTimeout: 0 });
  readonly #connections = new Set<Duplex>();
  readonly #open = new Map<Exchange, Promise<unknown>>();
  readonly #closed = new AbortController();
  readonly #spending: Spending;
  readonly #mask: (text: string) => string;
  /** When the latest requests were made that failed, and those that counted tokens. */
  readonly #unpaid: Record<"failed" | "counted", number[]> = { failed: [], counted: [] };
  /** For the binding that was last used, since working it out anew would slow each request. */
  #reached: { models: BoundModels; role: string; upstream: Upstream } | undefined;

  constructor(
    private readonly context: RuntimeContext,
    private readonly services: GatewayServices,
    private readonly hooks: GatewayHooks,
  ) {
    this.#spending = new Spending(context, services);
    this.#mask = stableMask((text) => context.mask(text));
    setMaxListeners(0, this.#closed.signal);
    this.#http.on("request", (incoming, response) => this.#onRequest(incoming, response));
  }

  accept(connection: Duplex): void {
    connection.on("error", () => undefined).setMaxListeners(0);
    if (this.#closed.signal.aborted || this.#connections.size >= MAX_CONNECTIONS)
      return void connection.destroy();
    this.#connections.add(connection);
    connection.on("close", () => this.#connections.delete(connection));
    this.#http.emit("connection", connection);
  }

  async close(): Promise<void> {
    this.#closed.abort();
    for (const connection of this.#connections) connection.destroy();
    await Promise.all(this.#open.values());
  }

  #onRequest(incoming: IncomingMessage, response: ServerResponse): void {
    const hungUp = new AbortController();
    const exchange = { incoming, response, signal: hungUp.signal, bytes: 0 };
    const { socket } = incoming;
    const gone = new Promise<void>((resolve) => {
      const onClose = (): void => {
        socket.off("close", onClose);
        if (!response.writableFinished) hungUp.abort();
        resolve();
      };
      response.on("close", onClose);
      // A response that waits behind another on its connection hears nothing of that.
      socket.on("close", onClose);
    });
    const served = this.#serve(exchange).catch((error: unknown) => {
      if (!hungUp.signal.aborted)
        answerWith(response, error instanceof Refusal ? error : new Refusal(502, messageOf(error)));
    });
    this.#open.set(
      exchange,
      Promise.all([served, gone]).then(() => this.#open.delete(exchange)),
    );
  }

  async #serve(exchange: Exchange): Promise<void> {
    const { context, hooks } = this;
    const { incoming, signal } = exchange;
    if (!this.#hasKey(incoming))
      throw new Refusal(401, "This address takes only the key that pitwall gave the agent.");
    const api = apiOf(modelOf(context.task.binding.model, context.role).provider);
    const [, route = "", query] = /^\/v1(\/[^?]*)(?:\?(.*))?$/.exec(incoming.url ?? "") ?? [];
    const kind = incoming.method === "POST" ? api.routes[route] : undefined;
    if (!kind) {
      const routes = Object.keys(api.routes).map((path) => `POST /v1${path}`);
      throw new Refusal(404, `For this task's provider, pitwall serves only ${routes.join(" and ")}.`);
    }
    this.#checkPace(kind === "free" ? "counted" : "failed");

    try {
      const webSearch = maySearch(context);
      const request = readRequest(await this.#bodyOf(exchange), { api, route, webSearch, mask: this.#mask });
      const upstream = await this.#upstream();
      const path = query === "beta=true" ? `${route}?${query}` : route;
      const meter = new Meter(api.reader(), upstream.hide);
      if (kind === "free")
        return await this.#relay(exchange, upstream, path, request, meter, () => undefined);

      const refused = await hooks.admit(signal);
      if (refused !== null) return answerWith(exchange.response, new Refusal(400, refused));
      const finish = await this.#spending.begin(upstream.model, request, signal, () => hooks.onActivity());
      await this.#relay(exchange, upstream, path, request, meter, (outcome, failure) => {
        finish(outcome);
        if (failure && signal.aborted) return;
        // What the service has against another model says nothing of the task's own.
        const isTasks = failure?.cause === "billing" || this.#spending.isChosen(upstream.model, request);
        const lasting = isTasks && failure?.action === "stop" && failure.cause !== undefined;
        hooks.onOutcome(
          failure && { reason: failure.reason, lasting, cause: failure.cause, action: failure.action },
        );
      });
    } catch (error) {
      if (signal.aborted) return;
      this.#unpaid.failed.push(this.services.clock.steady());
      const reason = context.mask(messageOf(error));
      const status = error instanceof Refusal ? error.status : 400;
      // A conversation with many screenshots gets there before its window is full.
      const action = status === 413 ? "overflow" : undefined;
      // A Failure is a key or a header that the engine lacks.
      if (error instanceof OverBudget) hooks.onOutcome({ reason, lasting: true, cause: "budget" });
      else if (kind === "paid") hooks.onOutcome({ reason, lasting: error instanceof Failure, action });
      throw new Refusal(status, reason);
    }
  }

  /** Sends the request, and passes its answer on as it comes. `settle` is called once, before the caller sees the end. */
  async #relay(
    { incoming, response, signal: hungUp }: Exchange,
    upstream: Upstream,
    path: string,
    { json: body, isStream }: ModelRequest,
    meter: Meter,
    settle: (outcome: Outcome, failure: ModelError | null) => void,
  ): Promise<void> {
    // A service may finish a reply that is not streamed, and charge for it, whether or not anyone waits.
    const signal = isStream ? hungUp : this.#closed.signal;
    const delivery = { accepted: false };
    let isSettled = false;
    const end = (error: unknown): ModelError | null => {
      const failure = error ? upstream.classify(error) : null;
      if (isSettled) return failure;
      isSettled = true;
      if (failure) this.#unpaid.failed.push(this.services.clock.steady());
      const mayBeBilled = meter.hasStarted || (delivery.accepted && !meter.failure);
      const reason = failure && (signal.aborted ? "Interrupted." : failure.reason);
      const isCutOff = failure !== null && !meter.failure;
      settle({ error: reason, counts: mayBeBilled ? meter.counts : null, isCutOff }, failure);
      return failure;
    };

    try {
      this.hooks.onActivity();
      const answer = await upstream.send(path, incoming.headers, { body, signal, delivery });
      const { status } = answer;
      if (status >= 400) {
        const text = await answer.text();
        const isFinal = end(refusalOf(status, text))?.action === "stop";
        const headers = { ...upstream.headersOf(answer), ...(isFinal && { "x-should-retry": "false" }) };
        return void response.writeHead(status, headers).end(upstream.hide(text));
      }
      if (status >= 300) {
        await answer.body?.cancel();
        const moved = "the address answers with a redirect, which pitwall does not follow";
        return answerWith(response, new Refusal(404, end(refusalOf(404, moved))?.reason ?? moved));
      }
      response.writeHead(status, upstream.headersOf(answer)).flushHeaders();
      for await (const chunk of (answer.body ?? []) as AsyncIterable<Uint8Array>) {
        this.hooks.onActivity();
        const text = meter.take(chunk);
        if (meter.isComplete || meter.failure) end(meter.failure);
        // A reply is bounded by its tokens, and a caller that reads slowly must not hold up its count.
        if (text !== "") response.write(text);
      }
      const rest = meter.end();
      const isWhole = meter.isComplete || path.includes("count_tokens");
      end(meter.failure ?? (isWhole ? null : new Error("the reply ended before its last event")));
      response.end(rest);
    } catch (error) {
      const failure = end(error);
      answerWith(response, new Refusal(failure?.action === "stop" ? 400 : 502, failure?.reason ?? ""));
    }
  }

  #hasKey({ headers }: IncomingMessage): boolean {
    const key = Buffer.from(this.key);
    return [headers["x-api-key"], headers.authorization?.replace(/^Bearer +/i, "")]
      .map((given) => Buffer.from(String(given)))
      .some((given) => given.length === key.length && timingSafeEqual(given, key));
  }

  #checkPace(kind: "failed" | "counted"): void {
    const now = this.services.clock.steady();
    const recent = (this.#unpaid[kind] = this.#unpaid[kind].filter((at) => at > now - 60_000));
    if (recent.length >= MAX_UNPAID_PER_MINUTE)
      throw new Refusal(
        429,
        `${MAX_UNPAID_PER_MINUTE} requests from this sandbox have ${kind === "failed" ? "failed" : "counted tokens"} within a minute. Try again later.`,
      );
    if (kind === "counted") recent.push(now);
    if (this.#open.size >= MAX_OPEN_REQUESTS)
      throw new Refusal(
        429,
        `A sandbox may have ${MAX_OPEN_REQUESTS} requests open at once. Try again later.`,
      );
  }

  async #bodyOf(exchange: Exchange): Promise<string> {
    const { incoming } = exchange;
    if ((incoming.headers["content-encoding"] ?? "identity") !== "identity")
      throw new Refusal(415, "pitwall takes no compressed requests.");
    const chunks: Buffer[] = [];
    for await (const chunk of incoming.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      exchange.bytes += chunk.length;
      if (Math.max(exchange.bytes, Number(incoming.headers["content-length"] ?? 0)) > MAX_REQUEST_BYTES)
        throw new Refusal(
          413,
          `The request is too large: pitwall takes ${MAX_REQUEST_BYTES / 2 ** 20} MB at most.`,
        );
      if ([...this.#open.keys()].reduce((sum, { bytes }) => sum + bytes, 0) > MAX_HELD_BYTES)
        throw new Refusal(429, "This sandbox has too many large requests open at once. Try again later.");
    }
    return Buffer.concat(chunks).toString();
  }

  async #upstream(): Promise<Upstream> {
    const { context } = this;
    const { role } = context;
    const models = context.task.binding.model;
    if (this.#reached?.models === models && this.#reached.role === role) return this.#reached.upstream;
    const model = modelOf(models, role);
    const upstream = new Upstream(context, model, await context.accessTo(model));
    this.#reached = { models, role, upstream };
    return upstream;
  }
}

/** In a shape that clients of all three APIs read. A reply that has begun can only be broken off. */
function answerWith(response: ServerResponse, { status, message }: Refusal): void {
  if (response.headersSent) return void response.destroy();
  const type = ERROR_TYPES[status] ?? "invalid_request_error";
  response.req.resume();
  response
    .writeHead(status, {
      "content-type": "application/json",
      "x-should-retry": String(status === 429 || status === 502),
      ...(status === 429 && { "retry-after": "5" }),
    })
    .end(JSON.stringify({ type: "error", error: { type, message } }));
}

// The engine's one way to send an HTTP request: along a client's route, on pooled connections.
import { addAbortListener } from "node:events";
import { Agent, type ClientRequest, type IncomingMessage, request, type RequestOptions } from "node:http";
import { unescape } from "node:querystring";
import { type Duplex, pipeline, Readable } from "node:stream";
import { createBrotliDecompress, createUnzip } from "node:zlib";
import { connectFirstHop, dialTls, type Route, type Target } from "./dial.ts";
import { proxyFailure } from "./errors.ts";
import { endpointOf } from "./hosts.ts";

/** Longer than most tool calls, and shorter than the time after which gateways drop a connection unannounced. */
const KEEP_ALIVE_MS = 30_000;
const MAX_REDIRECTS = 10;
const REDIRECTS = [301, 302, 303, 307, 308];
const WITHOUT_BODY = [204, 205, 304];
/** All that follows a redirect to another origin, since any other header may hold a key. */
const HARMLESS_HEADERS = ["accept", "user-agent"];

/** By route, then by origin. */
const pools = new WeakMap<Route, Map<string, Agent>>();

export interface Outgoing {
  url: URL;
  method?: string;
  /** By lower-case name. */
  headers: Record<string, string>;
  body?: string | Uint8Array | Uint8Array[];
  signal?: AbortSignal | null;
}

interface SendOptions {
  /** Gives up when no byte comes for this long, before the response or in it. */
  idleSeconds?: number;
  /** Called once there is a connection that the request goes out on. */
  onConnected?: () => void;
  /** For an address that the person did not configure. It is checked anew, on a connection of its own. */
  target?: Target;
}

export interface Fetched {
  response: IncomingMessage;
  body: Buffer;
  /** The body was longer than `maxBytes`, and this is its start. */
  cut: boolean;
}

declare module "node:http" {
  interface Agent {
    addRequest(request: ClientRequest, options: RequestOptions): void;
  }
}

/** Connections to one origin. */
class RouteAgent extends Agent {
  constructor(
    private readonly route: Route,
    private readonly url: URL,
    private readonly target: Target,
    keepAlive: boolean,
  ) {
    super({ keepAlive, timeout: KEEP_ALIVE_MS });
    // Node checks these against each request's own.
    Object.assign(this, { protocol: url.protocol, defaultPort: url.protocol === "https:" ? 443 : 80 });
  }

  /** A plain request goes to a proxy with the whole address and the proxy's login. */
  override addRequest(outgoing: ClientRequest, options: RequestOptions): void {
    const upstream = this.url.protocol === "http:" && this.route.upstream("http", this.target);
    if (upstream) {
      outgoing.path = this.url.origin + outgoing.path;
      for (const [name, value] of Object.entries(upstream.headers)) outgoing.setHeader(name, value);
      outgoing.prependListener("response", ({ statusCode }: IncomingMessage) => {
        if (statusCode === 407) outgoing.emit("error", proxyFailure(upstream, 407, this.url.host));
      });
    }
    super.addRequest(outgoing, options);
  }

  override createConnection(_: unknown, done?: (error: Error | null, socket: Duplex) => void): undefined {
    const { route, url, target } = this;
    const connecting =
      url.protocol === "https:"
        ? dialTls(route, target)
        : connectFirstHop(route, "http", target).then(({ socket }) => socket);
    connecting.then(
      // A connection that the server has closed must leave the pool.
      (socket) => done?.(null, Object.assign(socket, { allowHalfOpen: false })),
      done as (error: unknown) => void,
    );
  }
}

/** For a library that sends with `node:http` itself. It serves the address's origin only. */
export function agentFor(route: Route, url: URL): Agent {
  const agents = pools.get(route) ?? new Map<string, Agent>();
  let agent = agents.get(url.origin);
  if (!agent) {
    const endpoint = endpointOf(url);
    if (!endpoint) throw new Error("the address is not an http or https one");
    agent = new RouteAgent(route, url, { ...endpoint, named: true }, true);
    pools.set(route, agents.set(url.origin, agent));
  }
  return agent;
}

/** Sends one request, and follows no redirect. Read the response with `bodyOf`, or destroy it. */
export function send(
  route: Route,
  { url, method, headers, body, signal }: Outgoing,
  { idleSeconds = 0, onConnected, target }: SendOptions = {},
): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const outgoing = request({
      agent: target ? new RouteAgent(route, url, target, false) : agentFor(route, url),
      protocol: url.protocol,
      method,
      path: url.pathname + url.search,
      headers: { "user-agent": "pitwall", ...headers, host: url.host },
      auth: url.username || url.password ? unescape(`${url.username}:${url.password}`) : undefined,
    });
    let incoming: IncomingMessage | undefined;
    // Node reports nothing of a request that is destroyed while it waits for its connection.
    const fail = (error: Error): void => {
      reject(error);
      (incoming ?? outgoing).destroy(error);
    };
    const watch = signal && addAbortListener(signal, () => fail(signal.reason as Error));
    outgoing
      .setTimeout(idleSeconds * 1000, () => fail(new Error(`silent for ${idleSeconds} s`)))
      .on("socket", () => onConnected?.())
      .on("error", (error) => (incoming ? undefined : fail(error)))
      .on("close", () => watch?.[Symbol.dispose]())
      .on("response", (response) => resolve((incoming = response.on("error", reject))));
    if (!Array.isArray(body)) return void outgoing.end(body);
    const length = body.reduce((sum, part) => sum + part.length, 0);
    outgoing.setHeader("content-length", length);
    // They wait for the connection, and then leave in one write.
    for (const part of body) outgoing.write(part);
    outgoing.end();
  });
}

/** Decompressed: some gateways compress what nobody asked them to. */
export function bodyOf(incoming: IncomingMessage): Readable {
  const encoding = incoming.headers["content-encoding"]?.toLowerCase() ?? "";
  if (!/^(br|(x-)?gzip|deflate)$/.test(encoding)) return incoming;
  return pipeline(incoming, encoding === "br" ? createBrotliDecompress() : createUnzip(), () => undefined);
}

export function headersOf({ headersDistinct }: IncomingMessage): Headers {
  const headers = new Headers();
  for (const [name, values = []] of Object.entries(headersDistinct)) headers.set(name, values.join(", "));
  return headers;
}

/** A standard response, whose body is read as it comes. */
export function responseOf(incoming: IncomingMessage, headers = headersOf(incoming)): Response {
  const { statusCode: status = 500 } = incoming;
  if (!WITHOUT_BODY.includes(status))
    return new Response(Readable.toWeb(bodyOf(incoming)) as ReadableStream, { status, headers });
  incoming.resume();
  return new Response(null, { status, headers });
}

/** The request that `fetch` would make of its arguments. */
export async function outgoingOf(address: string | URL | Request, init: RequestInit = {}): Promise<Outgoing> {
  const { method, headers, body, signal } = init;
  // The usual case is spared a Request, which is slow to make.
  if (!(address instanceof Request) && (typeof body === "string" || !body)) {
    const named = Object.fromEntries(headers instanceof Headers ? headers : new Headers(headers));
    return { url: new URL(address), method, headers: named, body: body ?? undefined, signal };
  }
  const whole = new Request(address, { ...init, duplex: "half" } as RequestInit);
  return {
    url: new URL(whole.url),
    method: whole.method,
    headers: Object.fromEntries(whole.headers),
    body: whole.body ? new Uint8Array(await whole.arrayBuffer()) : undefined,
    signal: signal ?? (address instanceof Request ? address.signal : null),
  };
}

/** `fetch` along a route. A redirect that may not be followed is returned as it is. */
export function fetchVia(route: Route): typeof fetch {
  return async (address, init = {}) => {
    let outgoing = await outgoingOf(address, init);
    for (let redirects = 0; ; redirects++) {
      const incoming = await send(route, outgoing);
      const follows = (init.redirect ?? "follow") === "follow" && redirects < MAX_REDIRECTS;
      const next = follows && redirected(outgoing, incoming);
      if (!next) return Object.defineProperty(responseOf(incoming), "url", { value: outgoing.url.href });
      incoming.destroy();
      outgoing = next;
    }
  };
}

/** Neither a key nor a body goes to another origin, and nothing goes from https to http. */
function redirected(from: Outgoing, { statusCode = 0, headers }: IncomingMessage): Outgoing | null {
  const url =
    REDIRECTS.includes(statusCode) && headers.location && URL.parse(headers.location, from.url.href);
  if (!url || ![from.url.protocol, "https:"].includes(url.protocol)) return null;
  // Only these two ask for the same request again.
  if (from.body !== undefined && statusCode !== 307 && statusCode !== 308) return null;
  if (url.host === from.url.host) return { ...from, url };
  if (from.body !== undefined) return null;
  const harmless = Object.entries(from.headers).filter(([name]) => HARMLESS_HEADERS.includes(name));
  return { ...from, url, headers: Object.fromEntries(harmless) };
}

/** Reads the start of a page, for a caller that judges each address and redirect itself. */
export async function readPage(
  route: Route,
  url: URL,
  target: Target,
  { accept, maxBytes, signal }: { accept: string; maxBytes: number; signal: AbortSignal },
): Promise<Fetched> {
  const page = new URL(url.origin + url.pathname + url.search);
  const headers = { accept, "accept-encoding": "identity" };
  const response = await send(route, { url: page, headers, signal }, { target });
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of bodyOf(response) as AsyncIterable<Buffer>) {
    chunks.push(chunk);
    if ((size += chunk.length) > maxBytes) break;
  }
  signal.throwIfAborted();
  return { response, body: Buffer.concat(chunks, Math.min(size, maxBytes)), cut: size > maxBytes };
}

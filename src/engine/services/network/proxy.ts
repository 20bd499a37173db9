import { once } from "node:events";
import {
  createServer,
  type IncomingMessage,
  type OutgoingHttpHeaders,
  request,
  type ServerResponse,
} from "node:http";
import { type Duplex, finished } from "node:stream";
import { pipeline } from "node:stream/promises";
import { dial, connectFirstHop, Refusal, type Route, type Target } from "./dial.ts";
import { type Endpoint, formatEndpoint, parseAuthority } from "./hosts.ts";
import { splice } from "./ports.ts";
import type { NetworkSettings } from "./settings.ts";

const BAD_REQUEST = errorReply(400, "This is a proxy: send CONNECT host:port, or a whole http:// URL.");
const MAX_PIPELINED = 100;

const HOP_BY_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|expect)$/;

export type Decision = { allowed: true; named: boolean } | { allowed: false; reason: string };

interface ProxyOptions {
  settings: () => NetworkSettings;
  /** The host is normalised and valid. It is not resolved until this answers, and there is no timeout. */
  decide(host: string, port: number): Promise<Decision>;
  /** Resolves when a host's approval is withdrawn, which closes its connections. */
  revoked?(host: string, port: number, closed: AbortSignal): Promise<void>;
}

interface ErrorReply {
  status: number;
  statusText: string;
  headers: Record<string, string>;
  body: string;
}

/** An HTTP proxy that serves the connections it is handed. */
export function createProxy(options: ProxyOptions): (connection: Duplex) => void {
  const server = createServer({
    requestTimeout: 0,
    headersTimeout: 0,
    keepAliveTimeout: 0,
    requireHostHeader: false,
  });
  const pipelined = new WeakMap<Duplex, number>();
  const count = (connection: Duplex, change: number): number => {
    const total = (pipelined.get(connection) ?? 0) + change;
    pipelined.set(connection, total);
    return total;
  };

  server.on("connect", (request: IncomingMessage, client: Duplex, head: Buffer) => {
    void serveConnect(options, request, client, head).then((failure) => {
      if (!failure) return;
      const { status, statusText, headers, body } = failure;
      const fields = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
      client
        .resume()
        .end(`HTTP/1.1 ${status} ${statusText}\r\n${fields.join("")}connection: close\r\n\r\n${body}`);
    });
  });

  server.on("request", (request, response) => {
    const client = request.socket;
    if (count(client, 1) > MAX_PIPELINED) return void client.destroy();
    response.on("close", () => count(client, -1));
    void serveRequest(options, request, response).then((failure) => {
      if (!failure) return;
      if (response.headersSent) return void response.destroy();
      response.writeHead(failure.status, failure.statusText, failure.headers).end(failure.body);
    });
  });

  return (connection) => {
    // Node's server stops listening for errors once it has seen CONNECT.
    connection.on("error", () => undefined);
    server.emit("connection", connection);
  };
}

/** Forwards one plain HTTP request over a connection of its own, and pipes the response back. */
async function forwardRequest(
  route: Route,
  target: Target & { path: string },
  incoming: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const { socket, upstream } = await connectFirstHop(route, "http", target);
  finished(response, () => socket.destroy());

  const host = formatEndpoint(target).replace(/:80$/, "");
  const outgoing = request({
    createConnection: () => socket,
    method: incoming.method,
    path: upstream ? `http://${host}${target.path}` : target.path,
    headers: {
      ...endToEndHeaders(incoming),
      // Node would send a GET's body unframed, and the server would read it as a second request.
      ...(incoming.headers["transfer-encoding"] && { "transfer-encoding": "chunked" }),
      ...upstream?.headers,
      host,
    },
  });
  // A server may answer and hang up before it has read the whole request.
  outgoing.on("error", () => undefined).on("close", () => incoming.resume());
  incoming.pipe(outgoing);

  const [answer] = (await once(outgoing, "response")) as [IncomingMessage];
  response.writeHead(answer.statusCode ?? 502, answer.statusMessage, endToEndHeaders(answer));
  await pipeline(answer, response);
}

async function serveConnect(
  options: ProxyOptions,
  request: IncomingMessage,
  client: Duplex,
  head: Buffer,
): Promise<ErrorReply | null> {
  const authority = parseAuthority(request.url ?? "");
  if (!authority?.port) return BAD_REQUEST;
  return ifAllowed(options, { host: authority.host, port: authority.port }, client, async (target) => {
    if (client.destroyed) return;
    const socket = await dial(options.settings(), target);
    client.write("HTTP/1.1 200 Connection established\r\n\r\n");
    socket.write(head);
    splice(client, socket);
  });
}

async function serveRequest(
  options: ProxyOptions,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<ErrorReply | null> {
  const [, name = "", rest = ""] = /^http:\/\/(?:[^/?#]*@)?([^/?#]+)(.*)$/i.exec(request.url ?? "") ?? [];
  const authority = parseAuthority(name);
  if (!authority) return BAD_REQUEST;
  // Pipelined requests take turns, so that one connection inside is never more than one outside.
  if (!response.socket) await once(response, "socket");
  const endpoint = { host: authority.host, port: authority.port ?? 80 };
  return ifAllowed(options, endpoint, response, async (target) => {
    if (request.socket.destroyed) return;
    const path = rest.startsWith("/") ? rest : `/${rest}`;
    await forwardRequest(options.settings(), { ...target, path }, request, response);
  });
}

async function ifAllowed(
  options: ProxyOptions,
  endpoint: Endpoint,
  connection: Duplex | ServerResponse,
  serve: (target: Target) => Promise<void>,
): Promise<ErrorReply | null> {
  try {
    const decision = await options.decide(endpoint.host, endpoint.port);
    if (!decision.allowed) throw new Refusal(decision.reason);
    if (!decision.named && !connection.destroyed) {
      const closed = new AbortController();
      connection.once("close", () => closed.abort());
      options.revoked?.(endpoint.host, endpoint.port, closed.signal).then(
        () => connection.destroy(),
        () => undefined,
      );
    }
    await serve({ ...endpoint, named: decision.named });
    return null;
  } catch (error) {
    if (error instanceof Refusal) return errorReply(403, error.message);
    const { code, message } = error as NodeJS.ErrnoException;
    return errorReply(
      502,
      `Could not reach ${formatEndpoint(endpoint)}: ${code ?? message.replace(/\.$/, "")}.`,
    );
  }
}

/** Many tools print only the status line, so the reason goes there as well as in the body. */
function errorReply(status: number, reason: string): ErrorReply {
  const body = `${reason}\n`;
  return {
    status,
    statusText: reason.replace(/[^ -~]+/g, " ").slice(0, 500),
    headers: {
      "content-type": "text/plain; charset=utf-8",
      "content-length": String(Buffer.byteLength(body)),
    },
    body,
  };
}

function endToEndHeaders({ headers, headersDistinct }: IncomingMessage): OutgoingHttpHeaders {
  const listed = (headers.connection ?? "").toLowerCase().split(/\s*,\s*/);
  const isKept = (name: string): boolean =>
    name === "content-length" || !(HOP_BY_HOP.test(name) || listed.includes(name));
  return Object.fromEntries(Object.entries(headersDistinct).filter(([name]) => isKept(name)));
}

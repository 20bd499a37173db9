import { once } from "node:events";
import { readFileSync } from "node:fs";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import type { AddressInfo, Socket } from "node:net";
import { type WebSocket, WebSocketServer } from "ws";
import { Failure, messageOf } from "../../../protocol/failure.ts";
import { SOCKET_PATH, SUBPROTOCOL, TOKEN_SUBPROTOCOL } from "../../../protocol/wire.ts";
import type { RemoteAddress } from "../../../protocol/commands/remote.ts";
import type { Transport } from "../../../protocol/wire.ts";
import { DEFAULT_HOST, isOwnHost, isOwnOrigin } from "./address.ts";
import { Allowance } from "./allowance.ts";
import { PAGE_HEADERS, readPageFiles } from "./page-files.ts";
import type { Device } from "./record.ts";

const DEFAULT_PORT = 7433;
const MAX_MESSAGE_BYTES = 1024 * 1024;
const MAX_CONNECTIONS = 256;
const REQUEST_TIMEOUT_MS = 10_000;
const PING_MS = 30_000;
const REQUESTS = { burst: 100, perSecond: 10 };

export interface Door {
  holderOf(token: string): Device | undefined;
  admit(device: Device, transport: Transport, userAgent: string | undefined): void;
  now: () => number;
}

export interface WebServer {
  /** With the port that it got. */
  address: RemoteAddress;
  close(): void;
}

interface Refusal {
  status: number;
  text: string;
}

const NOT_FOUND = { status: 404, text: "There is nothing here." };

/** Serves the page to anyone who can reach it, and the protocol to a paired device. */
export async function startWebServer(address: RemoteAddress, door: Door): Promise<WebServer> {
  const files = readPageFiles();
  const requests = new Allowance(REQUESTS, door.now);

  /** Behind a tunnel all senders have one address, so a device is counted apart from those without a token. */
  function examine(request: IncomingMessage): Refusal | { device: Device | undefined } {
    const { headers, socket } = request;
    const device = door.holderOf(tokenIn(request));
    if (!requests.take(device?.id ?? socket.remoteAddress ?? ""))
      return { status: 429, text: "Too many requests. Try again in a moment." };
    if (pathOf(request) === SOCKET_PATH && !device)
      return { status: 401, text: "This device is not paired. Run `pitwall remote`, and open its link." };
    if (!isOwnHost(address, headers))
      return { status: 403, text: "The page does not go by this name. Give it to `pitwall remote --url`." };
    if (!isOwnOrigin(address, headers)) return { status: 403, text: "Another site may not use this page." };
    return { device };
  }

  function answer(request: IncomingMessage): Refusal | { type: string; body: Buffer } {
    const verdict = examine(request);
    if ("status" in verdict) return verdict;
    if (request.method !== "GET" && request.method !== "HEAD")
      return { status: 405, text: "Only GET is served." };
    if (pathOf(request) === SOCKET_PATH) return { status: 426, text: "This is a WebSocket." };
    return files.get(pathOf(request)) ?? NOT_FOUND;
  }

  const server = createServer(address).on("request", (request, response) => {
    const found = answer(request);
    if ("status" in found)
      response.writeHead(found.status, { ...PAGE_HEADERS, "content-type": "text/plain" }).end(found.text);
    else response.writeHead(200, { ...PAGE_HEADERS, "content-type": found.type }).end(found.body);
  });

  const upgrades = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    maxPayload: MAX_MESSAGE_BYTES,
    // Every connection opens with the whole state, perhaps over a weak signal.
    perMessageDeflate: { threshold: 8192, serverNoContextTakeover: true },
    handleProtocols: (offered) => offered.has(SUBPROTOCOL) && SUBPROTOCOL,
  });
  server.on("upgrade", (request, socket, head) => {
    socket.on("error", () => socket.destroy());
    const verdict = examine(request);
    const device = "device" in verdict && pathOf(request) === SOCKET_PATH ? verdict.device : undefined;
    if (device) {
      upgrades.handleUpgrade(request, socket, head, (webSocket) =>
        door.admit(device, transportOver(webSocket), request.headers["user-agent"]),
      );
      return;
    }
    const { status, text } = "status" in verdict ? verdict : NOT_FOUND;
    const heading = `HTTP/1.1 ${status} ${http.STATUS_CODES[status] ?? ""}\r\nConnection: close\r\nContent-Length: ${text.length}`;
    socket.end(`${heading}\r\n\r\n${text}`, () => socket.destroy());
  });

  const sockets = new Set<Socket>();
  server.on("connection", (socket) => sockets.add(socket.once("close", () => sockets.delete(socket))));
  server.maxConnections = MAX_CONNECTIONS;
  await listen(server, address);
  server.on("error", (error) => console.error("The phone page met an error:", error));
  return {
    address: { ...address, port: (server.address() as AddressInfo).port },
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

function createServer({ tls }: RemoteAddress): http.Server {
  const limits = { requestTimeout: REQUEST_TIMEOUT_MS, connectionsCheckingInterval: REQUEST_TIMEOUT_MS };
  if (!tls) return http.createServer(limits);
  try {
    const [cert, key] = [readFileSync(tls.cert), readFileSync(tls.key)];
    if (cert.length === 0 || key.length === 0) throw new Error("a file is empty");
    return https.createServer({ ...limits, cert, key, handshakeTimeout: REQUEST_TIMEOUT_MS });
  } catch (error) {
    throw new Failure(
      "usage",
      `Cannot use ${tls.cert} and ${tls.key} (${messageOf(error)}). Give a certificate and its key, both in PEM.`,
    );
  }
}

async function listen(server: http.Server, { host = DEFAULT_HOST, port }: RemoteAddress): Promise<void> {
  const on = (number: number): Promise<unknown> => once(server.listen(number, host), "listening");
  await (port === undefined ? on(DEFAULT_PORT).catch(() => on(0)) : on(port)).catch((error: unknown) => {
    throw new Failure(
      "failed",
      `The phone page cannot listen (${messageOf(error)}). Give \`pitwall remote\` another --port or --host.`,
    );
  });
}

function pathOf({ url = "" }: IncomingMessage): string {
  return url.replace(/\?.*/s, "");
}

function tokenIn({ headers }: IncomingMessage): string {
  const offered = headers["sec-websocket-protocol"]?.split(/\s*,\s*/) ?? [];
  const token = offered.find((name) => name.startsWith(TOKEN_SUBPROTOCOL))?.slice(TOKEN_SUBPROTOCOL.length);
  return token ?? /^Bearer (.+)/.exec(headers.authorization ?? "")?.[1] ?? "";
}

function transportOver(socket: WebSocket): Transport {
  // A phone that falls asleep or leaves the network says no goodbye.
  let answered = true;
  const pings = setInterval(() => {
    if (!answered) socket.terminate();
    answered = false;
    socket.ping();
  }, PING_MS);
  // ws closes the socket itself, with the code that names the error.
  socket.on("pong", () => (answered = true)).on("error", () => undefined);
  return {
    send: (message) => socket.send(JSON.stringify(message)),
    onMessage: (listener) =>
      socket.on("message", (data: Buffer) => {
        if (socket.readyState === socket.OPEN) listener(data.toString());
      }),
    backlog: () => socket.bufferedAmount,
    closed: new Promise((resolve) => socket.once("close", () => resolve(clearInterval(pings)))),
    close: () => socket.terminate(),
  };
}

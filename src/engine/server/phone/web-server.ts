import { once } from "node:events";
import { readFileSync } from "node:fs";
import http, { type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import https from "node:https";
import { type AddressInfo, isIP, isIPv6, type Socket } from "node:net";
import { networkInterfaces } from "node:os";
import { type WebSocket, WebSocketServer } from "ws";
import { readAsset } from "../../../assets.ts";
import type { RemoteAddress } from "../../../protocol/commands/remote.ts";
import { Failure, messageOf, UsageError } from "../../../protocol/failure.ts";
import { SOCKET_PATH, SUBPROTOCOL, TOKEN_SUBPROTOCOL, type Transport } from "../../../protocol/wire.ts";
import type { Device } from "./devices.ts";

const DEFAULT_PORT = 7433;
const MAX_MESSAGE_BYTES = 1024 * 1024;
const MAX_CONNECTIONS = 256;
const REQUEST_TIMEOUT_MS = 10_000;
const PING_MS = 30_000;
const REQUEST_RATE = { burst: 100, perSecond: 10 };
const COMMAND_RATE = { burst: 200, perSecond: 20 };

const NOT_FOUND = { status: 404, text: "There is nothing here." };

export const DEFAULT_HOST = "127.0.0.1";

const PAGE_FILES = {
  "/": ["index.html", "text/html; charset=utf-8"],
  "/page.js": ["page.js", "text/javascript; charset=utf-8"],
  "/page.css": ["page.css", "text/css; charset=utf-8"],
  "/icon.svg": ["icon.svg", "image/svg+xml"],
} as const;

/** Trusted Types with no policy: the browser itself refuses to turn any string into markup or script. */
const CONTENT_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
];

export const PAGE_HEADERS = {
  "content-security-policy": CONTENT_POLICY.join("; "),
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
  "cache-control": "no-store",
};

export interface WebServer {
  /** With the port that it got. */
  address: RemoteAddress;
  /** What the phone opens. */
  origin: string;
  notices: string[];
  close(): void;
}

interface Refusal {
  status: number;
  text: string;
}

/** How the server identifies a paired device, and where its connection then goes. */
export interface DeviceAuth {
  deviceWith(token: string): Device | undefined;
  /** `mayAskNow` counts one command against the device's rate limit. */
  accept(device: Device, transport: Transport, userAgent: string | undefined, mayAskNow: () => boolean): void;
}

/** Serves the page to anyone who can reach it, and the protocol to a paired device. */
export async function startWebServer(
  address: RemoteAddress,
  auth: DeviceAuth,
  now: () => number,
): Promise<WebServer> {
  const files = new Map(
    Object.entries(PAGE_FILES).map(([path, [file, type]]) => [
      path,
      { type, body: readAsset("dist", "phone", file) },
    ]),
  );
  const requests = new TokenBuckets(REQUEST_RATE, now);
  const commands = new TokenBuckets(COMMAND_RATE, now);

  /** Behind a tunnel all senders have one address, so a device is counted apart from those without a token. */
  function authorize(request: IncomingMessage): Refusal | { device: Device | undefined } {
    const { headers, socket } = request;
    const device = auth.deviceWith(tokenIn(request));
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
    const verdict = authorize(request);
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
    const verdict = authorize(request);
    const device = "device" in verdict && pathOf(request) === SOCKET_PATH ? verdict.device : undefined;
    if (device) {
      upgrades.handleUpgrade(request, socket, head, (webSocket) =>
        auth.accept(device, transportOver(webSocket), request.headers["user-agent"], () =>
          commands.take(device.id),
        ),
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
  const bound = { ...address, port: (server.address() as AddressInfo).port };
  return {
    address: bound,
    origin: originOf(bound),
    notices: addressNotices(bound),
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

export function addressNotices({ host = DEFAULT_HOST, port, url, tls }: RemoteAddress): string[] {
  const onlyHere = `Only this machine can open the page. For a phone, tunnel port ${port ?? ""} over SSH, or use Tailscale: see docs/remote.md.`;
  const unencrypted = `The page is open on ${host} without TLS, so the network can read its tokens. Use it inside a VPN only, or add --cert and --key.`;
  if (host === "localhost" || host === "::1" || host.startsWith("127."))
    return url === undefined ? [onlyHere] : [];
  return tls ? [] : [unencrypted];
}

function createServer({ tls }: RemoteAddress): http.Server {
  const limits = { requestTimeout: REQUEST_TIMEOUT_MS, connectionsCheckingInterval: REQUEST_TIMEOUT_MS };
  if (!tls) return http.createServer(limits);
  try {
    const [cert, key] = [readFileSync(tls.cert), readFileSync(tls.key)];
    if (cert.length === 0 || key.length === 0) throw new Error("a file is empty");
    return https.createServer({ ...limits, cert, key, handshakeTimeout: REQUEST_TIMEOUT_MS });
  } catch (error) {
    throw new UsageError(
      `Cannot use ${tls.cert} and ${tls.key} (${messageOf(error)}). Give a certificate and its key, both in PEM.`,
    );
  }
}

async function listen(server: http.Server, { host = DEFAULT_HOST, port }: RemoteAddress): Promise<void> {
  const on = (number: number): Promise<unknown> => once(server.listen(number, host), "listening");
  await (port === undefined ? on(DEFAULT_PORT).catch(() => on(0)) : on(port)).catch((error: unknown) => {
    throw new Failure(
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
  // A phone that falls asleep or leaves the network does not close its socket.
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

function originOf({ host = DEFAULT_HOST, port, url, tls }: RemoteAddress): string {
  if (url !== undefined) return new URL(url).origin;
  const name = host === "0.0.0.0" || host === "::" ? outwardAddress() : host.replace(/%.*/, "");
  return new URL(`${tls ? "https" : "http"}://${isIPv6(name) ? `[${name}]` : name}:${port ?? ""}`).origin;
}

function outwardAddress(): string {
  const addresses = Object.values(networkInterfaces()).flatMap((some) => some ?? []);
  return addresses.find(({ family, internal }) => family === "IPv4" && !internal)?.address ?? DEFAULT_HOST;
}

/**
 * Another site can point a name of its own at this machine (DNS rebinding), but not an IP address.
 * Any port is accepted, since a tunnel may change it.
 */
export function isOwnHost({ host, url }: RemoteAddress, headers: IncomingHttpHeaders): boolean {
  const asked = `http://${headers.host ?? ""}`;
  if (!URL.canParse(asked)) return false;
  const name = new URL(asked).hostname.replace(/^\[(.*)\]$/, "$1");
  return isIP(name) !== 0 || ["localhost", host?.toLowerCase(), url && new URL(url).hostname].includes(name);
}

/** A browser always names the page that opens a WebSocket. A program names none, and has only its token. */
export function isOwnOrigin(address: RemoteAddress, { origin, host }: IncomingHttpHeaders): boolean {
  if (origin === undefined || origin === originOf(address)) return true;
  return origin === `${address.tls ? "https" : "http"}://${host ?? ""}`;
}

/** A token bucket for each of several senders: `burst` at once, and then `perSecond`. */
class TokenBuckets {
  /** When each sender's bucket is full again. */
  private readonly fullAt = new Map<string, number>();

  constructor(
    private readonly rate: { burst: number; perSecond: number },
    private readonly now: () => number,
  ) {}

  take(sender: string): boolean {
    const now = this.now();
    const intervalMs = 1000 / this.rate.perSecond;
    for (const [other, fullAt] of this.fullAt) if (fullAt <= now) this.fullAt.delete(other);
    const fullAt = (this.fullAt.get(sender) ?? now) + intervalMs;
    if (fullAt - now > this.rate.burst * intervalMs) return false;
    this.fullAt.set(sender, fullAt);
    return true;
  }
}

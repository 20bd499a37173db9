// Outgoing connections: direct or through the person's proxy, and never to a private address that they did not allow.
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { get, type IncomingMessage, request } from "node:http";
import { connect, isIP, type Socket } from "node:net";
import { unescape } from "node:querystring";
import { connect as connectTls } from "node:tls";
import {
  type Endpoint,
  endpointOf,
  formatEndpoint,
  isInSubnets,
  isLocalHost,
  isLoopbackHost,
  isPublicAddress,
  parseAuthority,
  subnets,
} from "./hosts.ts";

const CONNECT_TIMEOUT_MS = 30_000;
/** Node's default of 250 ms gives up on every address but the last over a slow link. */
const NEXT_ADDRESS_MS = 2000;

const DNS_CACHE_MS = 30_000;

const dnsCache = new Map<string, Promise<string[]>>();

/** How this machine reaches other hosts. */
export interface Route {
  upstream(scheme: Scheme, target: Endpoint): Upstream | null;
  /** Every certificate to trust, or undefined for Node's own. */
  ca: string | undefined;
}

export interface Target extends Endpoint {
  /** The person configured this host, so it may have a private address. */
  named: boolean;
}

/** A connection that pitwall will not make, as opposed to one that failed. */
export class Refusal extends Error {}

export interface Fetched {
  response: IncomingMessage;
  body: Buffer;
  /** The body was longer than `maxBytes`, and this is its start. */
  cut: boolean;
}

/** A proxy that the person's own traffic goes through. */
interface Upstream extends Endpoint {
  isSecure: boolean;
  /** To add to every request that it is sent. */
  headers: Record<string, string>;
}

type Scheme = "http" | "https";

/** A stream of bytes to the target, through the person's proxy if one applies. */
export async function dial(route: Route, target: Target): Promise<Socket> {
  const { socket, upstream } = await connectFirstHop(route, "https", target);
  if (!upstream) return socket;

  const path = formatEndpoint(target);
  const headers = { host: path, ...upstream.headers };
  const connecting = request({ method: "CONNECT", path, headers, createConnection: () => socket }).end();
  const answer = await withConnectTimeout(socket, once(connecting, "connect"));
  const [response, , head] = answer as [IncomingMessage, Socket, Buffer];
  if (response.statusCode !== 200) {
    socket.destroy();
    throw new Error(`the upstream proxy answered ${String(response.statusCode)}`);
  }
  socket.unshift(head);
  return socket;
}

/** Connects to the target, or to the person's proxy if one applies. */
export async function connectFirstHop(
  route: Route,
  scheme: Scheme,
  target: Target,
): Promise<{ socket: Socket; upstream: Upstream | null }> {
  const upstream = route.upstream(scheme, target);
  if (upstream && !target.named) {
    // Behind a proxy, outside names often do not resolve here. Those that do must be public.
    await resolve(target).catch((error: unknown) => {
      if (error instanceof Refusal) throw error;
    });
  }
  const hop = upstream ? { ...upstream, named: true } : target;
  const socket = connectToAny(hop, await resolve(hop));
  await withConnectTimeout(socket, once(socket, "connect"));
  return { socket: upstream?.isSecure ? await startTls(socket, upstream.host, route) : socket, upstream };
}

async function startTls(socket: Socket, host: string, { ca }: Route): Promise<Socket> {
  const secured = connectTls({ socket, host, servername: isIP(host) ? undefined : host, ca });
  secured.on("error", () => undefined);
  await withConnectTimeout(secured, once(secured, "secureConnect"));
  return secured;
}

/** Tries the given addresses in turn. The name is not resolved again, which prevents DNS rebinding. */
export function connectToAny({ host, port }: Endpoint, addresses: string[]): Socket {
  const answer = addresses.map((address) => ({ address, family: isIP(address) }));
  return connect({
    host,
    port,
    lookup: (_host, _options, done) => process.nextTick(done, null, answer),
    autoSelectFamily: true,
    autoSelectFamilyAttemptTimeout: NEXT_ADDRESS_MS,
    allowHalfOpen: true,
    noDelay: true,
  }).on("error", () => undefined);
}

/** A GET through the person's proxy and with their CAs, which Node's fetch cannot do. */
export async function httpGet(
  route: Route,
  url: URL,
  target: Target,
  { accept, maxBytes, signal }: { accept: string; maxBytes: number; signal: AbortSignal },
): Promise<Fetched> {
  const { socket, upstream } =
    url.protocol === "https:"
      ? { socket: await startTls(await dial(route, target), target.host, route), upstream: null }
      : await connectFirstHop(route, "http", target);
  try {
    const request = get({
      createConnection: () => socket,
      path: (upstream ? url.origin : "") + url.pathname + url.search,
      headers: {
        host: url.host,
        accept,
        "accept-encoding": "identity",
        "user-agent": "pitwall",
        ...upstream?.headers,
      },
      signal,
    }).on("error", () => undefined);
    const [response] = (await once(request, "response")) as [IncomingMessage];
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of response as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      if ((size += chunk.length) > maxBytes) break;
    }
    signal.throwIfAborted();
    return { response, body: Buffer.concat(chunks, Math.min(size, maxBytes)), cut: size > maxBytes };
  } finally {
    socket.destroy();
  }
}

/** Null for a direct connection. Throws if the proxy variable is invalid. */
export function upstreamFor(env: Record<string, string>, scheme: Scheme, target: Endpoint): Upstream | null {
  const address = proxyAddress(env, scheme);
  const exceptions = proxyVariable(env, "no_proxy").split(/[\s,]+/);
  if (!address || isLoopbackHost(target.host) || exceptions.some((entry) => matchesNoProxy(entry, target)))
    return null;

  const endpoint = endpointOf(address);
  if (!endpoint)
    throw new Error(`the person's ${scheme.toUpperCase()}_PROXY is not an http or https address`);
  const { protocol, username, password } = new URL(address);
  const login = Buffer.from(`${unescape(username)}:${unescape(password)}`).toString("base64");
  return {
    ...endpoint,
    isSecure: protocol === "https:",
    headers: username || password ? { "proxy-authorization": `Basic ${login}` } : {},
  };
}

/** With its credentials. Empty when there is none. */
export function proxyAddress(env: Record<string, string>, scheme: Scheme): string {
  const value = proxyVariable(env, `${scheme}_proxy`) || proxyVariable(env, "all_proxy");
  return !value || value.includes("://") ? value : `http://${value}`;
}

/**
 * Resolves a name, and caches a success briefly. An install opens hundreds of connections at once, and a resolver
 * that drops some of those queries delays each for seconds.
 */
export function addressesOf(host: string): Promise<string[]> {
  const known = dnsCache.get(host);
  if (known) return known;
  const addresses = lookup(host, { all: true }).then((found) => found.map(({ address }) => address));
  const forget = (): boolean => dnsCache.delete(host);
  dnsCache.set(host, addresses);
  addresses.then(() => setTimeout(forget, DNS_CACHE_MS).unref(), forget);
  return addresses;
}

async function resolve({ host, port, named }: Target): Promise<string[]> {
  const addresses = await addressesOf(host);
  if (!named && (isLocalHost(host) || !addresses.every(isPublicAddress))) {
    const rule = formatEndpoint({ host, port });
    throw new Refusal(
      `${host} has a local or private address. To reach it, add ${rule} to sandbox.network.allow.`,
    );
  }
  return addresses;
}

async function withConnectTimeout<T>(socket: Socket, step: Promise<T>): Promise<T> {
  const timer = setTimeout(() => socket.destroy(new Error("no answer in time")), CONNECT_TIMEOUT_MS);
  try {
    return await step;
  } finally {
    clearTimeout(timer);
  }
}

function proxyVariable(env: Record<string, string>, name: string): string {
  return (env[name] || env[name.toUpperCase()]) ?? "";
}

function matchesNoProxy(entry: string, { host, port }: Endpoint): boolean {
  if (entry === "*") return true;
  if (entry.includes("/")) {
    try {
      return isIP(host) !== 0 && isInSubnets(host, subnets(entry));
    } catch {
      return false;
    }
  }
  const domain = parseAuthority(entry.replace(/^\*?\./, ""));
  return domain !== null && (domain.port ?? port) === port && `.${host}`.endsWith(`.${domain.host}`);
}

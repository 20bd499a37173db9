// Outgoing connections: direct or through the person's proxy, and never to a private address that they did not allow.
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { connect, isIP, type Socket } from "node:net";
import { unescape } from "node:querystring";
import { connect as connectTls } from "node:tls";
import { type ClientCertificate, secureContextFor } from "./certificates.ts";
import { CertificateError, certificateError, ProxyError, proxyFailure } from "./errors.ts";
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
  /** The person's own CAs, as PEM. They add to the system's and Node's. */
  privateCas(): string[];
  /** To show to a target that asks for one, as PEM. */
  clientCertificate?: ClientCertificate;
}

export interface RouteData {
  /** The proxy variables. */
  proxies: Record<string, string>;
  privateCas: string[];
}

export interface Target extends Endpoint {
  /** The person configured this host, so it may have a private address. */
  named: boolean;
}

/** A connection that pitwall will not make, as opposed to one that failed. */
export class Refusal extends Error {}

/** A proxy that the person's own traffic goes through. */
interface Upstream extends Endpoint {
  isSecure: boolean;
  /** For messages. It has no login in it. */
  title: string;
  variable: string;
  hasLogin: boolean;
  /** To add to every request that it is sent. */
  headers: Record<string, string>;
}

type Scheme = "http" | "https";

export function routeFrom({ proxies, privateCas }: RouteData): Route {
  return { upstream: (scheme, target) => upstreamFor(proxies, scheme, target), privateCas: () => privateCas };
}

/** A stream of bytes to the target, through the person's proxy if one applies. */
export async function dial(route: Route, target: Target): Promise<Socket> {
  const { socket, upstream } = await connectFirstHop(route, "https", target);
  if (!upstream) return socket;

  const path = formatEndpoint(target);
  const headers = { host: path, ...upstream.headers };
  const connecting = request({ method: "CONNECT", path, headers, createConnection: () => socket }).end();
  const answer = await withConnectTimeout(socket, once(connecting, "connect")).catch(blaming(upstream));
  const [response, , head] = answer as [IncomingMessage, Socket, Buffer];
  if (response.statusCode !== 200) {
    socket.destroy();
    throw proxyFailure(upstream, response.statusCode ?? 502, path);
  }
  socket.unshift(head);
  return socket;
}

/** The same, with TLS to the target. */
export async function dialTls(route: Route, target: Target): Promise<Socket> {
  return startTls(await dial(route, target), route, target.host, target.host);
}

/** Connects to the target, or to the person's proxy if one applies. */
export async function connectFirstHop(
  route: Route,
  scheme: Scheme,
  target: Target,
): Promise<{ socket: Socket; upstream: Upstream | null }> {
  const upstream = route.upstream(scheme, target);
  if (!upstream) return { socket: await connectTo(target), upstream };
  if (!target.named) {
    // Behind a proxy, outside names often do not resolve here. Those that do must be public.
    await resolve(target).catch((error: unknown) => {
      if (error instanceof Refusal) throw error;
    });
  }
  const socket = await connectTo({ ...upstream, named: true })
    .then((plain) =>
      upstream.isSecure ? startTls(plain, route, upstream.host, `the ${upstream.title}`) : plain,
    )
    .catch(blaming(upstream));
  return { socket, upstream };
}

async function connectTo(target: Target): Promise<Socket> {
  const socket = connectToAny(target, await resolve(target));
  await withConnectTimeout(socket, once(socket, "connect")).catch((error: unknown) => {
    // Node's error for several addresses has no message.
    throw error instanceof AggregateError ? error.errors[0] : error;
  });
  return socket;
}

async function startTls(socket: Socket, route: Route, host: string, holder: string): Promise<Socket> {
  const secured = connectTls({
    socket,
    host,
    servername: isIP(host) ? undefined : host,
    secureContext: secureContextFor(route.privateCas(), route.clientCertificate),
    // Otherwise a variable of the engine's process could turn the check off for every client.
    rejectUnauthorized: true,
  });
  secured.on("error", () => undefined);
  await withConnectTimeout(secured, once(secured, "secureConnect")).catch((error: unknown) => {
    socket.destroy();
    // Node sets this only when it has refused the certificate.
    throw (secured.authorizationError as unknown) ? certificateError(holder, error as Error) : error;
  });
  return secured;
}

/** Rethrows a failure to reach the proxy, so that it is not taken for the target's. */
function blaming({ title }: Upstream): (error: unknown) => never {
  return (error) => {
    if (error instanceof CertificateError) throw error;
    const { code, message } = error as NodeJS.ErrnoException;
    if (code === "ERR_SSL_WRONG_VERSION_NUMBER")
      throw new ProxyError(`The ${title} does not speak TLS. Begin its address with http://.`);
    throw new Error(`the ${title} did not answer: ${code ?? message}`);
  };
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

/** Null for a direct connection. Throws if the proxy variable is invalid. */
export function upstreamFor(env: Record<string, string>, scheme: Scheme, target: Endpoint): Upstream | null {
  const address = proxyAddress(env, scheme);
  const exceptions = proxyVariable(env, "no_proxy").split(/[\s,]+/);
  if (!address || isLoopbackHost(target.host) || exceptions.some((entry) => matchesNoProxy(entry, target)))
    return null;

  const names = [`${scheme}_proxy`, "all_proxy"].flatMap((name) => [name, name.toUpperCase()]);
  const variable = names.find((name) => env[name]) ?? "";
  const endpoint = endpointOf(address);
  // After a stray / or # in a password, a part of the login would be taken for the host.
  if (!endpoint || /:\/\/.*[/\\?#].*@/.test(address))
    throw new ProxyError(
      `${variable} is not an http or https address. Write it as http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, with special characters percent-encoded.`,
    );
  const { protocol, username, password } = new URL(address);
  const hasLogin = Boolean(username || password);
  const login = Buffer.from(`${unescape(username)}:${unescape(password)}`).toString("base64");
  return {
    ...endpoint,
    isSecure: protocol === "https:",
    title: `proxy ${formatEndpoint(endpoint)}`,
    variable,
    hasLogin,
    headers: hasLogin ? { "proxy-authorization": `Basic ${login}` } : {},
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

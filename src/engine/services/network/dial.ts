import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { connect, isIP, type Socket } from "node:net";
import { connect as connectTls } from "node:tls";
import { isLocalHost, isPublicAddress } from "./addresses.ts";
import { type Endpoint, formatEndpoint } from "./hosts.ts";
import { addressesOf } from "./lookup.ts";
import type { Scheme, Upstream } from "./upstream.ts";

/** How this machine reaches other hosts. */
export interface Route {
  upstream(scheme: Scheme, target: Endpoint): Upstream | null;
  /** Every certificate to trust, or undefined for Node's own. */
  ca: string | undefined;
}

export interface Target extends Endpoint {
  /** The person named it, so it may have an address that is not public. */
  named: boolean;
}

/** A connection that pitwall will not make, as opposed to one that failed. */
export class Refusal extends Error {}

const CONNECT_TIMEOUT_MS = 30_000;
/** Node's default of 250 ms gives up on every address but the last over a slow link. */
const NEXT_ADDRESS_MS = 2000;

/** A stream of bytes to the target, through the person's proxy if one applies. */
export async function dial(route: Route, target: Target): Promise<Socket> {
  const { socket, upstream } = await firstHop(route, "https", target);
  if (!upstream) return socket;

  const path = formatEndpoint(target);
  const headers = { host: path, ...upstream.headers };
  const asking = request({ method: "CONNECT", path, headers, createConnection: () => socket }).end();
  const [response, , head] = (await inTime(socket, once(asking, "connect"))) as [
    IncomingMessage,
    Socket,
    Buffer,
  ];
  if (response.statusCode !== 200) {
    socket.destroy();
    throw new Error(`the upstream proxy answered ${String(response.statusCode)}`);
  }
  socket.unshift(head);
  return socket;
}

/** Connects to the target, or to the person's proxy if one applies. */
export async function firstHop(
  route: Route,
  scheme: Scheme,
  target: Target,
): Promise<{ socket: Socket; upstream: Upstream | null }> {
  const upstream = route.upstream(scheme, target);
  if (!upstream) {
    const socket = connectToAny(target, await resolve(target));
    await inTime(socket, once(socket, "connect"));
    return { socket, upstream };
  }

  if (!target.named) {
    // Behind a proxy, outside names often do not resolve here. Those that do must be public.
    await resolve(target).catch((error: unknown) => {
      if (error instanceof Refusal) throw error;
    });
  }
  const socket = connectToAny(upstream, await resolve({ ...upstream, named: true }));
  await inTime(socket, once(socket, "connect"));
  return { socket: upstream.isSecure ? await secure(socket, upstream.host, route) : socket, upstream };
}

export async function secure(socket: Socket, host: string, { ca }: Route): Promise<Socket> {
  const secured = connectTls({ socket, host, servername: isIP(host) ? undefined : host, ca });
  secured.on("error", () => undefined);
  await inTime(secured, once(secured, "secureConnect"));
  return secured;
}

/** Tries the given addresses in turn. The name is never resolved, so it cannot come to mean another. */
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

async function inTime<T>(socket: Socket, step: Promise<T>): Promise<T> {
  const timer = setTimeout(() => socket.destroy(new Error("no answer in time")), CONNECT_TIMEOUT_MS);
  try {
    return await step;
  } finally {
    clearTimeout(timer);
  }
}

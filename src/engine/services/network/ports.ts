import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { type Duplex, finished } from "node:stream";
import { SandboxError, type Tunnel } from "../../../sandbox/sandbox.ts";
import { connectToAny } from "./dial.ts";

export interface Forward {
  /** On this machine's 127.0.0.1. */
  port: number;
  /** Also ends the connections that are open. */
  close(): void;
}

/** Makes a port of this machine's loopback appear at the same port inside, for as long as it `isOpen`. */
export function forwardHostPort(tunnel: Tunnel, port: number, isOpen = (): boolean => true): Promise<void> {
  return tunnel.listen(port, (inside) => {
    if (!isOpen()) return void inside.destroy();
    splice(inside, connectToAny({ host: "localhost", port }, ["127.0.0.1", "::1"]));
  });
}

/** Makes a port inside appear on this machine: at `preferred`, or else at the same number, or else anywhere. */
export async function forwardPort(
  tunnel: Pick<Tunnel, "connect">,
  inside: number,
  preferred?: number,
): Promise<Forward> {
  const clients = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    clients.add(client);
    client.on("close", () => clients.delete(client)).on("error", () => undefined);
    tunnel.connect(inside).then(
      (connection) => splice(client, connection),
      () => client.destroy(),
    );
  });

  try {
    await listen(server, preferred ?? inside);
  } catch (error) {
    if (preferred !== undefined) throw new SandboxError(whyUnusable(preferred, error));
    await listen(server, 0);
  }
  // A failure to accept one client is no reason to end the engine.
  server.on("error", () => undefined);
  return {
    port: (server.address() as AddressInfo).port,
    close() {
      server.close();
      for (const client of clients) client.destroy();
    },
  };
}

/** Pipes two connections into each other. Each direction ends by itself, and an error in one destroys the other. */
export function splice(one: Duplex, other: Duplex): void {
  const pipe = (from: Duplex, to: Duplex): void => {
    finished(from, (error) => error && to.destroy());
    from.pipe(to);
  };
  pipe(one, other);
  pipe(other, one);
}

async function listen(server: Server, port: number): Promise<void> {
  await once(server.listen(port, "127.0.0.1"), "listening");
}

function whyUnusable(port: number, error: unknown): string {
  const { code = "unknown error" } = error as NodeJS.ErrnoException;
  const cause = code === "EADDRINUSE" ? "is in use" : `cannot be used (${code})`;
  return `Port ${port} ${cause} on this machine. Choose another, or give none to get a free one.`;
}

import type { Duplex } from "node:stream";

/** Carries TCP connections to and from a sandbox's loopback, over one of the sandbox's own streams. */
export interface Tunnel {
  /** Listens on a port inside, and hands each connection out. Rejects with a SandboxError if the port is taken. */
  listen(port: number, onConnection: (connection: Duplex) => void): Promise<void>;
  /** Connects to a port inside. */
  connect(port: number): Promise<Duplex>;
}

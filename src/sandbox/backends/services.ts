import type { Duplex } from "node:stream";
import { Channel } from "../channels.ts";
import { SandboxError } from "../sandbox.ts";
import type { Service } from "../backend.ts";

export const SERVICE_READY_MS = 120_000;

/** Reads the socket tables, since a trial connection would show up in a service's log as a broken client. */
const SHOW_SOCKETS = `while read -rd '' _; do cat /proc/net/tcp /proc/net/tcp6; printf '\\0'; done`;
const LISTENING_PORT = /^ *\d+: \w+:(\w+) \w+:\w+ 0A /gm;

/** Refuses services that cannot share one loopback. */
export function checkServices(services: Service[]): void {
  const owners = new Map<number, string>();
  for (const { name, ports } of services) {
    if (!/^\w[\w.-]*$/.test(name)) {
      throw new SandboxError(`${JSON.stringify(name)} cannot name a service: it must do as a host name.`);
    }
    for (const port of new Set(ports.flatMap(({ published, target }) => [published, target]))) {
      const owner = owners.get(port);
      if (owner) {
        throw new SandboxError(
          `The services ${owner} and ${name} both use port ${port}, and a sandbox's services share one localhost. ` +
            "Have one of them listen on another port, or leave it out.",
        );
      }
      owners.set(port, name);
    }
  }
}

/** Takes a pipe to BOOTSTRAP, and returns the function that asks which ports listen in the sandbox. */
export function watchPorts(pipe: Duplex): () => Promise<number[]> {
  const sockets = new Channel(pipe, SHOW_SOCKETS);
  return () =>
    sockets.exchange(async () => {
      sockets.send("");
      const table = await sockets.readField();
      return [...table.matchAll(LISTENING_PORT)].map(([, port = ""]) => parseInt(port, 16));
    });
}

/**
 * Without a health check, all of a service's ports must listen. With one, one port will do: PostgreSQL passes
 * its check while it is still setting itself up, but opens no port until that is over.
 */
export function listens({ ports, healthcheck }: Service, open: number[]): boolean {
  const listening = ports.filter(({ target }) => open.includes(target)).length;
  return listening === ports.length || (healthcheck !== null && listening > 0);
}

export function hostNamesOf(services: Service[]): string[] {
  return [...new Set(services.flatMap(({ name, aliases = [] }) => [name, ...aliases]))];
}

export function forwardsOf(services: Service[]): Service["ports"] {
  return services.flatMap(({ ports }) => ports).filter(({ published, target }) => published !== target);
}

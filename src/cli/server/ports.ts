import type { Duplex } from "node:stream";
import { type Forward, forwardPort } from "../../engine/services/network/ports.ts";
import type { Client } from "../../protocol/client.ts";
import type { Params, Results } from "../../protocol/commands.ts";
import { Failure } from "../../protocol/failure.ts";
import type { Server } from "./server.ts";

/** By task and port inside. `there` is the server's port, which a new sandbox may change. */
const forwards = new Map<string, { there: number; here: Forward[] }>();

/**
 * Carries a port on from the server's loopback to this one, for as long as this process runs. Each connection
 * has an ssh of its own, so the port still works after a sleep.
 */
export async function forwardHere(
  engine: Client,
  server: Server,
  { to, ...inside }: Params<"task.forward">,
): Promise<Results["task.forward"]> {
  if (to !== undefined && !(Number.isInteger(to) && to >= 1 && to <= 65535))
    throw new Failure("usage", "A port is a whole number from 1 to 65535.");
  const there = await engine.request("task.forward", inside);
  const key = `${there.task} ${there.inside}`;
  const route = forwards.get(key) ?? { there: there.port, here: [] };
  route.there = there.port;
  forwards.set(key, route);
  const connect = (): Promise<Duplex> =>
    Promise.resolve(server.open(undefined, ["-W", `127.0.0.1:${route.there}`]).stream);
  // Asking again gives the same address, so a browser's tab and cookies stay good.
  const known = route.here.find(({ port }) => port === (to ?? port));
  const here = known ?? (await forwardPort({ connect }, there.inside, to));
  if (!known) route.here.push(here);
  return { ...there, port: here.port, url: there.url.replace(`:${there.port}`, `:${here.port}`) };
}

export function closeForwards(): void {
  for (const forward of [...forwards.values()].flatMap(({ here }) => here)) forward.close();
  forwards.clear();
}

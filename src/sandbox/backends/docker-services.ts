import { setTimeout as sleep } from "node:timers/promises";
import type { Container } from "dockerode";
import type { StartOptions } from "../backend.ts";
import { Channel } from "../channels/channel.ts";
import { SandboxError } from "../sandbox.ts";
import type { Service } from "../spec.ts";
import { unlessAborted } from "../waiting.ts";
import { answered, isCut, reasonOf } from "./docker-client.ts";
import { execOnPipe, lastLogLines, succeedsIn } from "./docker-exec.ts";
import type { Pod } from "./docker-pod.ts";
import { assignments } from "./docker-storage.ts";

const READY_TIMEOUT_MS = 120_000;
const POLL_MS = { first: 50, longest: 1000 };

/** What a stock database's entry point needs to take over its data folder and become its own user. */
const CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID", "NET_BIND_SERVICE"];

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

/** Starts the services in the sandbox's network, and waits until all are ready. */
export async function startServices(
  pod: Pod,
  sandbox: Container,
  services: Service[],
  { onProgress }: StartOptions,
): Promise<void> {
  if (services.length === 0) return;
  onProgress(`Starting ${services.map(({ name }) => name).join(", ")}`);
  const pipe = pod.hold(await answered(execOnPipe(sandbox)));
  const sockets = new Channel(pipe, SHOW_SOCKETS);
  const listening = (): Promise<number[]> =>
    sockets.turn(async () => {
      sockets.send("");
      return [...(await sockets.readField()).matchAll(LISTENING_PORT)].map(([, port = ""]) =>
        parseInt(port, 16),
      );
    });
  await Promise.all(services.map((service) => startService(pod, service, listening)));
  pipe.destroy();
}

async function startService(pod: Pod, service: Service, listening: () => Promise<number[]>): Promise<void> {
  const container = await answered(
    pod.create("service", {
      Image: service.image,
      Env: assignments(service.env),
      ...(service.command && { Cmd: service.command }),
      HostConfig: { CapAdd: CAPABILITIES, LogConfig: { Type: "json-file", Config: { "max-size": "1m" } } },
    }),
  );
  const deadline = AbortSignal.timeout(READY_TIMEOUT_MS);
  try {
    await unlessAborted(becomeReady(container, service, listening), deadline);
  } catch (error) {
    pod.stopped.throwIfAborted();
    if (isCut(error)) throw error;
    const reason = deadline.aborted ? `it was not ready after ${READY_TIMEOUT_MS / 1000} s` : reasonOf(error);
    const log = await answered(lastLogLines(container)).catch(() => []);
    const lines = [`The service ${service.name} (${service.image}) did not start: ${reason}.`];
    throw new SandboxError([...lines, ...log.map((line) => `  ${line}`)].join("\n"));
  }
}

async function becomeReady(
  container: Container,
  { ports, healthcheck }: Service,
  listening: () => Promise<number[]>,
): Promise<void> {
  async function isReady(): Promise<boolean> {
    const open = await listening();
    const silent = ports.filter(({ target }) => !open.includes(target));
    if (!healthcheck) return silent.length === 0;
    // PostgreSQL passes its check while it is still setting itself up, but opens no port until that is over.
    if (ports.length > 0 && silent.length === ports.length) return false;
    return succeedsIn(container, healthcheck).catch(() => false);
  }

  await container.start();
  for (let pause = POLL_MS.first; !(await isReady()); pause = Math.min(pause * 1.5, POLL_MS.longest)) {
    const { State } = await container.inspect();
    if (State.OOMKilled && !State.Running) throw new Error("it ran out of memory");
    if (!State.Running) throw new Error(`it exited with code ${State.ExitCode}`);
    await sleep(pause);
  }
}

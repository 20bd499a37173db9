import { setTimeout as sleep } from "node:timers/promises";
import type { Container } from "dockerode";
import type { StartOptions } from "../../backend.ts";
import { SandboxError } from "../../sandbox.ts";
import { listens, SERVICE_READY_MS, watchPorts } from "../../services.ts";
import type { Service } from "../../spec.ts";
import { unlessAborted } from "../../waiting.ts";
import { answered, isCut, reasonOf } from "./client.ts";
import { execOnPipe, lastLogLines, succeedsIn } from "./exec.ts";
import type { Pod } from "./pod.ts";
import { assignments } from "./storage.ts";

const POLL_MS = { first: 50, longest: 1000 };

/** What a stock database's entry point needs to take over its data folder and become its own user. */
const CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID", "NET_BIND_SERVICE"];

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
  const listening = watchPorts(pipe);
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
  const deadline = AbortSignal.timeout(SERVICE_READY_MS);
  try {
    await unlessAborted(becomeReady(container, service, listening), deadline);
  } catch (error) {
    pod.stopped.throwIfAborted();
    if (isCut(error)) throw error;
    const reason = deadline.aborted ? `it was not ready after ${SERVICE_READY_MS / 1000} s` : reasonOf(error);
    const log = await answered(lastLogLines(container)).catch(() => []);
    const lines = [`The service ${service.name} (${service.image}) did not start: ${reason}.`];
    throw new SandboxError([...lines, ...log.map((line) => `  ${line}`)].join("\n"));
  }
}

async function becomeReady(
  container: Container,
  service: Service,
  listening: () => Promise<number[]>,
): Promise<void> {
  async function isReady(): Promise<boolean> {
    if (!listens(service, await listening())) return false;
    return !service.healthcheck || succeedsIn(container, service.healthcheck).catch(() => false);
  }

  await container.start();
  for (let pause = POLL_MS.first; !(await isReady()); pause = Math.min(pause * 1.5, POLL_MS.longest)) {
    const { State } = await container.inspect();
    if (State.OOMKilled && !State.Running) throw new Error("it ran out of memory");
    if (!State.Running) throw new Error(`it exited with code ${State.ExitCode}`);
    await sleep(pause);
  }
}

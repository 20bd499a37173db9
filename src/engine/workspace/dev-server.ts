import { Failure } from "../../protocol/failure.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import type { TaskHandle } from "./task-handle.ts";
import { discoverNetwork, PROXY_PORT } from "../services/network/settings.ts";

/** In hexadecimal. A service shares the sandbox's network but not its processes, so its ports are left out. */
const LISTENING = `
  held=$(ls -l /proc/[0-9]*/fd 2> /dev/null)
  cat /proc/net/tcp /proc/net/tcp6 2> /dev/null | while read -r _ address _ state _ _ _ _ _ inode _; do
    if [[ $state == 0A && $held == *"socket:[$inode]"* ]]; then echo "\${address##*:}"; fi
  done`;

/** The defaults of common dev servers. Front ends come first, since an API often runs beside one. */
const LIKELY_PORTS = [5173, 4200, 4321, 3000, 8080, 8000, 5000, 4000];

const forwarded = new WeakMap<Sandbox, Map<number, number>>();

/** The ports that the task's own processes listen on, the likeliest dev server first. */
export async function serverPorts(handle: TaskHandle): Promise<[number, ...number[]]> {
  const { alias, binding } = handle.task;
  if (binding.sandbox.backend === "none")
    throw new Failure("usage", `${alias} has no sandbox to tell its servers from yours. Name the port.`);
  const carried = [
    PROXY_PORT,
    ...binding.sandbox.hostPorts,
    ...discoverNetwork(handle.environment).hostPorts,
  ];
  const found = await handle.workspace.running?.control.run(LISTENING);
  const ports = (found?.stdout.toString().match(/^[\dA-F]{4}$/gm) ?? []).map((hex) => parseInt(hex, 16));
  const rank = (port: number): number =>
    LIKELY_PORTS.includes(port) ? LIKELY_PORTS.indexOf(port) - LIKELY_PORTS.length : port;
  const [first, ...others] = [...new Set(ports)]
    .filter((port) => !carried.includes(port))
    .sort((a, b) => rank(a) - rank(b));
  if (first !== undefined) return [first, ...others];
  if (!handle.workspace.isOpen && handle.kind.whileWaiting === "keep" && handle.task.state === "waiting")
    throw new Failure(
      "failed",
      `${alias}'s sandbox was stopped, by a restart or because more than agents.max pairing tasks waited. Ask the agent to start its server again.`,
    );
  throw new Failure(
    "failed",
    `No server is listening in ${alias}. Ask the agent to start one, in a pairing task so that it stays up.`,
  );
}

/** Asking again gives the same address, so a browser's tab and cookies stay good. */
export async function forwardOnce(
  handle: TaskHandle,
  inside: number,
  preferred: number | undefined,
): Promise<number> {
  const sandbox = handle.workspace.running;
  const ports = (sandbox && forwarded.get(sandbox)) ?? new Map<number, number>();
  const known = ports.get(inside);
  if (known !== undefined && (preferred ?? known) === known) return known;
  const port = await handle.workspace.forward(inside, preferred);
  if (sandbox) forwarded.set(sandbox, ports.set(inside, port));
  return port;
}

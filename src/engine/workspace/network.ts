import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../protocol/failure.ts";
import { headline } from "../../protocol/text.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import type { TaskHandle } from "./task-handle.ts";
import { decideHost, decideUnasked, untilRevoked } from "./network-gate.ts";
import { forwardHostPort } from "../services/network/ports.ts";
import { createProxy } from "../services/network/proxy.ts";
import { type NetworkSettings, PROXY_PORT } from "../services/network/settings.ts";

/** A relay that needs a sidecar built first must not hold the task up. */
const PATIENCE_MS = 5000;

/** Whose rules each sandbox's proxy follows. One that is set up ahead of its task asks nobody, and changes hands. */
const users = new WeakMap<Sandbox, { handle: TaskHandle; settings: NetworkSettings; asks: boolean }>();

/** Gives a sandbox the proxy, the person's certificates and registry settings, and the host ports that the config names. */
export async function connectNetwork(
  handle: TaskHandle,
  sandbox: Sandbox,
  settings: NetworkSettings,
  { asks = true } = {},
): Promise<void> {
  const user = Object.assign(users.get(sandbox) ?? {}, { handle, settings, asks });
  if (users.has(sandbox)) return;
  users.set(sandbox, user);
  const closed = new AbortController();
  void sandbox.closed.then(() => closed.abort());
  const proxy = createProxy({
    settings: () => user.settings,
    decide: (host, port) =>
      (user.asks ? decideHost : decideUnasked)(user.handle, user.settings, host, port, closed.signal),
    revoked: (host, port, ended) => untilRevoked(() => user.handle, host, port, ended),
  });

  const hostPorts = new Set([...handle.task.binding.sandbox.hostPorts, ...settings.hostPorts]);
  const listening = sandbox.tunnel
    .then((tunnel) =>
      Promise.all([
        tunnel.listen(PROXY_PORT, proxy),
        ...[...hostPorts].map((port) => forwardHostPort(tunnel, port)),
      ]),
    )
    .catch((error: unknown) => {
      if (closed.signal.aborted || handle.refusedHosts.has("*")) return;
      handle.refusedHosts.add("*");
      handle.tell(`Your sandbox's network could not be set up: ${headline(messageOf(error), 300)}`);
    });
  for (const [file, content] of Object.entries(settings.files)) {
    await sandbox.control.run(`mkdir -p "\${1%/*}" && cat > "$1"`, {
      args: [file],
      input: Buffer.from(content),
    });
  }
  await Promise.race([listening, sleep(PATIENCE_MS, undefined, { ref: false })]);
}

import { setTimeout as sleep } from "node:timers/promises";
import { Failure, messageOf, UsageError } from "../../protocol/failure.ts";
import { isFinished, type Task } from "../../protocol/state.ts";
import { headline } from "../../protocol/text.ts";
import type { Sandbox, SecondShellOptions } from "../../sandbox/sandbox.ts";
import { writeFiles } from "../../sandbox/write-files.ts";
import { getOrCompute } from "../base/maps.ts";
import { hostRule, isLocalHost, matchesHost } from "../services/network/hosts.ts";
import { forwardHostPort, forwardPort } from "../services/network/ports.ts";
import { createProxy, type Decision } from "../services/network/proxy.ts";
import {
  discoverNetwork,
  type NetworkSettings,
  PROXY_PORT,
  proxyUrl,
  QUIET_PROXY_PORT,
} from "../services/network/settings.ts";
import { askAboutHost } from "./approvals.ts";
import type { TaskHandle } from "./task-handle.ts";

/** A relay that needs a sidecar built first must not hold the task up. */
const PATIENCE_MS = 5000;

/** A sandbox reaches what the project may, or also what its task may, or also asks the person about the rest. */
type Hosts = "project" | "task" | "ask";

/** Whose rules each sandbox's proxy follows. A prewarmed one asks nobody, and later follows the task that takes it. */
const users = new WeakMap<Sandbox, { handle: TaskHandle; settings: NetworkSettings; hosts: Hosts }>();
/** The hosts that each sandbox has asked for, whatever the answer, by host and port. */
const wanted = new WeakMap<Sandbox, Map<string, [string, number]>>();
/** The sandboxes that were refused a host without anybody being asked. */
const refused = new WeakSet<Sandbox>();
/** While `withoutAsking` runs: the new hosts that a sandbox has been refused. */
const unasked = new WeakMap<Sandbox, Set<string>>();
/** Those in which the set-up is running. */
const settingUp = new WeakSet<Sandbox>();

/** A registry may have the project's later release, which is an eval's answer. */
const OFFLINE: Decision = { allowed: false, reason: "This task has no network, except for its set-up." };

/** The hosts that one sandbox may reach, and the task's others may not. */
const ownHosts = new WeakMap<Sandbox, string[]>();

const MAX_OPEN_QUESTIONS = 8;
const MAX_UNASKED_HOSTS = 100;
/** In hexadecimal. A service shares the sandbox's network but not its processes, so its ports are left out. */
const LISTENING = `
  held=$(ls -l /proc/[0-9]*/fd 2> /dev/null)
  cat /proc/net/tcp /proc/net/tcp6 2> /dev/null | while read -r _ address _ state _ _ _ _ _ inode _; do
    if [[ $state == 0A && $held == *"socket:[$inode]"* ]]; then echo "\${address##*:}"; fi
  done`;
/** The defaults of common dev servers. Front ends come first, since an API often runs beside one. */
const LIKELY_PORTS = [5173, 4200, 4321, 3000, 8080, 8000, 5000, 4000];

const forwarded = new WeakMap<Sandbox, Map<number, number>>();

/** Gives a sandbox the proxy, the person's certificates and registry settings, and the host ports that the config names. */
export async function connectNetwork(
  handle: TaskHandle,
  sandbox: Sandbox,
  settings: NetworkSettings,
  hosts: Hosts = "ask",
): Promise<void> {
  const user = Object.assign(users.get(sandbox) ?? {}, { handle, settings, hosts });
  if (users.has(sandbox)) return;
  users.set(sandbox, user);
  const closed = new AbortController();
  void sandbox.closed.then(() => closed.abort());
  const isOnline = (): boolean => !user.handle.task.eval || settingUp.has(sandbox);
  const isOwnHost = (host: string, port: number): boolean =>
    ownHosts.get(sandbox)?.some((pattern) => matchesHost(pattern, host, port)) ?? false;
  const proxy = createProxy({
    settings: () => user.settings,
    async decide(host, port) {
      const asked = getOrCompute(wanted, sandbox, () => new Map<string, [string, number]>());
      if (asked.size < MAX_UNASKED_HOSTS) asked.set(`${host} ${port}`, [host, port]);
      if (user.handle.task.eval) {
        if (isOnline()) return decideUnasked(user.handle, user.settings, host, port);
        refused.add(sandbox);
        return OFFLINE;
      }
      if (isOwnHost(host, port)) return { allowed: true, named: false };
      const noted = unasked.get(sandbox);
      if (user.hosts === "ask" && !noted)
        return decideHost(user.handle, user.settings, host, port, closed.signal);
      const decide = user.hosts === "project" ? decideUnasked : decideKnownHost;
      const decision = await decide(user.handle, user.settings, host, port);
      if (decision.allowed || isLocalHost(host)) return decision;
      if (!noted) refused.add(sandbox);
      else if (noted.size < MAX_UNASKED_HOSTS) noted.add(hostRule(host, port));
      return decision;
    },
    // A connection can stay open for hours, and must not outlast the approval. The task may change meanwhile.
    revoked: (host, port, ended) =>
      user.handle.journal.until(() => !isOwnHost(host, port) && !isApproved(user.handle, host, port), ended),
  });

  const hostPorts = new Set([...handle.task.binding.sandbox.hostPorts, ...settings.hostPorts]);
  const listening = sandbox.tunnel
    .then((tunnel) =>
      Promise.all([
        tunnel.listen(PROXY_PORT, proxy),
        ...[...hostPorts].map((port) => forwardHostPort(tunnel, port, isOnline)),
      ]),
    )
    .catch((error: unknown) => {
      if (closed.signal.aborted || handle.refusedHosts.has("*")) return;
      handle.refusedHosts.add("*");
      handle.tell(`Your sandbox's network could not be set up: ${headline(messageOf(error), 300)}`);
    });
  await writeFiles(sandbox.control, settings.files);
  await Promise.race([listening, sleep(PATIENCE_MS, undefined, { ref: false })]);
}

/**
 * Opens the proxy for a second shell, which reaches what the task may and refuses the rest. A question would stop
 * the agent, and the person in the shell would not see it.
 */
export async function openQuietProxy(sandbox: Sandbox): Promise<SecondShellOptions["proxies"]> {
  const user = users.get(sandbox);
  if (!user) return undefined;
  const proxy = createProxy({
    settings: () => user.settings,
    decide: (host, port) => decideKnownHost(user.handle, user.settings, host, port),
    revoked: (host, port, ended) =>
      user.handle.journal.until(() => !isApproved(user.handle, host, port), ended),
  });
  // It is open already after an earlier shell, and a sandbox without a network still gets its shell.
  await sandbox.tunnel.then((tunnel) => tunnel.listen(QUIET_PROXY_PORT, proxy)).catch(() => undefined);
  return { from: proxyUrl(PROXY_PORT), to: proxyUrl(QUIET_PROXY_PORT) };
}

/** While `work` runs, the sandbox is refused each new host at once, and `hosts` collects them. */
export async function withoutAsking<Result>(
  sandbox: Sandbox,
  hosts: Set<string>,
  work: () => Promise<Result>,
): Promise<Result> {
  unasked.set(sandbox, hosts);
  try {
    return await work();
  } finally {
    unasked.delete(sandbox);
  }
}

/** Runs the set-up, which alone has a network in an eval's sandbox. */
export async function asSetup<Result>(sandbox: Sandbox, work: () => Promise<Result>): Promise<Result> {
  settingUp.add(sandbox);
  try {
    return await work();
  } finally {
    settingUp.delete(sandbox);
  }
}

export function allowHosts(sandbox: Sandbox, hosts: string[]): void {
  ownHosts.set(sandbox, hosts);
}

export function asksAboutHosts(sandbox: Sandbox): boolean {
  return users.get(sandbox)?.hosts === "ask";
}

/** Whether a sandbox that asks nobody has wanted a host that the person might have allowed. */
export function wantedNewHost(sandbox: Sandbox): boolean {
  return refused.has(sandbox);
}

/** Whether a sandbox has asked for no host but the package registries. */
export async function keptToRegistries(sandbox: Sandbox): Promise<boolean> {
  const settings = users.get(sandbox)?.settings;
  for (const [host, port] of wanted.get(sandbox)?.values() ?? [])
    if (!(await settings?.isRegistry(host, port))) return false;
  return true;
}

/** What every task of the project may reach. */
async function decideUnasked(
  { task, project }: TaskHandle,
  network: NetworkSettings,
  host: string,
  port: number,
): Promise<Decision> {
  const matches = (pattern: string): boolean => matchesHost(pattern, host, port);
  if (task.binding.sandbox.hosts.some(matches) || (await network.isRegistry(host, port)))
    return { allowed: true, named: true };
  if (!isLocalHost(host) && project.hosts.some(matches)) return { allowed: true, named: false };
  return { allowed: false, reason: `${hostRule(host, port)} is a new host, and nobody has approved it.` };
}

/** Whether a task may reach a host with nobody being asked. */
export async function decideKnownHost(
  handle: TaskHandle,
  network: NetworkSettings,
  host: string,
  port: number,
): Promise<Decision> {
  if (handle.task.eval) return OFFLINE;
  const decision = await decideUnasked(handle, network, host, port);
  if (decision.allowed || isLocalHost(host)) return decision;
  return isApproved(handle, host, port) ? { allowed: true, named: false } : decision;
}

/** Whether a task may reach a host. While the person is asked, the connection waits. `cause` is the call that wants it, if known. */
export async function decideHost(
  handle: TaskHandle,
  network: NetworkSettings,
  host: string,
  port: number,
  closed: AbortSignal,
  cause?: string,
): Promise<Decision> {
  if (handle.task.eval) return OFFLINE;
  const decision = await decideUnasked(handle, network, host, port);
  if (decision.allowed && decision.named) return decision;

  const rule = hostRule(host, port);
  const refuse = (reason: string): Decision => {
    // Many programs do not show the proxy's answer.
    if (!handle.refusedHosts.has(rule)) handle.tell(`A connection was refused. ${reason}`);
    handle.refusedHosts.add(rule);
    return { allowed: false, reason };
  };
  if (isLocalHost(host))
    return refuse(`${rule} is a private address, which only sandbox.network.allow can open.`);

  for (;;) {
    // A name that the person has only approved must still resolve to a public address.
    if (isApproved(handle, host, port)) return { allowed: true, named: false };
    if (answerFor(handle, host, port) === "denied")
      return { allowed: false, reason: `The developer denied access to ${rule}.` };
    if (handle.policy.mode === "auto")
      return refuse(
        `${rule} is a new host, and auto mode refuses what it would have to ask about. sandbox.network.allow can name it.`,
      );

    const pending = handle.approvals.find(({ kind, subject }) => kind === "host" && subject === rule)?.id;
    if (!pending && (isFinished(handle.task.state) || handle.approvals.length >= MAX_OPEN_QUESTIONS)) break;
    const asked = pending ?? askAboutHost(handle, rule, cause);
    await handle.journal
      .until(() => !(asked in handle.journal.state.approvals), closed)
      .catch(() => undefined);
    if (!Object.hasOwn(handle.root.hosts, rule)) break;
  }
  return { allowed: false, reason: `${rule} is a new host, and nobody has approved it.` };
}

function isApproved(handle: TaskHandle, host: string, port: number): boolean {
  return (
    answerFor(handle, host, port) === "allowed" ||
    handle.project.hosts.some((pattern) => matchesHost(pattern, host, port))
  );
}

function answerFor({ root }: TaskHandle, host: string, port: number): Task["hosts"][string] | undefined {
  const matching = Object.entries(root.hosts).find(([pattern]) => matchesHost(pattern, host, port));
  return root.hosts[hostRule(host, port)] ?? matching?.[1];
}

/** The ports that the task's own processes listen on, the likeliest dev server first. */
export async function serverPorts(handle: TaskHandle): Promise<[number, ...number[]]> {
  const { alias, binding } = handle.task;
  if (binding.sandbox.backend === "none")
    throw new UsageError(`${alias} has no sandbox to tell its servers from yours. Name the port.`);
  const { hostPorts } = discoverNetwork(handle.environment);
  const carried = [PROXY_PORT, QUIET_PROXY_PORT, ...binding.sandbox.hostPorts, ...hostPorts];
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
      `${alias}'s sandbox was stopped, by a restart or because more than agents.max pairing tasks waited. Ask the agent to start its server again.`,
    );
  throw new Failure(
    `No server is listening in ${alias}. Ask the agent to start one, in a pairing task so that it stays up.`,
  );
}

/**
 * Opens a port of the running sandbox on the person's loopback until the sandbox stops, and returns their port.
 * Asking again gives the same one, so a browser's tab and cookies stay good.
 */
export async function forwardOnce(handle: TaskHandle, inside: number, preferred?: number): Promise<number> {
  const sandbox = handle.workspace.running;
  const { alias, binding } = handle.task;
  if (!sandbox)
    throw new Failure(
      `${alias} has no running sandbox. Start a server in \`pitwall attach ${alias}\`, and stay attached.`,
    );
  if (binding.sandbox.backend === "none") return inside;
  const ports = forwarded.get(sandbox) ?? new Map<number, number>();
  const known = ports.get(inside);
  if (known !== undefined && (preferred ?? known) === known) return known;
  const opened = await forwardPort(await sandbox.tunnel, inside, preferred);
  void sandbox.closed.then(() => opened.close());
  forwarded.set(sandbox, ports.set(inside, opened.port));
  return opened.port;
}

import { isFinished, type Task } from "../../protocol/state.ts";
import { hostRule, isLocalHost, matchesHost } from "../services/network/hosts.ts";
import type { Decision } from "../services/network/proxy.ts";
import type { NetworkSettings } from "../services/network/settings.ts";
import { askAboutHost } from "./approvals.ts";
import type { TaskHandle } from "./task-handle.ts";

const MAX_OPEN_QUESTIONS = 8;

/** What every task of the project may reach. */
export async function decideUnasked(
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

/** Whether a task's sandbox may reach a host. While the person is asked, the connection waits. */
export async function decideHost(
  handle: TaskHandle,
  network: NetworkSettings,
  host: string,
  port: number,
  closed: AbortSignal,
): Promise<Decision> {
  const standing = await decideUnasked(handle, network, host, port);
  if (standing.allowed && standing.named) return standing;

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
    const asked = pending ?? askAboutHost(handle, rule);
    await handle.journal
      .until(() => !(asked in handle.journal.state.approvals), closed)
      .catch(() => undefined);
    if (!Object.hasOwn(handle.root.hosts, rule)) break;
  }
  return { allowed: false, reason: `${rule} is a new host, and nobody has approved it.` };
}

/** A connection can stay open for hours, and must not outlast the approval. A sandbox's job may change meanwhile. */
export function untilRevoked(
  handle: () => TaskHandle,
  host: string,
  port: number,
  closed: AbortSignal,
): Promise<void> {
  return handle().journal.until(() => !isApproved(handle(), host, port), closed);
}

function isApproved(handle: TaskHandle, host: string, port: number): boolean {
  return (
    answerFor(handle, host, port) === "allowed" ||
    handle.project.hosts.some((pattern) => matchesHost(pattern, host, port))
  );
}

function answerFor(
  { root: { hosts } }: TaskHandle,
  host: string,
  port: number,
): Task["hosts"][string] | undefined {
  return (
    hosts[hostRule(host, port)] ??
    Object.entries(hosts).find(([pattern]) => matchesHost(pattern, host, port))?.[1]
  );
}

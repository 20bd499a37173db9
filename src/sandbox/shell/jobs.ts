// What runs under the shell, and whether the command in the foreground has become a server.
import type { Process } from "../channels.ts";
import type { ShellJob } from "../sandbox.ts";
import { withDescendants } from "./foreground.ts";
import type { ShellTerminal } from "./terminal.ts";

const POLL_MS = 2000;

interface JobProcesses {
  group: number;
  isForeground: boolean;
  processes: Process[];
}

/** Each process group that the shell has started, with all its descendants. */
async function listJobs({ side, pid: shell }: ShellTerminal): Promise<JobProcesses[]> {
  const all = await side.listProcesses();
  const foreground = all.find(({ pid }) => pid === shell)?.foreground;
  const children = all.filter(({ parent, group }) => parent === shell && group !== shell);
  return [...new Set(children.map(({ group }) => group))].map((group) => {
    const processes = withDescendants(all, (each) => each.group === group);
    return { group, processes, isForeground: processes.some((each) => each.group === foreground) };
  });
}

async function describe({ side }: ShellTerminal, { group, processes }: JobProcesses): Promise<ShellJob> {
  const isStopped = processes.some((each) => each.isStopped);
  return { group, isStopped, ...(await side.describe(processes.map(({ pid }) => pid))) };
}

export async function countJobs(terminal: ShellTerminal): Promise<number> {
  return (await listJobs(terminal)).length;
}

export async function backgroundJobs(terminal: ShellTerminal): Promise<ShellJob[]> {
  const jobs = (await listJobs(terminal)).filter(({ isForeground }) => !isForeground);
  return Promise.all(jobs.map((job) => describe(terminal, job)));
}

export async function foregroundJob(terminal: ShellTerminal): Promise<ShellJob | undefined> {
  const job = (await listJobs(terminal)).find(({ isForeground }) => isForeground);
  return job && describe(terminal, job);
}

/** The foreground job, if it listens on a port. */
export async function foregroundServer(terminal: ShellTerminal): Promise<ShellJob | undefined> {
  const job = await foregroundJob(terminal);
  return job?.ports.length ? job : undefined;
}

/** Looks for a server in the foreground whenever the terminal has been silent for a while. */
export class ServerWatch {
  server: ShellJob | undefined;
  private readonly silence: NodeJS.Timeout;
  private retry: NodeJS.Timeout | undefined;
  /** Output invalidates a poll that is under way. */
  private generation = 0;

  constructor(
    private readonly terminal: ShellTerminal,
    silenceMs: number,
  ) {
    this.silence = setTimeout(() => void this.poll(), silenceMs);
    terminal.on("output", this.onOutput);
  }

  stop(): void {
    this.generation++;
    clearTimeout(this.silence);
    clearTimeout(this.retry);
    this.terminal.off("output", this.onOutput);
  }

  private readonly onOutput = (): void => {
    this.generation++;
    this.server = undefined;
    clearTimeout(this.retry);
    this.silence.refresh();
  };

  private async poll(): Promise<void> {
    const { generation, terminal } = this;
    const server = await foregroundServer(terminal).catch(() => undefined);
    if (generation !== this.generation) return;
    this.server = server;
    this.retry = setTimeout(() => void this.poll(), POLL_MS);
    terminal.emit("change");
  }
}

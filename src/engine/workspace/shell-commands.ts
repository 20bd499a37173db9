import type { Binding } from "../../protocol/values.ts";
import type { Limit } from "../../sandbox/backend.ts";
import { quote } from "../../sandbox/quote.ts";
import type { CommandResult, Sandbox, Shell } from "../../sandbox/sandbox.ts";
import { asksAboutHosts, asSetup } from "./network.ts";
import { type Outage, outageIn } from "./outages.ts";
import type { TaskHandle } from "./task-handle.ts";

const TIMEOUT_MS = 30 * 60_000;

export const INTERRUPTED: CommandOutcome = {
  outcome: "interrupted",
  command: "",
  exitCode: null,
  report: "Interrupted.",
  output: "",
};

/** Stop the commands and calls that run in a sandbox, when its disk fills. */
const runningCommands = new WeakMap<Sandbox, Set<AbortController>>();

export interface CommandOutcome {
  /** `interrupted` says nothing about the work: the command is run again when the task goes on. */
  outcome: "passed" | "failed" | "interrupted";
  command: string;
  exitCode: number | null;
  /** The command, its output and how it ended. */
  report: string;
  /** As printed, with a far higher limit than `report` and no secret masked. Only for parsing. */
  output: string;
  /** Set when it seems to have failed through no fault of the project's. */
  outage?: Outage;
  /** It ran out of time or into a quota, which another run might not. */
  wasCutShort?: boolean;
}

/** Runs the project's set-up or check, with nobody to answer it, and leaves the shell in the folder where it was. */
export async function runProjectCommand(
  handle: TaskHandle,
  sandbox: Sandbox,
  command: string,
  signal: AbortSignal,
): Promise<CommandOutcome> {
  const { shell } = sandbox;
  const folder = shell.cwd;
  const run = (guarded: AbortSignal): Promise<CommandResult> =>
    shell.run(command, { timeoutMs: TIMEOUT_MS, signal: guarded, unattended: true });
  const { result, diskFull, limitsHit } = await underQuotas(handle, sandbox, signal, (guarded) =>
    command === handle.setup ? asSetup(sandbox, () => run(guarded)) : run(guarded),
  );
  const passed = result.ending === "exited" && result.exitCode === 0;
  // A command that gave up on a host while the person was still being asked about it has not had its chance.
  const isAsking = asksAboutHosts(sandbox) && handle.approvals.length > 0;
  const interrupted = (result.ending === "interrupted" && !diskFull) || isAsking;
  const limits = passed ? "" : await limitsHit();
  const wasCutShort = limits !== "" || result.ending !== "exited";
  const report = handle.secrets.mask(`$ ${command}\n${describeResult(result)}${limits}`);
  if (!signal.aborted) await enterFolder(shell, folder, signal);
  return {
    outcome: passed ? "passed" : interrupted ? "interrupted" : "failed",
    command,
    exitCode: result.exitCode,
    report,
    output: result.whole ?? result.output,
    outage: passed || interrupted || wasCutShort ? undefined : outageIn(report),
    wasCutShort,
  };
}

/** A command's output, followed by how it ended. */
export function describeResult({ output, exitCode, ending }: CommandResult): string {
  const endings = {
    exited: `exit code ${exitCode}`,
    timeout: "timed out, and was stopped",
    interrupted: "interrupted before it ended; what it had done by then is unknown",
    "shell-died": "the shell ended; a new one has started, without the old one's variables and jobs",
    waiting: "waiting for input: answer with the terminal tool, or run another command to end it",
    running: "still running: follow it with the terminal tool, or run another command to end it",
  };
  return `${output.trimEnd()}\n[${endings[ending]}]`.replace(/^\n/, "");
}

export function watchDisk(handle: TaskHandle, sandbox: Sandbox): void {
  sandbox.onDiskFull(() => {
    const running = [...(runningCommands.get(sandbox) ?? [])].filter(({ signal }) => !signal.aborted);
    if (running.length > 0) return running.forEach((stop) => stop.abort());
    // No command is to blame, so something in the background is writing.
    handle.tell(`${describeLimit("disk", handle.task.binding)} It kept growing, so the sandbox was stopped.`);
    void sandbox.stop();
  });
}

/** Runs a command under the disk quota. `limitsHit` then names each quota that it ran into, or is empty. */
export async function underQuotas<Result>(
  handle: TaskHandle,
  sandbox: Sandbox,
  signal: AbortSignal,
  run: (signal: AbortSignal) => Promise<Result>,
): Promise<{ result: Result; diskFull: boolean; limitsHit: () => Promise<string> }> {
  const stop = new AbortController();
  const running = runningCommands.get(sandbox) ?? new Set();
  runningCommands.set(sandbox, running.add(stop));
  const result = await run(AbortSignal.any([signal, stop.signal])).finally(() => running.delete(stop));
  const diskFull = stop.signal.aborted;
  const limitsHit = async (): Promise<string> => {
    const limits = new Set<Limit>([
      ...(await sandbox.limitsHit().catch(() => [])),
      ...(diskFull ? ["disk" as const] : []),
    ]);
    return [...limits].map((limit) => `\n[${describeLimit(limit, handle.task.binding)}]`).join("");
  };
  return { result, diskFull, limitsHit };
}

function describeLimit(limit: Limit, { sandbox }: Binding): string {
  const megabytes = (bytes: number): string => `${Math.round(bytes / 2 ** 20)} MB`;
  return {
    memory: `The sandbox hit its memory limit of ${megabytes(sandbox.memoryBytes)} (sandbox.memory). Do less at once.`,
    processes: `The sandbox hit its limit of ${sandbox.processes} processes (sandbox.processes). End those that you do not need.`,
    disk: `The workspace hit its disk limit of ${megabytes(sandbox.diskBytes)} (sandbox.disk), or the disk is nearly full. Delete what you do not need.`,
  }[limit];
}

/** Where the workspace is inside the sandbox. */
export async function workspaceRoot({ control }: Sandbox): Promise<string> {
  return (await control.run('printf %s "$PWD"')).stdout.toString();
}

/** Takes the shell to a folder, and says whether it got there. */
export async function enterFolder(shell: Shell, folder: string, signal: AbortSignal): Promise<boolean> {
  if (shell.cwd !== folder) await shell.run(`cd -- ${quote(folder)}`, { timeoutMs: 10_000, signal });
  signal.throwIfAborted();
  return shell.cwd === folder;
}

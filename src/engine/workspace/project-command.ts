import type { CommandResult, Sandbox } from "../../sandbox/sandbox.ts";
import { enterFolder } from "./enter-folder.ts";
import { underQuotas } from "./quotas.ts";
import type { TaskHandle } from "./task-handle.ts";

const TIMEOUT_MS = 30 * 60_000;

export interface Verdict {
  /** `interrupted` says nothing about the work: the command is run again when the task goes on. */
  outcome: "passed" | "failed" | "interrupted";
  command: string;
  exitCode: number | null;
  /** The command, its output and how it ended. */
  report: string;
  /** As printed, with a far higher limit than `report` and no secret masked. Only for parsing. */
  output: string;
}

export const INTERRUPTED: Verdict = {
  outcome: "interrupted",
  command: "",
  exitCode: null,
  report: "Interrupted.",
  output: "",
};

/** Runs the project's set-up or check, with nobody to answer it, and leaves the shell in the folder where it was. */
export async function runProjectCommand(
  handle: TaskHandle,
  sandbox: Sandbox,
  command: string,
  signal: AbortSignal,
): Promise<Verdict> {
  const { shell } = sandbox;
  const folder = shell.cwd;
  const { result, diskFull, limitsHit } = await underQuotas(handle, sandbox, signal, (guarded) =>
    shell.run(command, { timeoutMs: TIMEOUT_MS, signal: guarded, unattended: true }),
  );
  const passed = result.ending === "exited" && result.exitCode === 0;
  // A command that gave up on a host while the person was still being asked about it has not had its chance.
  const interrupted = (result.ending === "interrupted" && !diskFull) || handle.approvals.length > 0;
  const report = handle.secrets.mask(
    `$ ${command}\n${describeResult(result)}${passed ? "" : await limitsHit()}`,
  );
  if (!signal.aborted) await enterFolder(shell, folder, signal);
  return {
    outcome: passed ? "passed" : interrupted ? "interrupted" : "failed",
    command,
    exitCode: result.exitCode,
    report,
    output: result.whole ?? result.output,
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

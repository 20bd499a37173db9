import type { Sandbox } from "../../sandbox/sandbox.ts";
import { describeResult } from "../runtimes/builtin/tools/commands.ts";
import type { Job } from "./task-handle.ts";
import { enterFolder } from "./enter-folder.ts";
import { underQuotas } from "./quotas.ts";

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
  job: Job,
  sandbox: Sandbox,
  command: string,
  signal: AbortSignal,
): Promise<Verdict> {
  const { shell } = sandbox;
  const folder = shell.cwd;
  const { result, diskFull, limitsHit } = await underQuotas(job, sandbox, signal, (guarded) =>
    shell.run(command, { timeoutMs: TIMEOUT_MS, signal: guarded, unattended: true }),
  );
  const passed = result.ending === "exited" && result.exitCode === 0;
  // A command that gave up on a host while the person was still being asked about it has not had its chance.
  const interrupted = (result.ending === "interrupted" && !diskFull) || job.approvals.length > 0;
  const report = job.engine.secrets.mask(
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

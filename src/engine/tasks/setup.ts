import type { Sandbox } from "../../sandbox/sandbox.ts";
import { INTERRUPTED, runProjectCommand } from "../workspaces/project-command.ts";
import type { Job } from "./job.ts";

/** Runs the project's set-up command in a new workspace. A failure is the agent's to look into. */
export async function runSetup(
  job: Job,
  sandbox: Sandbox,
  command: string,
  signal: AbortSignal,
): Promise<void> {
  const { journal } = job.engine;
  journal.append({ type: "setup.started", ...job.ids, command });
  let verdict = INTERRUPTED;
  try {
    verdict = await runProjectCommand(job, sandbox, command, signal);
  } finally {
    const { outcome, exitCode, report } = verdict;
    journal.append(
      { type: "setup.finished", ...job.ids, outcome, exitCode, body: journal.blobs.put(report) },
      ...(outcome === "failed" ? [job.notice(`The project's set-up command failed:\n${report}`)] : []),
    );
  }
}

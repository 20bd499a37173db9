import type { Control } from "../../../sandbox/sandbox.ts";
import { copyIncludedFiles } from "../../services/environment/included-files.ts";
import { identityOf } from "../../services/git/checkout.ts";
import { cloneInto } from "../../services/git/transfer.ts";
import { INTERRUPTED, runProjectCommand, type Verdict } from "../../workspace/project-command.ts";
import type { Job } from "../job.ts";

type Run = (command: string) => Promise<Verdict>;

export function checkWorkspaceOf(execution: string): string {
  return `check-${execution}`;
}

/**
 * Sets up a clean checkout of `commit` in a sandbox of its own, and lets `use` run commands there.
 * The agent is idle meanwhile, so its slot in the pool covers this sandbox, and a check never queues.
 */
export async function onCleanCheckout(
  job: Job,
  commit: string,
  signal: AbortSignal,
  use: (run: Run, control: Control) => Promise<Verdict>,
): Promise<Verdict> {
  const { task, store, repo, sandboxes, setup } = job;
  const backend = await sandboxes.backend(task.binding.sandbox);
  const workspace = checkWorkspaceOf(job.ids.execution);
  // A crash may have left one behind.
  await backend.removeWorkspace(workspace);
  const { sandbox, files } = await sandboxes.start(job, "check", workspace, signal);
  try {
    await cloneInto(sandbox.control, store, {
      head: commit,
      files: commit,
      branch: task.branch,
      identity: await identityOf(repo),
    });
    await copyIncludedFiles(sandbox.control, files);
    const run = (command: string): Promise<Verdict> => runProjectCommand(job, sandbox, command, signal);
    const setUp = setup === null ? null : await run(setup);
    return setUp && setUp.outcome !== "passed" ? setUp : await use(run, sandbox.control);
  } finally {
    await sandbox.stop();
    await backend
      .removeWorkspace(workspace)
      .catch((error: unknown) => console.error("Could not remove a check's workspace:", error));
  }
}

export function runChecks(
  job: Job,
  commit: string,
  commands: string[],
  signal: AbortSignal,
): Promise<Verdict> {
  return onCleanCheckout(job, commit, signal, (run) => runInOrder(run, commands));
}

/** The verdict of the first command that does not pass, or else of the last, with the output of all. */
export async function runInOrder(run: Run, commands: string[]): Promise<Verdict> {
  let verdict = INTERRUPTED;
  for (const command of commands) {
    const next = await run(command);
    verdict = { ...next, output: `${verdict.output}\n${next.output}` };
    if (verdict.outcome !== "passed") break;
  }
  return verdict;
}

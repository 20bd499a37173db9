import type { Results } from "../../protocol/commands.ts";
import { messageOf } from "../../protocol/failure.ts";
import { executionOf } from "../../protocol/state.ts";
import { isFinished } from "../../protocol/task-states.ts";
import type { Backend } from "../../sandbox/backend.ts";
import { openSandbox } from "../../sandbox/open.ts";
import type { Engine } from "../engine.ts";
import { checkWorkspaceOf } from "../checks/clean-checkout.ts";
import type { Job } from "../tasks/job.ts";
import { gatherProvisions } from "./provisions.ts";

type Report = Results["gc"];

/** Frees the workspaces of finished tasks, and what a crash left. Whatever might hold work that is on no ref stays. */
export async function collectGarbage(engine: Engine): Promise<Report> {
  const { state } = engine.journal;
  const report: Report = { removed: [], kept: [] };
  const note = async (what: string, remove: () => Promise<string | null>): Promise<void> => {
    const reason = await remove().catch(messageOf);
    if (reason === null) report.removed.push(what);
    else report.kept.push({ what, reason });
  };

  const tasks = Object.values(state.tasks);
  for (const task of tasks.filter(
    (task) => isFinished(task.state) && executionOf(state, task)?.workspaceName,
  )) {
    await note(`${task.alias}'s workspace`, () => engine.scheduler.jobOf(task.id).workspace.discard());
  }

  const latestByPlace = new Map(
    tasks.map((task) => [
      `${task.binding.sandbox.backend} ${task.binding.sandbox.hostEnv.DOCKER_HOST}`,
      task,
    ]),
  );
  for (const task of latestByPlace.values()) {
    const backend = await engine.sandboxes.backend(task.binding.sandbox).catch(() => null);
    if (!backend) continue;
    await backend.stopLeftovers();
    for (const name of await backend.listWorkspaces()) {
      if (isInUse(engine, name)) continue;
      await note(`the leftover workspace ${name}`, () =>
        removeLeftover(engine.scheduler.jobOf(task.id), backend, name),
      );
    }
  }
  return report;
}

function isInUse({ journal, sandboxes }: Engine, name: string): boolean {
  return (
    sandboxes.isStarting(name) ||
    Object.values(journal.state.tasks)
      .flatMap((task) => executionOf(journal.state, task) ?? [])
      .some(
        ({ id, workspaceName, step }) =>
          name === workspaceName || (name === checkWorkspaceOf(id) && step?.kind === "check"),
      )
  );
}

/** A check's workspace is only a copy. Any other that the journal does not know goes only if it is empty. */
async function removeLeftover(job: Job, backend: Backend, workspace: string): Promise<string | null> {
  if (!workspace.startsWith(checkWorkspaceOf(""))) {
    const { spec } = await gatherProvisions(job, backend, "agent");
    const sandbox = await openSandbox(
      backend,
      { ...spec, services: [], workspace },
      { onProgress: () => undefined },
    );
    const { exitCode, stdout } = await sandbox.control.run("ls -A").finally(() => sandbox.stop());
    if (exitCode !== 0 || stdout.length > 0) return "it has files, and belongs to no task in this journal";
  }
  await backend.removeWorkspace(workspace);
  return null;
}

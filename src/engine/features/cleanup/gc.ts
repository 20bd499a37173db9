import type { GcReport } from "../../../protocol/commands/work.ts";
import { messageOf } from "../../../protocol/failure.ts";
import { executionOf, isFinished, type Task } from "../../../protocol/state.ts";
import type { Backend } from "../../../sandbox/backend.ts";
import { openSandbox } from "../../../sandbox/open.ts";
import type { Engine } from "../../server/engine.ts";
import { checkWorkspaceOf } from "../../tasks/checks/run.ts";
import type { Job } from "../../tasks/job.ts";
import { IS_UNUSED_PREWARM, TEMPLATE_PREFIX } from "../../workspace/template.ts";
import { gatherInputs } from "../../workspace/sandbox-inputs.ts";
import { type Garbage, remainsOfGoneProjects } from "./remains.ts";
import { finishRemovals } from "./remove.ts";
import { sizeInside, type Survey, surveyWorkspace } from "./survey.ts";

/**
 * Frees the workspaces of finished tasks, what a crash left, and what only served a project that is gone.
 * Whatever might hold work that is on no ref stays.
 */
export async function collectGarbage(engine: Engine, dryRun: boolean): Promise<GcReport> {
  const report: GcReport = { dryRun, removed: [], kept: [], bytes: 0 };
  if (!dryRun)
    await finishRemovals(engine).catch((error: unknown) =>
      report.kept.push({ what: "the rest of a removed task", bytes: null, reason: messageOf(error) }),
    );
  for await (const { what, bytes, risk, remove } of garbageOf(engine)) {
    const reason = risk ?? (dryRun ? null : await remove().catch(messageOf));
    if (typeof reason === "string") report.kept.push({ what, bytes, reason });
    else report.removed.push({ what, bytes });
  }
  return { ...report, bytes: report.removed.reduce((sum, { bytes }) => sum + (bytes ?? 0), 0) };
}

async function* garbageOf(engine: Engine): AsyncGenerator<Garbage> {
  const { state } = engine.journal;
  const tasks = Object.values(state.tasks);
  for (const task of tasks.filter(
    (each) => isFinished(each.state) && executionOf(state, each)?.workspaceName,
  )) {
    const job = engine.scheduler.jobOf(task.id);
    const survey = job.execution.attached
      ? { bytes: null, risk: "it is in use" }
      : await surveyWorkspace(job);
    yield { what: `${task.alias}'s workspace`, ...survey, remove: () => job.workspace.discard() };
  }

  const placeOf = ({ binding: { sandbox } }: Task): string =>
    [
      sandbox.backend,
      sandbox.dockerHost ?? sandbox.hostEnv.DOCKER_HOST,
      sandbox.hostEnv.PITWALL_KUBE_CONTEXT,
      sandbox.hostEnv.PITWALL_KUBE_NAMESPACE,
    ].join(" ");
  const backends: Backend[] = [];
  const seen = new Set<string>();
  for (const task of new Map(tasks.map((each) => [placeOf(each), each])).values()) {
    const backend = await engine.sandboxes.backend(task.binding.sandbox).catch(() => null);
    if (!backend) continue;
    backends.push(backend);
    await backend.stopLeftovers();
    for (const name of await backend.listWorkspaces()) {
      // Backends on this machine share one folder of workspaces.
      if (seen.has(name) || isInUse(engine, name)) continue;
      seen.add(name);
      const survey = await surveyLeftover(engine.scheduler.jobOf(task.id), backend, name);
      yield {
        what: `the leftover workspace ${name}`,
        ...survey,
        remove: () => backend.removeWorkspace(name),
      };
    }
  }
  yield* remainsOfGoneProjects(engine, backends);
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

/** A check's workspace and a seed are only copies. Any other that the journal does not know goes only if no task has used it. */
async function surveyLeftover(job: Job, backend: Backend, workspace: string): Promise<Survey> {
  const isCopy = [checkWorkspaceOf(""), TEMPLATE_PREFIX].some((prefix) => workspace.startsWith(prefix));
  try {
    const { spec } = await gatherInputs(job, backend, "agent");
    const bare = { ...spec, services: [], cache: null, workspace };
    const sandbox = await openSandbox(backend, bare, { onProgress: () => undefined });
    try {
      const { exitCode, stdout } = await sandbox.control.run(`${IS_UNUSED_PREWARM} || ls -A`);
      const mayGo = isCopy || (exitCode === 0 && stdout.length === 0);
      const risk = mayGo ? null : "it has files, and belongs to no task in this journal";
      return { bytes: await sizeInside(sandbox.control), risk };
    } finally {
      await sandbox.stop();
    }
  } catch (error) {
    return { bytes: null, risk: isCopy ? null : messageOf(error) };
  }
}

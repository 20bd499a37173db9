import { isRoot } from "../../protocol/kinds.ts";
import { FREE_SPACE_FLOOR } from "../../sandbox/quotas.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { resolveOrigin } from "../services/git/base.ts";
import { INTERRUPTED, runProjectCommand } from "./shell-commands.ts";
import { markSetupDone } from "./left-out.ts";
import type { TaskHandle } from "./task-handle.ts";
import { isUntouched, watchSetup } from "./template.ts";

const LONGEST_START_MS = 60_000;
const COMMITS_READ = 1000;
/** The template, the next workspace, and the clean checkout of this task's check. */
const PREWARM_COPIES = 3;

/** Runs the project's set-up command in a new workspace. A failure is the agent's to look into. */
export async function runSetup(
  handle: TaskHandle,
  sandbox: Sandbox,
  command: string,
  signal: AbortSignal,
): Promise<void> {
  const { journal, clock, sandboxes, workspace } = handle;
  const startedAt = clock.now();
  journal.append({ type: "setup.started", ...handle.ids, command });
  const isOfBase = handle.execution.checkpoint === null;
  const mayBeCopied = await watchSetup(handle, sandbox.control);
  let verdict = INTERRUPTED;
  try {
    verdict = await runProjectCommand(handle, sandbox, command, signal);
  } finally {
    const { outcome, exitCode, report } = verdict;
    journal.append(
      { type: "setup.finished", ...handle.ids, outcome, exitCode, body: journal.blobs.put(report) },
      ...(outcome === "failed" ? [handle.message(`The project's set-up command failed:\n${report}`)] : []),
    );
  }
  await markSetupDone(sandbox.control).catch(() => undefined);
  const seconds = (clock.now() - startedAt) / 1000;
  if (verdict.outcome !== "passed") return;
  // Under the workspace's lock, so that nobody attaches meanwhile. After a failure, later tasks only download more.
  await workspace.lock
    .run(async () => {
      if (isOfBase && (await isPersonsOwn(handle, command)))
        await sandboxes.sharePackages(handle, sandbox, signal);
    })
    .catch((error: unknown) => signal.aborted || console.error("Could not share the package cache:", error));

  if (seconds < (handle.task.binding.setUpAheadAfter ?? Infinity)) return;
  if (!(await hasRoomToPrewarm(sandbox))) return sandboxes.prewarmed.dropWorkspaces();
  await mayBeCopied()
    .then((may) => (may ? sandboxes.saveTemplate(handle, verdict.report, signal) : undefined))
    // Without a template, the next task only waits longer.
    .catch(() => undefined);
  sandboxes.prewarm(handle);
}

/**
 * Whether all that has run in the workspace is the person's own command, on a commit that their checkout builds on.
 * A pull request is somebody else's code, and so is a task's work until it lands, whatever they have checked out.
 */
async function isPersonsOwn(handle: TaskHandle, command: string): Promise<boolean> {
  const { task, store, repo, journal } = handle;
  if (!isRoot(task) || task.withoutSecrets || command !== task.binding.setup || !isUntouched(handle))
    return false;
  const start = await resolveOrigin(store, task.base);
  if (start === null || !(await repo.isAncestor(start, "HEAD"))) return false;
  const log = [
    "log",
    "--no-show-signature",
    `--max-count=${COMMITS_READ}`,
    "--grep=^Pitwall-Task: ",
    "--format=%B",
  ];
  const messages = await store.run([...log, start]);
  for (const { id, head, landed } of Object.values(journal.state.tasks)) {
    if (!messages.includes(id) || (head !== null && landed === head)) continue;
    // Of a task that went on after it landed, only the later work is in doubt.
    if (landed === null || (head !== null && (await store.isAncestor(head, start)))) return false;
  }
  return true;
}

/** Records a set-up that had passed before the task began. */
export function adoptSetup(handle: TaskHandle, sandbox: Sandbox, report: string): void {
  const { journal, sandboxes, ids, setup } = handle;
  journal.append(
    { type: "setup.started", ...ids, command: setup ?? "" },
    { type: "setup.finished", ...ids, outcome: "passed", exitCode: 0, body: journal.blobs.put(report) },
  );
  // Once the task is under way, so as not to slow its first steps.
  const started = journal.until(
    () => (handle.session?.turns ?? 0) > 0,
    AbortSignal.timeout(LONGEST_START_MS),
  );
  void Promise.all([hasRoomToPrewarm(sandbox), started.catch(() => undefined)]).then(([hasRoom]) =>
    hasRoom ? sandboxes.prewarm(handle) : sandboxes.prewarmed.dropWorkspaces(),
  );
}

/** Whether saving the next task some time leaves this one clear of the alarm for a full disk. */
async function hasRoomToPrewarm(sandbox: Sandbox): Promise<boolean> {
  const disk = await sandbox.diskUse();
  return disk === null || disk.free - PREWARM_COPIES * disk.workspace >= 2 * FREE_SPACE_FLOOR;
}

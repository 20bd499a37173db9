import { kindOf } from "../../protocol/kinds.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { isPlainInstall } from "../services/environment/plain-install.ts";
import { resolveOrigin } from "../services/git/base.ts";
import { findLeftOut, markSetupDone } from "./left-out.ts";
import { outlastOutages } from "./outages.ts";
import { hasNewFiles, shareCache } from "./package-cache.ts";
import { gatherCheckInputs, gatherInputs } from "./sandbox-inputs.ts";
import { enterFolder, INTERRUPTED, runProjectCommand, workspaceRoot } from "./shell-commands.ts";
import { hasRoomFor } from "./spare.ts";
import type { TaskHandle } from "./task-handle.ts";
import { isUntouched, watchSetup } from "./template.ts";

const LONGEST_START_MS = 60_000;
const COMMITS_READ = 1000;
/** The template, the next workspace, and the clean checkout of this task's check. */
const PREWARM_COPIES = 3;
const LARGE_INSTALL_FILES = 200;
const IS_LARGE_INSTALL = `
  (($(find . -name .git -prune -o \\( -path '*/node_modules/*' -o -path '*/site-packages/*' \\) -print |
    head -n ${LARGE_INSTALL_FILES} | wc -l) == ${LARGE_INSTALL_FILES}))`;

/** Runs the project's set-up command in a new workspace. A failure goes to the agent, with `advice`. */
export async function runSetup(
  handle: TaskHandle,
  sandbox: Sandbox,
  command: string,
  advice: string,
  signal: AbortSignal,
): Promise<void> {
  const { journal, clock, sandboxes, workspace } = handle;
  const startedAt = clock.now();
  // A set-up that the person has just accepted runs among the agent's files.
  const written = handle.session
    ? (await findLeftOut(handle, sandbox.control, await workspace.checkpoint())).ignored
    : [];
  journal.append({ type: "setup.started", ...handle.ids, command });
  const isOfBase = handle.execution.checkpoint === null;
  const mayBeCopied = await watchSetup(handle, sandbox.control);
  let verdict = INTERRUPTED;
  try {
    // An agent may have left the shell anywhere.
    const folder = sandbox.shell.cwd;
    if (handle.session) await enterFolder(sandbox.shell, await workspaceRoot(sandbox), signal);
    verdict = await outlastOutages(handle, handle.task.base.commit, signal, () =>
      runProjectCommand(handle, sandbox, command, signal),
    );
    if (!signal.aborted) await enterFolder(sandbox.shell, folder, signal);
    // Before its outcome, or after a crash the set-up's files would count as somebody's work.
    await markSetupDone(sandbox.control, written).catch(() => undefined);
  } finally {
    const { outcome, exitCode, report } = verdict;
    journal.append(
      { type: "setup.finished", ...handle.ids, outcome, exitCode, body: journal.blobs.put(report) },
      ...(outcome === "failed"
        ? [handle.message(`The project's set-up command failed:\n${report}${advice}`)]
        : []),
    );
  }
  const seconds = (clock.now() - startedAt) / 1000;
  if (verdict.outcome !== "passed") return;
  // Under the workspace's lock, so that nobody attaches meanwhile.
  await workspace.lock.run(async () => {
    const name = handle.execution.workspaceName;
    const isPersons = isOfBase && command === handle.task.binding.setup && isUntouched(handle);
    if (name !== null && isPersons)
      await shareCacheOfBase(handle, { sandbox, workspace: name }, ["."], signal);
  });

  await prepareChecksAfter(handle, sandbox, seconds).catch(() => undefined);
  if (seconds < (handle.task.binding.setUpAheadAfter ?? Infinity)) return;
  if (!(await hasRoomFor(sandbox, PREWARM_COPIES))) return sandboxes.prewarmed.dropWorkspaces();
  const setUp = { control: sandbox.control, setup: command, report: verdict.report };
  await mayBeCopied()
    .then((may) => (may ? sandboxes.saveTemplate(handle, setUp, signal) : undefined))
    // Without a template, the next task only waits longer.
    .catch(() => undefined);
  sandboxes.prewarm(handle);
}

/**
 * Gives the project's later tasks and checks a sandbox's cache, if it has new files in one of `folders`. The caller vouches
 * that only the person's own commands have run there, on the task's base. After a failure, others only do more work.
 */
export async function shareCacheOfBase(
  handle: TaskHandle,
  { sandbox, workspace }: { sandbox: Sandbox; workspace: string },
  folders: string[],
  signal: AbortSignal,
): Promise<void> {
  const { sandboxes, task } = handle;
  try {
    const backend = await sandboxes.backend(task.binding.sandbox);
    const isNew = await Promise.all(folders.map((folder) => hasNewFiles(sandbox.control, backend, folder)));
    if (!isNew.includes(true) || !(await isBasePersonsOwn(handle))) return;
    const { spec } = await gatherInputs(handle, backend, "agent");
    sandboxes.live.progress(task.id, "Keeping the package cache for the next tasks");
    await shareCache(backend, spec, workspace, signal).finally(() => sandboxes.live.progress(task.id, null));
    sandboxes.prewarmed.updateCache();
  } catch (error) {
    if (!signal.aborted) console.error("Could not share the package cache:", error);
  }
}

/** A pull request is somebody else's code, and so is a task's work until it lands, whatever the person has checked out. */
async function isBasePersonsOwn({ task, store, repo, journal }: TaskHandle): Promise<boolean> {
  if (kindOf(task) === "subtask" || task.withoutSecrets) return false;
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
  if (mayPrepareChecks(handle)) void prepareChecks(handle);
  // Once the task is under way, so as not to slow its first steps.
  const started = journal.until(
    () => (handle.session?.turns ?? 0) > 0,
    AbortSignal.timeout(LONGEST_START_MS),
  );
  void Promise.all([hasRoomFor(sandbox, PREWARM_COPIES), started.catch(() => undefined)]).then(([hasRoom]) =>
    hasRoom ? sandboxes.prewarm(handle) : sandboxes.prewarmed.dropWorkspaces(),
  );
}

/**
 * Call it after a set-up has passed. If that was a plain install, and slow or large, the task's checks get prepared
 * copies. A large one is quick with uv or pnpm, and still takes far longer than a check's start.
 */
export async function prepareChecksAfter(
  handle: TaskHandle,
  { control }: Sandbox,
  seconds: number,
): Promise<void> {
  if (!mayPrepareChecks(handle)) return;
  const isSlow = seconds >= (handle.task.binding.setUpAheadAfter ?? Infinity);
  if (isSlow || (await control.run(IS_LARGE_INSTALL)).exitCode === 0) await prepareChecks(handle);
}

function mayPrepareChecks({ task, root, setup }: TaskHandle): boolean {
  const hasChecks = root.check !== null || Boolean(root.plan);
  // An eval's store has the later commits, and its set-up alone has a network.
  if (!hasChecks || task.eval || task.binding.setUpAheadAfter === undefined) return false;
  return setup !== null && isPlainInstall(setup);
}

/** That only saves time, so nobody hears of a failure. */
async function prepareChecks(handle: TaskHandle): Promise<void> {
  await gatherCheckInputs(handle)
    .then((inputs) =>
      handle.sandboxes.prewarmed.forProject(handle.task.project)?.checks.prepare(handle, inputs),
    )
    .catch(() => undefined);
}

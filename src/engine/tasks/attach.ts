import type { NewEvent } from "../../protocol/events.ts";
import { Failure } from "../../protocol/failure.ts";
import { isOver } from "../../protocol/present/actions.ts";
import { someOf } from "../../protocol/text.ts";
import type { Actor } from "../../protocol/values.ts";
import type { AttachedTerminal, SecondShell, TerminalSize, TypedCommand } from "../../sandbox/sandbox.ts";
import { fileList } from "../services/prompts.ts";
import { openQuietProxy } from "../workspace/network.ts";
import type { Job } from "./job.ts";

/** A shell in a task's sandbox, while the person is attached to it. */
export interface AttachedShell extends Pick<AttachedTerminal, "write" | "resize"> {
  /** Resolves if the shell ends under the person: with the reason, or with null if they ended it themselves. */
  ended: Promise<string | null>;
  /** Gives the shell up and tells the agent what happened. Call it once. */
  handBack(): Promise<void>;
}

const SANDBOX_STOPPED = "The sandbox stopped.";

/** The agent finishes the step that it is in, and then waits until the shell is handed back. */
export async function attachShell(
  job: Job,
  size: TerminalSize,
  by: Actor,
  onData: (text: string) => void,
): Promise<AttachedShell> {
  const { journal } = job;
  job.assertAllows("attach");
  const { sandbox, leave } = await job.workspace.visit();
  if (job.execution.attached) {
    await leave();
    throw new Failure(
      `Someone already holds ${job.task.alias}'s shell. Hand it back there with Ctrl-], or open a second one: pitwall attach ${job.task.alias} --second`,
    );
  }
  journal.append({ type: "shell.attached", ...job.ids, by });
  const before = await snapshot(job);
  journal.append({ type: "shell.handed", ...job.ids });
  let typed = false;
  const finish = async (commands: TypedCommand[]): Promise<void> => {
    const after = await snapshot(job);
    const files = before && after ? await job.store.changedFiles(before, after) : [];
    const messages =
      typed || files.length > 0 ? [job.message(describeVisit(commands, files, sandbox.shell.cwd))] : [];
    const reopening = files.length > 0 ? reopen(job, by) : [];
    journal.append({ type: "shell.detached", ...job.ids, saved: after !== null }, ...messages, ...reopening);
    if (reopening.length > 0) job.scheduler.wake(job);
    await leave();
  };

  let attachment: AttachedTerminal;
  try {
    attachment = sandbox.shell.attach(size, onData);
  } catch (error) {
    await finish([]);
    throw error;
  }
  return {
    write(keys) {
      typed = true;
      attachment.write(keys);
    },
    resize: (changed) => attachment.resize(changed),
    ended: sandbox.closed.then(() => SANDBOX_STOPPED),
    handBack: async () => finish(await attachment.detach().catch(() => [])),
  };
}

/**
 * A shell of the person's own in the agent's sandbox, which stays up meanwhile. The agent goes on. It hears only of
 * the files that change between its calls, which `takeCheckpoint` records as the person's.
 */
export async function openSecondShell(
  job: Job,
  size: TerminalSize,
  by: Actor,
  onData: (text: string) => void,
): Promise<AttachedShell> {
  const { journal, workspace } = job;
  job.assertAllows("attach");
  const { sandbox, leave } = await workspace.visit();
  // What has changed so far is not this visit's.
  await snapshot(job);
  if (workspace.hasSecondShell) {
    await leave();
    throw new Failure(`${job.task.alias} has a second shell already. Close it there with Ctrl-] first.`);
  }
  workspace.hasSecondShell = true;
  const since = journal.state.seq;
  journal.append({ type: "shell.opened", ...job.ids, by });
  const finish = async (): Promise<void> => {
    await snapshot(job);
    workspace.hasSecondShell = false;
    const hasEdits = journal
      .eventsOfType(job.task.id, "workspace.checkpointed")
      .some(({ seq, byPerson }) => seq > since && byPerson);
    // With no message left, the agent has heard of the edits, and they were delivered with its work.
    const reopening = hasEdits && job.task.messages.length > 0 ? reopen(job, by) : [];
    if (reopening.length > 0) {
      journal.append(...reopening);
      job.scheduler.wake(job);
    }
    await leave();
  };

  let shell: SecondShell;
  try {
    shell = await sandbox.openSecondShell({ size, onData, proxies: await openQuietProxy(sandbox) });
  } catch (error) {
    await finish();
    throw error;
  }
  return {
    write: (keys) => shell.write(keys),
    resize: (changed) => shell.resize(changed),
    ended: shell.ended.then(
      () => null,
      () => SANDBOX_STOPPED,
    ),
    handBack: () => shell.close().then(finish),
  };
}

/** The files that the person has changed in a shell since the task's work was last accepted. */
export async function shellEdits({ task, journal, workspace, store }: Job): Promise<string[]> {
  const accepted = journal.eventsOfType(task.id, "work.accepted").at(-1)?.seq ?? 0;
  const visits = (["shell.handed", "shell.opened"] as const)
    .flatMap((type) => journal.eventsOfType(task.id, type).map(({ seq }) => seq))
    .filter((seq) => seq > accepted);
  if (visits.length === 0 && !workspace.hasSecondShell) return [];
  const since = visits.length > 0 ? Math.min(...visits) : accepted;
  const before = (["workspace.checkpointed", "workspace.reset"] as const)
    .flatMap((type) => [...journal.eventsOfType(task.id, type)])
    .sort((a, b) => a.seq - b.seq)
    .findLast(({ seq }) => seq < since);
  return store.changedFiles(before?.commit ?? task.base.commit, await workspace.latestCheckpoint());
}

/** Edits in a shell reopen a done task only when the shell is left, which it may not be yet, or a crash prevented. */
export async function refuseShellEdits(job: Job): Promise<void> {
  const { task, workspace } = job;
  const files = await shellEdits(job);
  if (files.length === 0) return;
  const wayOut =
    workspace.hasSecondShell || job.execution.attached
      ? "Leave that shell, and they are checked."
      : `To have them checked: pitwall say ${task.alias} "Finish again"`;
  throw new Failure(`${task.alias}'s result lacks your edits in its shell to ${someOf(files)}. ${wayOut}`);
}

/** A clone that git cannot read is a good reason to attach, so it must not prevent that. */
function snapshot(job: Job): Promise<string | null> {
  return job.workspace.checkpoint().catch(() => null);
}

/** Queues a task that is done. Otherwise the person's edits would be missing from the branch, and from the check. */
function reopen(job: Job, by: Actor): NewEvent[] {
  return job.task.state === "done" && !isOver(job.journal.state, job.task)
    ? [job.moved("queued", null, by)]
    : [];
}

function describeVisit(commands: TypedCommand[], files: string[], cwd: string): string {
  const ran = commands.map(({ command, output, exitCode }) =>
    [`$ ${command}`, output.trimEnd(), exitCode === null ? "[still running]" : `[exit code ${exitCode}]`]
      .filter(Boolean)
      .join("\n"),
  );
  return [
    "The developer took over your shell, and has handed it back.",
    ran.length > 0 ? `They ran:\n${ran.join("\n")}` : "They typed into it, but started no command.",
    files.length > 0
      ? `These files changed meanwhile. Keep those changes unless you are told otherwise:\n${fileList(files)}`
      : "No file changed.",
    `The shell is in ${cwd}.`,
  ].join("\n\n");
}

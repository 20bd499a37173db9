import { Failure } from "../../protocol/failure.ts";
import type { Actor } from "../../protocol/values.ts";
import type { AttachedTerminal, TerminalSize, TypedCommand } from "../../sandbox/sandbox.ts";
import { fileList } from "../services/prompts.ts";
import type { Job } from "./job.ts";

/** An agent's shell, while the person is attached to it. */
export interface AttachedShell extends Pick<AttachedTerminal, "write" | "resize"> {
  /** Resolves if the sandbox goes away under the person. */
  lost: Promise<void>;
  /** Gives the shell back and tells the agent what happened. Call it once. */
  handBack(): Promise<void>;
}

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
      `Someone already holds ${job.task.alias}'s shell. Hand it back there with Ctrl-] first.`,
    );
  }
  journal.append({ type: "shell.attached", ...job.ids, by });
  // A clone that git cannot read is a good reason to attach, so it must not prevent that.
  const snapshot = (): Promise<string | null> => job.workspace.checkpoint().catch(() => null);
  const before = await snapshot();
  journal.append({ type: "shell.handed", ...job.ids });
  let typed = false;
  const finish = async (commands: TypedCommand[]): Promise<void> => {
    const after = await snapshot();
    const files = before && after ? await job.store.changedFiles(before, after) : [];
    const messages =
      typed || files.length > 0 ? [job.message(describeVisit(commands, files, sandbox.shell.cwd))] : [];
    // Otherwise the person's edits would be missing from the branch, and from the check.
    const reopening =
      files.length > 0 && job.task.state === "done" && job.kind.destination === "branch"
        ? [job.moved("queued", null, by)]
        : [];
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
    lost: sandbox.closed,
    handBack: async () => finish(await attachment.detach().catch(() => [])),
  };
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

import path from "node:path";
import type { Results } from "../../../protocol/commands.ts";
import { Failure } from "../../../protocol/failure.ts";
import { isCoordinating } from "../../../protocol/plan.ts";
import { plural } from "../../../protocol/text.ts";
import type { Actor } from "../../../protocol/values.ts";
import { KeyedMutex } from "../../base/locks.ts";
import { identityOf } from "../../services/git/checkout.ts";
import { moveCheckout, recoverMove } from "../../services/git/move-checkout.ts";
import { MoveBlocked } from "../../services/git/move-plan.ts";
import type { Journal } from "../../services/journal/journal.ts";
import { describeLeaks } from "../../services/secrets/scan.ts";
import { type Handlers, onTask } from "../../tasks/handlers.ts";
import type { Caller, Job, Jobs } from "../../tasks/job.ts";
import { leaksInEdits } from "../../tasks/outgoing.ts";
import { queueWork, queueEdits } from "../../tasks/steering.ts";
import { lastCheckpoint } from "../../workspace/clone.ts";
import { DISPOSABLE_FILES, Worktree } from "./worktree.ts";

/** The events after which a task has new files. */
const NEW_FILES = new Set(["workspace.checkpointed", "workspace.reset", "work.accepted", "subtask.merged"]);
const LIST_IGNORED = ["ls-files", "-z", "--others", "--ignored", "--directory"];

/** `pitwall open`: a worktree for each task that the person edits, kept at the agent's latest checkpoint. */
export class Editor {
  /** By task, so that a worktree is made, moved, sent or removed by one caller at a time. */
  readonly #locks = new KeyedMutex();

  readonly handlers = {
    "editor.open": ({ task }, context) => onTask(context, task, (job) => this.#open(job)),
    "editor.send": ({ task }, context) => onTask(context, task, (job) => this.#send(job, context.caller)),
  } satisfies Partial<Handlers>;

  /** From now on, updates a task's worktree whenever its files change. */
  start(journal: Journal, scheduler: Jobs): void {
    journal.onEvent((event) => {
      if (!NEW_FILES.has(event.type) || !("task" in event)) return;
      const job = scheduler.jobOf(event.task);
      if (!new Worktree(job).exists) return;
      this.#withWorktree(job, async (worktree) => worktree.exists && updateWorktree(job, worktree)).catch(
        (error: unknown) => console.error("Could not update a worktree:", error),
      );
    });
  }

  /** Commits the person's edits in their worktree, which changes no file there, and queues their commits for the agent. */
  queueEdits(job: Job, by: Actor): Promise<void> {
    return this.#withWorktree(job, async (worktree) => {
      if (!worktree.exists || (await worktree.blocker()) !== null || !(await worktree.hasUnsent())) return;
      const { task, store, repo, journal } = job;
      const [from, head, tree] = await Promise.all([
        worktree.lastSynced(),
        worktree.run(["rev-parse", "HEAD"]),
        worktree.files(),
      ]);
      const isCommitted = tree === (await store.resolve(`${head}^{tree}`));
      const to = isCommitted
        ? head
        : await store.commit(tree, [head], "Edit by hand", await identityOf(repo));
      const leaks = await leaksInEdits(job, from, to);
      if (leaks.length > 0) {
        const undo =
          head === from
            ? ""
            : `Undo your commits there with \`git reset ${from.slice(0, 12)}\`, which keeps the files. `;
        throw new Failure(
          `Your edits in ${worktree.folder} hold ${describeLeaks(leaks)}. Nothing was sent. ${undo}Take the secret out, then try again. If it is no secret, commit it in your own repository.`,
        );
      }
      await worktree.run(["reset", "--quiet", to]);
      if ((await store.changedFiles(from, to)).length > 0) {
        for (const commit of [from, to]) await store.keep(task.id, "edits", commit);
        const incoming = { kind: "edits", source: "editor", from, to } as const;
        journal.append({ type: "incoming.queued", task: task.id, incoming, by });
      }
      // Last: after a crash just before this, the same edits are sent again, which changes nothing.
      await worktree.markSynced(to);
    });
  }

  /** A sentence about edits from the person's editor that the task's work lacks, or null when there are none. */
  unsentEdits(job: Job): Promise<string | null> {
    return this.#withWorktree(job, (worktree) => describeUnsent(job, worktree));
  }

  hasWorktree(job: Job): Promise<boolean> {
    return this.#withWorktree(job, ({ exists }) => Promise.resolve(exists));
  }

  /** Removes the task's worktree, if it has one. If that would lose anything of the person's, it says why not instead. */
  removeWorktree(job: Job): Promise<string | null> {
    return this.#withWorktree(job, async (worktree) => {
      const reason = (await describeUnsent(job, worktree)) ?? (await describeIgnored(worktree));
      if (reason === null) await worktree.remove();
      return reason;
    });
  }

  async #open(job: Job): Promise<{ folder: string; notices: string[] }> {
    job.assertAllows("edit");
    if (job.task.state !== "done" && !isCoordinating(job.task)) await job.workspace.latestCheckpoint();
    return this.#withWorktree(job, async (worktree) => {
      if (!worktree.exists) await worktree.create(await latestWork(job));
      const obstacle = await updateWorktree(job, worktree);
      const notices = obstacle === null ? [] : [`The folder is behind the agent's work. ${obstacle}`];
      return { folder: worktree.folder, notices };
    });
  }

  /** Gives the agent what the person has changed in the task's worktree, and resumes it. */
  async #send(job: Job, caller: Caller): Promise<Omit<Results["editor.send"], "task">> {
    const { folder, blocker } = await this.#withWorktree(job, async (worktree) => ({
      folder: worktree.folder,
      blocker: worktree.exists ? await worktree.blocker() : null,
    }));
    if (blocker !== null) throw new Failure(`${blocker} Nothing was sent.`);
    await queueEdits(job, caller.actor);
    // Also those that were queued when the task could not be started.
    const queued = (job.task.incoming ?? []).flatMap((incoming) =>
      incoming.kind === "edits" ? [incoming] : [],
    );
    if (queued.length === 0) return { files: [], summary: `No new edits in ${folder}`, notices: [] };
    const changed = await Promise.all(queued.map(({ from, to }) => job.store.changedFiles(from, to)));
    const files = [...new Set(changed.flat())];
    const summary = `Your edits to ${plural(files.length, "file")} go to ${job.task.alias}'s agent.`;
    return { files, summary, notices: await queueWork(job, caller, () => []) };
  }

  #withWorktree<Result>(job: Job, use: (worktree: Worktree) => Promise<Result>): Promise<Result> {
    return this.#locks.run(job.task.id, async () => {
      const worktree = new Worktree(job);
      // A move that a crash interrupted would look like the person's edits.
      const recovered = worktree.exists ? await recoverMove(job.store, worktree) : null;
      if (recovered?.outcome === "finished") await worktree.markSynced(recovered.target);
      return use(worktree);
    });
  }
}

/** Moves the worktree to the agent's latest files. If the person's changes prevent that, returns why and changes nothing. */
async function updateWorktree(job: Job, worktree: Worktree): Promise<string | null> {
  // Until the agent has the edits that were sent, its files would undo them here.
  if (job.task.incoming?.some(({ kind }) => kind === "edits")) return null;
  const [target, lastSynced] = await Promise.all([latestWork(job), worktree.lastSynced()]);
  if (target === lastSynced) return null;
  const blocker = await worktree.blocker();
  if (blocker !== null) return blocker;
  const unsent = `It stays so until the agent has your edits: pitwall open ${job.task.alias} --send`;
  if ((await worktree.resolve("HEAD")) !== lastSynced) return unsent;
  const changed = await job.store.changedFiles(lastSynced, target);
  const changesRules = changed.some((file) => path.posix.basename(file) === ".gitignore");
  const untracked = changesRules ? new Set(await worktree.untracked()) : null;
  const move = (from: string, to: string): Promise<unknown> =>
    moveCheckout(job.store, worktree, { branch: worktree.branch, head: from, target: to });
  try {
    await move(lastSynced, target);
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return error instanceof MoveBlocked ? (error.ignored ?? unsent) : error.message;
  }
  // Otherwise an agent could edit `.gitignore` to have the person's `.env` sent to it.
  const exposed = untracked && (await worktree.untracked()).find((file) => !untracked.has(file));
  if (exposed) {
    await move(target, lastSynced);
    return `That no longer ignores your ${exposed}, which would then be sent to the agent. Move or delete the file.`;
  }
  await worktree.markSynced(target);
  return null;
}

/** The branch's own commit where that has the latest files, since it has the better history. */
async function latestWork(job: Job): Promise<string> {
  const { task, store } = job;
  const checkpoint = lastCheckpoint(job);
  const tip = task.head ?? task.base.commit;
  return isCoordinating(task) || (await store.changedFiles(tip, checkpoint)).length === 0 ? tip : checkpoint;
}

async function describeUnsent({ task }: Job, worktree: Worktree): Promise<string | null> {
  const isQueued = task.incoming?.some(
    (incoming) => incoming.kind === "edits" && incoming.source === "editor",
  );
  if (!isQueued && !(await worktree.hasUnsent())) return null;
  return `${worktree.folder} has edits of yours that ${task.alias} lacks. Send them with \`pitwall open ${task.alias} --send\`, or undo them there.`;
}

/** `git worktree remove` deletes ignored files silently. */
async function describeIgnored(worktree: Worktree): Promise<string | null> {
  if (!worktree.exists) return null;
  const ignored = await worktree.list([...LIST_IGNORED, "--exclude-standard"]);
  const spared = new Set(
    await worktree.list([...LIST_IGNORED, ...DISPOSABLE_FILES.map((pattern) => `--exclude=${pattern}`)]),
  );
  const file = ignored.find((entry) => !spared.has(entry));
  return file === undefined
    ? null
    : `${worktree.folder} holds your ignored ${file}. Move or delete it first.`;
}

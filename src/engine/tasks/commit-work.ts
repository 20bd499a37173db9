import type { NewEvent } from "../../protocol/events.ts";
import { headline, shorten } from "../../protocol/text.ts";
import { sendBackOverEdits } from "./sync/undone-edits.ts";
import { identityOf } from "../services/git/checkout.ts";
import { commitResult, stamp, type Work } from "../services/git/result.ts";
import { refuseNestedWork } from "../services/git/submodules.ts";
import { WorkspaceGitFailure } from "../services/git/inside.ts";
import type { Job } from "../workspace/task-handle.ts";
import { prepareWork } from "./outgoing.ts";

const MAX_MESSAGE_BODY = 4000;
const MAX_HAND_BACKS = 2;

/** A restart forgets these, which only grants a few more tries. */
const handBacks = new WeakMap<Job, number>();

/** Turns the agent's files into commits in the store, which have yet to pass the check. */
export async function commitWork(job: Job): Promise<void> {
  const { task, store, engine } = job;
  const tip = task.head ?? task.base.commit;
  let checkpoint: string;
  try {
    checkpoint = await job.workspace.checkpoint();
    await refuseNestedWork(store, task.merging ?? tip, checkpoint);
  } catch (error) {
    // The agent gets one chance to mend its clone, such as a nested repository that git cannot add.
    if (!(error instanceof WorkspaceGitFailure) || job.setbacks.failedCommits++ > 0) throw error;
    return job.notify(
      `Your work could not be committed. Mend the cause, then finish again.\n${error.message}`,
    );
  }
  job.setbacks.failedCommits = 0;
  const undone = await sendBackOverEdits(job, checkpoint);
  if (undone === null) return;

  let commit = tip;
  if (task.merging !== null && !(await store.isAncestor(task.merging, tip))) {
    commit = await commitTree(job, `${checkpoint}^{tree}`, [tip, task.merging]);
  } else if (checkpoint !== task.base.commit) {
    commit = await commitResult(store, { tip, checkpoint, ...(await authorship(job)) });
  }
  const prepared = await prepareWork(job, commit, async (parents) =>
    commitTree(job, await store.run(["rev-parse", `${commit}^{tree}`]), parents),
  );
  if (prepared.faults.length > 0) return handBack(job, prepared.faults);
  handBacks.delete(job);
  await store.keep(task.id, "results", prepared.commit);
  const kept = prepared.isJoined ? "" : " Their commits are still on the branch.";
  const overruled = `The agent changed lines that a person wrote, in ${undone.join(", ")}.${kept}`;
  engine.journal.append(
    { type: "work.committed", ...job.ids, commit: prepared.commit },
    ...(undone.length > 0 ? [job.finding(overruled)] : []),
    ...prepared.findings.map((finding) => job.finding(finding)),
  );
}

/** Sends the agent back over work that must not leave. When that has not helped, the task stops and keeps the work. */
export function handBack(job: Job, faults: string[]): void {
  const { id: task, alias, plan } = job.task;
  const count = (handBacks.get(job) ?? 0) + 1;
  const isPlan = plan?.stage === "proposed";
  const events: NewEvent[] = [
    ...(isPlan ? [{ type: "plan.returned", task } as const] : []),
    job.notice(
      `Your work cannot go to the developer's repository.\n${faults.join("\n")}\n\nMend that. A secret of the developer's belongs in no file that git tracks: delete the file, or read the value from where it is. Earlier commits need no rewriting. Then ${isPlan ? "call `plan` again with the whole plan" : "finish again"}.`,
    ),
  ];
  handBacks.set(job, count % (MAX_HAND_BACKS + 1));
  if (count <= MAX_HAND_BACKS) return job.engine.journal.append(...events);
  job.stop(
    "failed",
    `The work was held back from your repository, and the agent did not mend it. ${faults.join(" ")} The work is kept: see \`pitwall diff ${alias}\`, then \`pitwall say ${alias} …\` to go on.`,
    ...events,
  );
}

/** The agent's unfinished work as commits that others can go on top of. Null in the middle of a merge. */
export async function commitSoFar(job: Job, checkpoint: string): Promise<string | null> {
  const { task, store, execution, session } = job;
  const tip = task.head ?? task.base.commit;
  if (
    execution.conflicts.length > 0 ||
    (task.merging !== null && !(await store.isAncestor(task.merging, tip)))
  )
    return null;
  if ((await store.changedFiles(tip, checkpoint)).length === 0) return tip;
  return session ? commitResult(store, { tip, checkpoint, ...(await authorship(job)) }) : null;
}

/** One commit of the agent's, with its message and trailers. A tree that changes nothing gives its one parent. */
export async function commitTree(job: Job, tree: string, parents: [string, ...string[]]): Promise<string> {
  const { store } = job;
  if (parents.length === 1 && (await store.resolve(`${parents[0]}^{tree}`)) === tree) return parents[0];
  const work = await authorship(job);
  return store.commit(tree, parents, await stamp(store, work.message, work), work.author);
}

async function authorship(job: Job): Promise<Omit<Work, "tip" | "checkpoint">> {
  const { task, root, session, role } = job;
  const subject = role === "initializer" ? `Prepare for: ${task.title}` : await subjectOf(job);
  const body = role === "initializer" ? "" : shorten(task.result ?? "", MAX_MESSAGE_BODY);
  return {
    message: job.engine.secrets.mask(`${subject}\n\n${body}`),
    author: await identityOf(job.repo),
    trailers: {
      task: root.id,
      subtask: task.subtask,
      session: job.sessionIds.session,
      agentVersion: session?.agentVersion ?? "",
    },
  };
}

/** Later commits are named after what sent the agent back to work. */
async function subjectOf({ task, store, engine }: Job): Promise<string> {
  if (task.head === null) return task.title;
  if (task.pushWhenDone) return `Answer the review of #${task.pullRequest?.number ?? ""}`;
  const instruction = (await engine.memory.refresh(task, store)).instructions.at(-1);
  return instruction ? headline(instruction, 72) : task.title;
}

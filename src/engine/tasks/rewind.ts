import { Failure, UsageError } from "../../protocol/failure.ts";
import { isFinished } from "../../protocol/state.ts";
import { headline } from "../../protocol/text.ts";
import type { Actor } from "../../protocol/values.ts";
import type { Checkpoint } from "../../protocol/views.ts";
import { withoutRewound } from "../services/journal/journal.ts";
import { fileList } from "../services/prompts.ts";
import { withdrawals } from "../workspace/approvals.ts";
import type { Job } from "./job.ts";

/** With its place in the journal. */
type JournalledCheckpoint = Checkpoint & { seq: number };

/** The states that the files have been in, from 0 for the start. A merge into the workspace is a new start. */
export async function checkpointsOf(job: Job): Promise<JournalledCheckpoint[]> {
  const { task, store, journal } = job;
  await job.workspace.latestCheckpoint();
  let found: Omit<JournalledCheckpoint, "number">[] = [];
  let [seq, after] = [0, ""];
  for (const event of withoutRewound(journal.eventsOf(task.id, { after: 0 }))) {
    const at = new Date(event.at).toISOString();
    if (event.type === "task.created")
      found = [{ commit: task.base.commit, after: "the start", at, seq: event.seq }];
    if (event.type === "workspace.reset" && !event.rewind)
      found = [{ commit: event.commit, after: "the last merge", at, seq: event.seq }];
    if (event.type === "tool.started" && event.writes) after = headline(event.summary, 100);
    if (event.type === "shell.attached") after = "your visit to the shell";
    if (["tool.finished", "shell.attached", "setup.finished"].includes(event.type)) seq = event.seq;
    if (event.type === "workspace.checkpointed")
      found.push({ commit: event.commit, after: after || "the set-up", at, seq: seq || event.seq });
  }
  const input = found.map(({ commit }) => `${commit}^{tree}\n`).join("");
  const trees = (await store.run(["cat-file", "--batch-check=%(objectname)"], { input })).split("\n");
  return found
    .filter((_, index) => trees[index] !== trees[index - 1])
    .map((checkpoint, number) => ({ number, ...checkpoint }));
}

/** Takes files and conversation back together, and leaves the task paused. By default, by one change. */
export async function rewind(job: Job, to: number | undefined, by: Actor): Promise<string[]> {
  const { journal, scheduler } = job;
  const { id: task, alias } = job.task;
  job.assertAllows("rewind");
  if (job.execution.attached) throw new Failure(`Someone holds ${alias}'s shell. Hand it back first.`);
  const pick = (checkpoints: JournalledCheckpoint[]): JournalledCheckpoint => {
    const chosen = checkpoints[to ?? checkpoints.length - 2];
    if (chosen) return chosen;
    throw new UsageError(
      to === undefined
        ? `${alias} has changed no files, so there is nothing to rewind.`
        : `${alias} has checkpoints 0 to ${checkpoints.length - 1}. \`pitwall rewind ${alias} --list\` shows them.`,
    );
  };
  pick(await checkpointsOf(job));

  if (isFinished(job.task.state)) journal.append(job.moved("queued", null, by));
  if (job.task.state !== "paused") journal.append(job.moved("paused", `Paused by ${by.name}.`, by));
  journal.append(...withdrawals(job));
  scheduler.interrupt(job, "the developer rewound the task.");
  await scheduler.idle(job);
  // What the agent left running could write over the restored files.
  await job.workspace.close();

  const { number, commit, seq, after } = pick(await checkpointsOf(job));
  const { conflicts } = job.execution;
  const head = number === 0 && commit === job.task.base.commit ? commit : await job.store.parentOf(commit);
  const reason = `Rewound to checkpoint ${number}, after ${after}. Send an instruction, or resume.`;
  await job.workspace.reset(`${commit}^{tree}`, head, (reset) => [
    { type: "task.rewound", task, to: seq, by },
    { ...reset, conflicts, rewind: true },
    ...(conflicts.length > 0
      ? [job.message(`Conflict markers may be back in:\n${fileList(conflicts)}`)]
      : []),
    ...(job.session ? [job.closingSession("rewound", by)] : []),
    ...(job.task.plan?.stage === "proposed" ? [{ type: "plan.returned", task } as const] : []),
    job.message(
      "The developer took your files and conversation back to this point. What you did after it is undone, except in files that git ignores.",
    ),
    { type: "task.held", task, reason },
  ]);
  const branch =
    job.task.exported === null
      ? ""
      : `, what is already on ${job.task.branch} (the next result reverts it there)`;
  return [
    `Your instructions are kept. Not undone: files that git ignores, package caches, anything sent over the network${branch}, and the cost.`,
  ];
}

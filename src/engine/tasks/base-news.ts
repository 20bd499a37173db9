import type { NewEvent } from "../../protocol/events.ts";
import { plural, shorten } from "../../protocol/text.ts";
import { isGuide, readGuide } from "../runtimes/builtin/context/guidance.ts";
import { fileList } from "../runtimes/builtin/context/opening.ts";
import { hasUncheckedCommits } from "./sync/branch-commits.ts";
import { aside } from "./sync/rebase.ts";
import { writeNote } from "../workspace/notes.ts";
import type { Job } from "../workspace/task-handle.ts";

const MAX_GUIDE_LENGTH = 8000;

/** When a task goes back to work, tells its agent what has happened on the branch that it came from. */
export async function tellWhatChanged(job: Job): Promise<void> {
  const { task, repo, engine } = job;
  const { branch, commit, includesUncommitted, follows } = task.base;
  if (branch === null || follows !== undefined || task.spent.turns === 0) return;
  // A finished plan that was stopped on its way to the branch has no agent, and news would start one.
  if (task.state === "paused" && !job.session && job.execution.candidate) return;
  const known =
    engine.journal.eventsOfType(task.id, "base.moved").at(-1)?.head ??
    (includesUncommitted ? await job.store.resolve(`${commit}^`) : commit);
  const head = await repo.resolve(`refs/heads/${branch}`);
  if (head === null || known === null || head === known || head === task.landedAs) return;
  // A sync may have taken the task past the local branch, to its upstream.
  if (await repo.isAncestor(head, known)) return;
  // The person may have merged it into the task's branch, or rebased that.
  if (head === task.merging || head === commit) return;
  const files = await repo.changedFiles(known, head).catch(() => []);
  if (files.length === 0) return;

  // The person's commits on the task's branch need only the check, and this is not worth a turn of its own.
  const tell = (text: string): NewEvent => (hasUncheckedCommits(job) ? aside(job, text) : job.notice(text));
  const news = tell(
    `Meanwhile, ${plural(files.length, "file")} changed on ${branch}. Your clone does not have these changes:\n${fileList(files)}`,
  );
  engine.journal.append({ type: "base.moved", task: task.id, head }, news);
  for (const file of files.filter(isGuide)) {
    const text = `${file} now reads:\n${shorten(await readGuide(repo, head, file), MAX_GUIDE_LENGTH)}`;
    // The guide in the prompt is frozen, so the new one is a note, which later windows keep.
    writeNote(job, { kind: "convention", text, source: file, done: false }, tell(text));
  }
}

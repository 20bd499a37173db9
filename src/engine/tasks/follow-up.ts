import type { NewEvent } from "../../protocol/events.ts";
import { messageOf } from "../../protocol/failure.ts";
import { isActive } from "../../protocol/task-states.ts";
import type { Base } from "../../protocol/values.ts";
import { changesToReview } from "../runtimes/builtin/context/mode-briefing.ts";
import { fileList } from "../runtimes/builtin/context/opening.ts";
import { quoted } from "../runtimes/builtin/context/quote.ts";
import { takeBase } from "../services/git/base.ts";
import { currentBranch } from "../services/git/checkout.ts";
import { originOf } from "../services/git/origin.ts";
import { inTurn } from "../base/locks.ts";
import type { Job } from "../workspace/task-handle.ts";

/** Before a question goes on, gives it the person's files as they are now. Returns the notices to show them. */
export async function followCheckout(job: Job): Promise<string[]> {
  if (!mayFollow(job)) return [];
  const { alias, base } = job.task;
  const stays = (why: string): string[] => [`${alias} still sees your files as they were: ${why}`];
  if ((await currentBranch(job.repo)) !== base.branch)
    return stays(`you have left ${base.branch ?? "the commit that you asked about"}.`);
  const files = await job.workspace.latestCheckpoint();
  if ((await job.store.changedFiles(base.commit, files)).length > 0)
    return stays("its copy has changes of its own.");
  return takeCheckout(job).then(
    () => [],
    (error: unknown) => stays(messageOf(error)),
  );
}

function mayFollow({ task, execution }: Job): boolean {
  const { mode, base, state, head, incoming } = task;
  const isUntouched = head === null && !incoming?.length && !execution.attached;
  return mode === "question" && base.isCheckout === true && !isActive(state) && isUntouched;
}

async function takeCheckout(job: Job): Promise<void> {
  const { repo, store, project } = job;
  const { id: task, base: old } = job.task;
  const base = await inTurn(project.id, () => takeBase(repo, store, task, true));
  const headOf = (start: Base): Promise<string> => store.run(["rev-parse", originOf(start)]);
  const [changed, head, oldHead] = await Promise.all([
    store.changedFiles(old.commit, base.commit),
    headOf(base),
    headOf(old),
  ]);
  if (changed.length === 0 && head === oldHead) return;

  const news = [
    "The developer has worked on, and your clone now has their files and commits as they are.",
    changed.length > 0 && `These files differ from when you last saw them:\n${quoted(fileList(changed))}`,
    ...(await changesToReview(job, base)),
  ];
  await job.workspace.reset(`${base.commit}^{tree}`, base.commit, (reset): NewEvent[] =>
    // Another client may have set it to work meanwhile.
    mayFollow(job)
      ? [
          { type: "task.rebased", task, onto: base.commit, base: { ...base, isCheckout: true } },
          { type: "base.moved", task, head },
          reset,
          job.notice(news.filter(Boolean).join("\n\n")),
        ]
      : [],
  );
}

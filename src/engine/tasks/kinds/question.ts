import type { NewEvent } from "../../../protocol/events.ts";
import { messageOf } from "../../../protocol/failure.ts";
import { kindOf } from "../../../protocol/kinds.ts";
import { isActive } from "../../../protocol/state.ts";
import type { Base } from "../../../protocol/values.ts";
import { originOf, takeBase } from "../../services/git/base.ts";
import { currentBranch } from "../../services/git/checkout.ts";
import { fileList, quoted, readPrompt } from "../../services/prompts.ts";
import type { Job, TaskKind } from "../job.ts";
import { HANDS_OFF } from "./hands-off.ts";

const TRUNKS = ["origin/HEAD", "main", "master"];

const isOnlyAQuestion = ({ task: { alias } }: Job): string =>
  `${alias} is a question. To have it change code: pitwall act ${alias}`;

/** The agent only reads, and its final reply is the answer. Each follow-up sees the person's files as they are then. */
export const QUESTION: TaskKind = {
  ...HANDS_OFF,
  readOnly: true,
  setup: () => null,
  fixedEnvironment: "A question is read-only. Say in your answer what you would change.",
  briefing: async (job) => [
    readPrompt(job.folders, "question").trim(),
    ...(await changesToReview(job, job.task.base)),
  ],
  onFinish: (job) => job.stop("done", null),
  beforeMessage: followCheckout,
  refusals: {
    finish: isOnlyAQuestion,
    land: isOnlyAQuestion,
    switch: isOnlyAQuestion,
    edit: isOnlyAQuestion,
  },
};

/** Before a question goes on, gives it the person's files as they are now. Returns the notices to show them. */
async function followCheckout(job: Job): Promise<string[]> {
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
  const { base, state, head, incoming } = task;
  const isUntouched = head === null && !incoming?.length && !execution.attached;
  return kindOf(task) === "question" && base.isCheckout === true && !isActive(state) && isUntouched;
}

async function takeCheckout(job: Job): Promise<void> {
  const { repo, store } = job;
  const { id: task, base: old } = job.task;
  const base = await store.importing(() => takeBase(repo, store, task, true));
  const headOf = (start: Base): Promise<string> => store.run(["rev-parse", originOf(start)]);
  const [changed, head, oldHead] = await Promise.all([
    store.changedFiles(old.commit, base.commit),
    headOf(base),
    headOf(old),
  ]);
  if (changed.length === 0 && head === oldHead) return;

  const parts = [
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
          job.message(parts.filter(Boolean).join("\n\n")),
        ]
      : [],
  );
}

/** The clone has no other branch and a clean tree, so "my changes" needs saying. */
async function changesToReview({ store, repo }: Job, base: Base): Promise<string[]> {
  const head = (await store.resolve(originOf(base))) ?? base.commit;
  const uncommitted = base.includesUncommitted
    ? ["The developer's uncommitted changes are your clone's last commit: `git show HEAD`."]
    : [];
  for (const trunk of TRUNKS) {
    const fork = await repo.run(["merge-base", trunk, head]).catch(() => null);
    if (fork === head) break;
    if (fork) return [...uncommitted, `All that this branch adds to ${trunk}: \`git diff ${fork} HEAD\`.`];
  }
  return uncommitted;
}

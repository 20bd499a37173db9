import { isRacing } from "../../../protocol/kinds.ts";
import { noteLine } from "../../../protocol/present/reports.ts";
import type { Job, TaskKind } from "../job.ts";
import { HANDS_OFF } from "./hands-off.ts";

const COMPETING =
  "Other agents have the same goal, and tests decide whose work is kept. Where the goal can be tested, add tests that fail without your change. They are run on the others' work too, so have them use only names that the project or the goal has already.";

const isAnAttempt = ({ task, root }: Job): string =>
  `${task.alias} is an attempt. Make it the result first: pitwall pick ${root.alias} ${task.subtask}`;

const afterPick = ({ task, root }: Job): string | null =>
  isRacing(root)
    ? null
    : `${root.alias} has picked attempt ${root.race?.picked}, so ${task.alias} stays as it is. Speak to ${root.alias} instead.`;

/** One of several agents with the same goal. Its work is checked like any task's, and then waits in the store for the pick. */
export const ATTEMPT: TaskKind = {
  ...HANDS_OFF,
  // Other attempts may be queuing.
  whileWaiting: "yield",
  destination: "store",
  unattended: true,
  fixedEnvironment: "Every attempt has the same set-up and check. If one is wrong, say so in your answer.",
  briefing,
  refusals: {
    ...HANDS_OFF.refusals,
    edit: isAnAttempt,
    land: isAnAttempt,
    switch: isAnAttempt,
    sync: isAnAttempt,
    message: afterPick,
    rewind: afterPick,
  },
};

/** The same for every attempt, so that they share the cache. */
async function briefing(job: Job): Promise<string[]> {
  const { notes } = await job.memory.refresh(job.root, job.store);
  const given = notes.length > 0 ? [`The developer's notes:\n${notes.map(noteLine).join("\n")}`] : [];
  return [COMPETING, ...given, ...(await HANDS_OFF.briefing(job))];
}

import { runRace } from "../attempts/race.ts";
import type { Job, TaskKind } from "../job.ts";
import { HANDS_OFF } from "./hands-off.ts";

const hasNoResult = ({ task: { alias } }: Job): string =>
  `${alias} has no result until you pick one of its attempts. \`pitwall pick ${alias}\` shows them.`;

const inAttempts =
  (verb: string) =>
  ({ task: { alias } }: Job): string =>
    `${alias}'s agents are in its attempts. ${verb} one of them, such as ${alias}/1.`;

/** Attempts do the work, while this task has no agent. Once one is picked, it is a hands-off task with that one's past. */
export const RACE: TaskKind = {
  ...HANDS_OFF,
  ownStep: runRace,
  refusals: {
    ...HANDS_OFF.refusals,
    attach: inAttempts("Attach to"),
    rewind: inAttempts("Rewind"),
    edit: hasNoResult,
    land: hasNoResult,
    switch: hasNoResult,
    sync: hasNoResult,
  },
};

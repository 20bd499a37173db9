import { readPrompt } from "../../services/prompts.ts";
import type { Job, TaskKind } from "../job.ts";
import { HANDS_OFF } from "./hands-off.ts";

const changesNoCode = ({ task: { alias } }: Job): string =>
  `${alias} only works out the set-up and the check. To change code, start another task.`;

/** An initializer works out the set-up and the check, and proposes them. Its files are only for trying things. */
export const ENVIRONMENT: TaskKind = {
  ...HANDS_OFF,
  role: () => "initializer",
  briefing: ({ folders }) => Promise.resolve([readPrompt(folders, "environment").trim()]),
  onFinish: (job) => job.stop("done", null),
  refusals: {
    ...HANDS_OFF.refusals,
    act: changesNoCode,
    edit: changesNoCode,
    land: changesNoCode,
    switch: changesNoCode,
    sync: changesNoCode,
  },
};

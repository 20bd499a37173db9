import { z } from "zod";
import type { TaskOutcome, TaskView } from "../views.ts";
import type { FileStat } from "./diff.ts";

// The commands around `task.land`.

const MAX_TASKS = 100;
const task = z.string().max(1000);

export const LANDING_COMMANDS = {
  /** What landing these would bring. Refuses a bad name, a repeat, and a task that cannot land at all. */
  "land.preview": z.object({
    tasks: z.array(task).min(1).max(MAX_TASKS, `At most ${MAX_TASKS} tasks land in one go.`),
  }),
  /** Takes back the last landing of the caller's project. With `task`: of its project, and only if that was its. */
  "land.undo": z.object({ task: task.optional() }),
};

export interface LandingResults {
  "land.preview": LandingPreview;
  /** `commit` is where the branch is now. */
  "land.undo": TaskOutcome & { into: string; commit: string };
}

export interface LandingPreview {
  /** The branch that is checked out. Null on a detached HEAD. */
  into: string | null;
  tasks: TaskPreview[];
}

export interface TaskPreview {
  task: TaskView;
  /** What a squash would say. A pull request's title is its subject. */
  message: { subject: string; body: string };
  files: Pick<FileStat, "path" | "added" | "removed" | "binary">[];
}

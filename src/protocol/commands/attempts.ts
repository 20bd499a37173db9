import { z } from "zod";
import type { Proof } from "../proof.ts";
import type { TaskOutcome } from "../views.ts";

const task = z.string().max(1000);

export const ATTEMPT_COMMANDS = {
  /** Makes an attempt the task's result. It is named by its number, as `t3/2`, or by its agent. */
  "task.pick": z.object({ task, attempt: z.string().max(1000) }),
  /** Runs the task's new tests without the rest of its change, and answers when that is known. */
  "task.prove": z.object({ task }),
};

export interface AttemptResults {
  "task.pick": TaskOutcome & { attempt: string };
  "task.prove": Proof & { task: string };
}

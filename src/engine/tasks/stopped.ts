import type { Results } from "../../protocol/commands.ts";
import { isRoot } from "../../protocol/kinds.ts";
import { isFinished, type State } from "../../protocol/state.ts";
import { settingsAt } from "../services/settings.ts";
import { budgetProblem } from "../workspace/budgets.ts";
import type { Caller, Job } from "./job.ts";

/** The open tasks that are paused or waiting, or have a subtask that is, each with why resuming would not move it on. */
export async function stoppedTasks(
  state: State,
  scheduler: Job["scheduler"],
  caller: Caller,
): Promise<Results["task.stopped"]> {
  const stopped: Results["task.stopped"] = [];
  for (const task of Object.values(state.tasks)) {
    if (!isRoot(task) || task.archived || isFinished(task.state)) continue;
    const job = scheduler.jobOf(task.id);
    const members = job.withSubtasks.map((member) => member.task);
    const waiting = members.find((member) => member.state === "waiting");
    if (members.some((member) => member.state === "paused"))
      stopped.push({ task: task.alias, obstacle: await usedUpBudget(job, caller) });
    else if (waiting) stopped.push({ task: task.alias, obstacle: waiting.reason ?? "It waits for you." });
  }
  return stopped;
}

/** By the config as it stands now, as a resume would take it. Where that cannot be read, the resume says why. */
async function usedUpBudget(job: Job, { env }: Caller): Promise<string | null> {
  const settings = await settingsAt(job, job.project.root, env).catch(() => null);
  return settings && budgetProblem(job, settings.budgets);
}

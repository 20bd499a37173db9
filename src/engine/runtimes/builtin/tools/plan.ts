import { z } from "zod";
import { extended } from "../../../../protocol/reducer/task.ts";
import { plural } from "../../../../protocol/text.ts";
import { HostPattern, Subtask } from "../../../../protocol/values.ts";
import { planProblems } from "../../../tasks/plans/proposal.ts";
import type { TaskHandle } from "../../../workspace/task-handle.ts";
import { defineTool, ToolError } from "./tool.ts";

export const plan = defineTool({
  name: "plan",
  description:
    "As the initializer, give the whole plan. In a subtask, add subtasks that follow yours. Not for other tasks.",
  input: z.object({
    setup: z.string().optional(),
    hosts: z
      .array(HostPattern)
      .optional()
      .describe("Hosts, other than package registries, that the work will need."),
    subtasks: z.array(Subtask),
    split: z.boolean().optional().describe("These are the remaining parts of your own subtask."),
  }),
  summary: ({ subtasks }) => `plan ${subtasks.map(({ id }) => id).join(", ")}`,
  // The initializer's plan has an approval of its own. What a subtask adds has only this one.
  review: ({ subtasks }, { mode }, { job }) =>
    job.task.parent === null || mode !== "strict"
      ? undefined
      : {
          ...{ decision: "ask", kind: "command", detail: null, always: [] },
          subject: subtasks.map(({ check }) => check).join("\n"),
          reason: "The agent adds subtasks with these checks, which the engine will run unasked.",
        },
  async run({ setup, hosts = [], subtasks, split = false }, { job }) {
    if (job.task.parent !== null) return extend(job, subtasks, split);
    if (job.role !== "initializer")
      throw new ToolError("This task is not being planned. Keep your own steps with `notes`.");
    const draft = { setup: setup?.trim() || null, hosts, subtasks };
    refuse(await planProblems(subtasks, draft.setup, job.policy));
    job.journal.append({ type: "plan.proposed", task: job.task.id, plan: draft });
    return `The plan has ${plural(subtasks.length, "subtask")}, and is now being tried and reviewed.`;
  },
});

async function extend(job: TaskHandle, subtasks: Subtask[], split: boolean): Promise<string> {
  if (subtasks.length === 0) throw new ToolError("Give at least one subtask.");
  for (;;) {
    const entries = job.root.plan?.entries ?? [];
    const firstPart = split ? `${job.task.subtask}.${entries.length + 1}` : null;
    const change = { child: job.task.id, subtasks, firstPart };
    refuse(await planProblems(extended(entries, change), null, job.policy));
    // Another agent may have changed the plan while this was judged.
    if (job.root.plan?.entries !== entries) continue;
    job.journal.append({ type: "plan.extended", task: job.root.id, ...change });
    return split
      ? "Split. Finish now with what you have; your check is run after those parts."
      : "Added. They start once your subtask is merged.";
  }
}

function refuse(problems: string[]): void {
  if (problems.length > 0) throw new ToolError(`The plan was not taken:\n${problems.join("\n")}`);
}

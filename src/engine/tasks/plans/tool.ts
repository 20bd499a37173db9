import { z } from "zod";
import { isRoot } from "../../../protocol/kinds.ts";
import { extended } from "../../../protocol/reducer/task.ts";
import { plural } from "../../../protocol/text.ts";
import { HostPattern, Subtask } from "../../../protocol/values.ts";
import { defineTool, type ToolContext, ToolError } from "../../runtimes/builtin/tools/tool.ts";
import { planProblems } from "./proposal.ts";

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
  action: ({ subtasks }, { runtime }) =>
    isRoot(runtime.task)
      ? { kind: "read" }
      : { kind: "add-checks", checks: subtasks.map(({ check }) => check) },
  async run({ setup, hosts = [], subtasks, split = false }, { runtime }) {
    if (!isRoot(runtime.task)) return extend(runtime, subtasks, split);
    if (runtime.task.plan === null || runtime.role !== "initializer")
      throw new ToolError("This task is not being planned. Keep your own steps with `notes`.");
    const draft = { setup: setup?.trim() || null, hosts, subtasks };
    refuse(await planProblems(subtasks, draft.setup, runtime.policy));
    runtime.record({ type: "plan.proposed", task: runtime.task.id, plan: draft });
    return `The plan has ${plural(subtasks.length, "subtask")}, and is now being tried and reviewed.`;
  },
});

async function extend(runtime: ToolContext["runtime"], subtasks: Subtask[], split: boolean): Promise<string> {
  if (subtasks.length === 0) throw new ToolError("Give at least one subtask.");
  for (;;) {
    const entries = runtime.root.plan?.entries ?? [];
    const firstPart = split ? `${runtime.task.subtask}.${entries.length + 1}` : null;
    const change = { child: runtime.task.id, subtasks, firstPart };
    refuse(await planProblems(extended(entries, change), null, runtime.policy));
    // Another agent may have changed the plan while this was judged.
    if (runtime.root.plan?.entries !== entries) continue;
    runtime.record({ type: "plan.extended", task: runtime.root.id, ...change });
    return split
      ? "Split. Finish now with what you have; your check is run after those parts."
      : "Added. They start once your subtask is merged.";
  }
}

function refuse(problems: string[]): void {
  if (problems.length > 0) throw new ToolError(`The plan was not taken:\n${problems.join("\n")}`);
}

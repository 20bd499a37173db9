import { kindOf } from "../../protocol/kinds.ts";
import { baselineLines } from "../../protocol/present/environment.ts";
import { baselineOf, type Task } from "../../protocol/state.ts";
import type { Baseline } from "../../protocol/values.ts";
import type { RuntimeContext } from "./runtime.ts";

// What an agent is told about its task's set-up and check.

export const REPAIR_ADVICE =
  "If the environment is at fault, as with a dependency that has moved on or the wrong version of a language, propose a set-up or a check with `environment`. Do not change the project's dependencies or tests for that.";

/** For the opening of a session. */
export function describeEnvironment({
  task,
  root,
  setup,
}: Pick<RuntimeContext, "task" | "root" | "setup">): string[] {
  const baseline = baselineOf(task);
  return [
    ...describePackage(root),
    ...(setup === null
      ? []
      : [
          `The set-up, which runs in your workspace and again before each check, is:\n${setup}\nWhat you install by hand is not there for the check.`,
        ]),
    task.check === null
      ? "This task has no check."
      : `${kindOf(task) === "subtask" ? "Your subtask's" : "The task's"} check is:\n${task.check}`,
    ...(baseline ? [describeBaseline(task, baseline)] : []),
  ];
}

export function describeBaseline({ checkIsDefault }: Task, baseline: Baseline): string {
  const facts = baselineLines(baseline).join("\n");
  if (baseline.failed === null) return facts;
  // A check that the person gave with the goal is meant to fail until the work is done.
  const isExcused = checkIsDefault && baseline.failed === "check";
  return `${facts}\n${isExcused ? "You need not mend that, unless the goal says so. " : ""}${REPAIR_ADVICE}`;
}

function describePackage({ package: own }: Task): string[] {
  if (!own) return [];
  const start = `The developer started this task in the package ${own.folder}, and your shell starts there. The other tools' paths, the set-up and the check are from the repository's root.`;
  return own.check === null || own.projectCheck === null
    ? [start]
    : [
        `${start} If you change a file outside that package, the check is the whole project's:\n${own.projectCheck}`,
      ];
}

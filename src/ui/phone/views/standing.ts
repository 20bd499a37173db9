import { isCoordinating, subtaskViews } from "../../../protocol/plan.ts";
import { exposureOf, progressOf } from "../../../protocol/present/status.ts";
import { executionOf, type State, type Task } from "../../../protocol/state.ts";
import { headline } from "../../../protocol/text.ts";
import { h } from "../dom.ts";

const STEPS = { setup: "Setting up: ", check: "Checking: ", tool: "", model: "Writing " };

export function stateBadge({
  state,
  waitsFor,
  mode,
  verified,
  head,
  landed,
  changedTests,
}: Task): HTMLElement {
  if (waitsFor === "turn") return h("span", "badge waiting", "your turn");
  if (state === "done" && mode === "question") return h("span", "badge done", "answered");
  const done =
    head !== null && landed === head
      ? "landed"
      : verified
        ? "verified"
        : changedTests
          ? "not verified"
          : "done";
  return h("span", `badge ${state}`, state === "done" ? done : state);
}

export function exposureBadge(task: Task): HTMLElement | null {
  const exposure = exposureOf(task);
  return exposure === null ? null : h("span", "badge failed", exposure);
}

/** What the task is doing, or why it is not, or what came of it. */
export function standingOf(engine: State, task: Task): string {
  if (task.reason !== null) return task.reason;
  if (task.state === "done") return headline(task.result ?? "", 200);
  if (task.state !== "running") return "";
  if (isCoordinating(task)) return progressOf(subtaskViews(engine, task));
  const step = executionOf(engine, task)?.step;
  if (!step) return "Working";
  return step.label ? STEPS[step.kind] + headline(step.label, 200) : "Thinking";
}

/** Changes whenever something happens to the task or to one of its subtasks. */
export function versionOf(engine: State, task: Task): unknown {
  return isCoordinating(task) ? engine.seq : task;
}

import { isTaskId, normalized } from "../../protocol/match.ts";
import { statusLabel } from "../../protocol/present/status.ts";
import type { State, Task } from "../../protocol/state.ts";
import { textOf } from "./draft.ts";
import { mayLand } from "./landing.ts";
import type { CockpitState } from "./store.ts";

// The filter of the overview.

export const FILTER_FORM = "filter";

/** What is being typed into the filter's form, or else the filter that is on. */
export function filterText({ dialog, drafts, overview }: CockpitState): string {
  const draft = dialog?.kind === "form" && dialog.id === FILTER_FORM ? drafts[FILTER_FORM]?.text : undefined;
  return draft ? textOf(draft).trim() : overview.filter;
}

/** Each word is the task's id, or is in its title, its project's name or its status. */
export function matchesFilter(engine: State, task: Task, text: string): boolean {
  if (text === "") return true;
  const { alias, title, state, project } = task;
  const about = [
    title,
    engine.projects[project]?.name,
    state,
    statusLabel(task),
    awaitsLanding(task) && "to land",
  ];
  const words = normalized(about.filter(Boolean).join(" "));
  return normalized(text)
    .split(" ")
    .every((word) =>
      isTaskId(word) ? `${alias.toLowerCase()}/`.startsWith(`${word}/`) : words.includes(word),
    );
}

export function awaitsLanding(task: Task): boolean {
  return mayLand(task) === true && task.head !== task.landed && !task.archived;
}

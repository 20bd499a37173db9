import type { Task } from "../../protocol/state.ts";
import { scrollTop } from "../layout.ts";
import { groupsOf } from "../roster.ts";
import type { CockpitState } from "../store.ts";
import { fit, safeLine, spread } from "../text/lines.ts";
import { dim, styled } from "../text/style.ts";
import { LOOKS } from "./activity.ts";
import { remembered } from "./memo.ts";

/** A task, a heading, or (empty) a gap. */
type Line = Task | string;

/** From this width on, a row also names its task's state. */
const WIDE = 32;

/** The lines in sight, with the selected task near their middle, and how many tasks are out of sight. */
export const listPage = remembered((state: CockpitState, height) => {
  const spaced = linesOf(state);
  const all = spaced.length > height ? spaced.filter(Boolean) : spaced;
  const at = all.findIndex((line) => typeof line !== "string" && line.id === state.selected);
  const top = scrollTop(at - Math.floor(height / 2), all.length, height);
  const tasksIn = (lines: Line[]): number => lines.filter((line) => typeof line !== "string").length;
  return {
    lines: all.slice(top, top + height),
    above: tasksIn(all.slice(0, top)),
    below: tasksIn(all.slice(top + height)),
  };
});

export function listRow(line: Line, { selected }: CockpitState, width: number): string {
  if (typeof line === "string") return fit(line, width);
  const { id, alias, title, state } = line;
  const { mark, colour } = LOOKS[state];
  const note = width < WIDE ? "" : id === selected ? state : dim(state);
  const text = spread(` ${alias} ${safeLine(title)}`, `${note} `, width);
  return styled(mark, colour) + (id === selected ? styled(text, "inverse") : text);
}

/** Projects are named once there is a task outside the current one. */
function linesOf(state: CockpitState): Line[] {
  const { projects, tasks } = state.engine;
  const named = Object.values(tasks).some((task) => projects[task.project]?.root !== state.project?.root);
  return groupsOf(state).flatMap(({ name, tasks: members }, index): Line[] => [
    ...(index > 0 ? [""] : []),
    name === "Needs you" ? styled(name, "bold", "yellow") : styled(name, "bold"),
    ...members.flatMap((task, position) =>
      named && task.project !== members[position - 1]?.project
        ? [dim(`${safeLine(projects[task.project]?.name ?? "")}/`), task]
        : [task],
    ),
  ]);
}

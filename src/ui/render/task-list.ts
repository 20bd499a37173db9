import { statusLabel, statusWords } from "../../protocol/present/status.ts";
import type { Task } from "../../protocol/state.ts";
import { awaitsLanding } from "../state/filter.ts";
import { keyOf } from "../state/keymap.ts";
import { queueMark } from "../state/landing.ts";
import { memoizeByArguments, memoizeByWidth } from "../state/memo.ts";
import { shownPlaces } from "../state/places.ts";
import { filteredTasks, groupsOf, namesProjects } from "../state/selection.ts";
import type { CockpitState } from "../state/store.ts";
import { scrollTop } from "../terminal/layout.ts";
import { alignEnds, dim, padded, safeLine, styled, truncate, widthOf } from "../text/lines.ts";
import { diffstatNote, overlapNote, STATE_STYLES } from "./status.ts";

// The task list: as a column, across the screen, or folded into one row.

/** From these widths on, a row also shows its task's status, and then its diffstat. */
const STATUS_FROM = 32;
const DIFFSTAT_FROM = 70;
const COLUMN_WIDTHS = { diffstat: 20, status: 18 };
const STRIP_TITLE = ` ${styled("Tasks", "bold")} `;
/** For the counts of the tasks that do not fit in the strip. */
const STRIP_COUNTS_WIDTH = 9;

/** A task's own row, the row below it that names its overlaps, or without a task a heading or a gap. */
interface Line {
  task?: Task;
  text?: string;
}

interface ListPage {
  rows: { task?: Task; text: string }[];
  /** How many tasks are hidden above and below. */
  above: number;
  below: number;
}

/** The visible rows, centred on the selected task. */
export const listPage = memoizeByArguments((state: CockpitState, width: number, height: number): ListPage => {
  const spaced = listLines(state);
  const all = spaced.length > height ? spaced.filter(({ text }) => text !== "") : spaced;
  const at = all.findIndex(({ task }) => task?.id === state.selected);
  const top = scrollTop(at - Math.floor(height / 2), all.length, height);
  const tasksIn = (lines: Line[]): number => lines.filter(({ text }) => text === undefined).length;
  return {
    rows: all.slice(top, top + height).map(({ task, text }) => ({
      task,
      text: task && text === undefined ? taskRow(state, task, width) : truncate(text ?? "", width),
    })),
    above: tasksIn(all.slice(0, top)),
    below: tasksIn(all.slice(top + height)),
  };
});

/** The list in one row, oldest first: each task's mark and id, as many as fit around the selected one, and the counts. */
export const listStrip = memoizeByWidth((state: CockpitState, width): { task?: Task; text: string }[] => {
  const call = `${styled(keyOf(state, "overview.list"), "bold", "cyan")} list`;
  const counts = listCounts(state);
  const end = ` ${(width < 60 ? counts.slice(-1) : [...counts, call]).join(dim(" · "))} `;
  const items = filteredTasks(state).map((task) => ({ task, text: stripItem(state, task) }));
  const widthOfAll = (some: { text: string }[]): number => widthOf(some.map(({ text }) => text).join(""));
  const room = width - widthOf(STRIP_TITLE) - widthOf(end);

  // In runs that fill the row, so that the ids stand still while the selection moves among them.
  const limit = widthOfAll(items) <= room ? room : room - STRIP_COUNTS_WIDTH;
  const at = items.findIndex(({ task }) => task.id === state.selected);
  let [from, to] = [0, 0];
  for (; to < items.length; to++) {
    if (to === from || widthOfAll(items.slice(from, to + 1)) <= limit) continue;
    if (to > at) break;
    from = to;
  }
  const start = [
    { text: STRIP_TITLE + (from > 0 ? dim(`←${from} `) : "") },
    ...items.slice(from, to),
    { text: to < items.length ? dim(` ${items.length - to}→`) : "" },
  ];
  return [...start, { text: " ".repeat(Math.max(0, width - widthOfAll(start) - widthOf(end))) + end }];
});

/** How many tasks have work to land, and which page of panes is on screen. */
export function listCounts(state: CockpitState): string[] {
  const { length: toLand } = filteredTasks(state).filter(awaitsLanding);
  const { pages, page } = shownPlaces(state);
  return [
    ...(toLand > 0 ? [styled(`${toLand} to land`, "green")] : []),
    ...(pages.length > 1 && !state.overview.showsList ? [`page ${page + 1}/${pages.length}`] : []),
  ];
}

/** Its place in the landing queue, and its pin. */
export function taskMarks(state: CockpitState, task: Task): string[] {
  const place = queueMark(state, task);
  return [
    ...(place ? [styled(place, "green", "bold")] : []),
    ...(state.overview.pinned.includes(task.id) ? ["pinned"] : []),
  ];
}

function listLines(state: CockpitState): Line[] {
  const { projects } = state.engine;
  return groupsOf(state).flatMap(({ name, tasks }, index): Line[] => [
    ...(index > 0 ? [{ text: "" }] : []),
    { text: name === "Needs you" ? styled(name, "bold", "yellow") : styled(name, "bold") },
    ...tasks.flatMap((task, position): Line[] => {
      const startsProject = namesProjects(state) && task.project !== tasks[position - 1]?.project;
      const overlap = overlapNote(state, task);
      return [
        ...(startsProject ? [{ text: dim(`${safeLine(projects[task.project]?.name ?? "")}/`) }] : []),
        { task },
        ...(overlap ? [{ task, text: `  ${overlap}` }] : []),
      ];
    }),
  ]);
}

function taskRow(state: CockpitState, task: Task, width: number): string {
  const { mark, colour } = STATE_STYLES[task.state];
  const isSelected = task.id === state.selected;
  const quiet = (text: string): string => (isSelected ? text : dim(text));
  const marks = taskMarks(state, task);
  const columns =
    width >= DIFFSTAT_FROM
      ? [
          padded(diffstatNote(state, task), COLUMN_WIDTHS.diffstat),
          padded(statusLabel(task), COLUMN_WIDTHS.status),
        ]
      : statusWords(task).slice(0, width >= STATUS_FROM && marks.length === 0 ? 1 : 0);
  const note = [...marks, ...columns.map(quiet)].join(" ");
  const text = alignEnds(` ${task.alias} ${safeLine(task.title)}`, `${note} `, width);
  return styled(mark, colour) + (isSelected ? styled(text, "inverse") : text);
}

/** Such as "✓ t2! #1". The `!` is for a conflict. */
function stripItem(state: CockpitState, task: Task): string {
  const { mark, colour } = STATE_STYLES[task.state];
  const conflict = state.comparisons[task.id]?.conflicts.length ? styled("!", "red", "bold") : "";
  const place = queueMark(state, task);
  const name = task.id === state.selected ? styled(task.alias, "inverse") : task.alias;
  return ` ${styled(mark, colour)} ${name}${conflict}${place && styled(` ${place}`, "green", "bold")} `;
}

import type { ReactNode } from "react";
import { exposureOf, statusWords } from "../../protocol/present/status.ts";
import type { Task } from "../../protocol/state.ts";
import { select, stepList, zoomOn } from "../actions/navigation.ts";
import { paneRows } from "../render/pane.ts";
import { sceneOf } from "../render/scene.ts";
import { STATE_STYLES, usageLabel } from "../render/status.ts";
import { memoizeByWidth } from "../state/memo.ts";
import { groupsOf } from "../state/selection.ts";
import type { Cockpit, CockpitState, Snapshot, TaskSnapshot } from "../state/store.ts";
import { inside, type Point, type Rect, scrollTop } from "../terminal/layout.ts";
import type { MouseZone } from "../terminal/screen.ts";
import { alignEnds, dim, safeLine, styled, truncate, widthOf } from "../text/lines.ts";
import { type Captions, Frame, MouseArea, Painted, useCockpit, useSelector } from "./primitives.tsx";

// The task list and the grid of panes.

/** From this width on, a row also shows its task's status. */
const WIDE_LIST = 32;

/** A task, a heading, or an empty string for a gap. */
type Line = Task | string;

export function Overview(): ReactNode {
  const list = useSelector((state) => sceneOf(state)?.list);
  const panes = useSelector((state) =>
    sceneOf(state)?.panes.map(({ task, rect }) => ({ id: task.id, rect })),
  );
  return (
    <>
      {list && list.width > 0 && <TaskList rect={list} />}
      {panes?.map((pane) => (
        <Pane key={pane.id} {...pane} />
      ))}
    </>
  );
}

/** A task's name on the top border, and its usage and any sandbox warning on the bottom one. */
export function taskCaptions({ state, task }: TaskSnapshot, width: number): Captions {
  const title = safeLine(task.title);
  const name =
    state.selected === task.id
      ? styled(`${task.alias} ${title}`, "bold")
      : `${styled(task.alias, "bold")} ${title}`;
  const exposure = exposureOf(task);
  const warning = exposure ? styled(exposure, "red", "bold") : "";
  const room = width - 4 - (warning ? widthOf(warning) + 2 : 0);
  return { top: [name], bottom: [warning, usageLabel(state.engine, task, room)] };
}

function TaskList({ rect }: { rect: Rect }): ReactNode {
  const cockpit = useCockpit();
  const body = inside(rect);

  function captions({ state }: Snapshot): Captions {
    const { above, below } = listPage(state, body.height);
    const page = sceneOf(state)?.page;
    return {
      top: [styled("Tasks", "bold"), above > 0 ? dim(`↑ ${above}`) : ""],
      bottom: [
        below > 0 ? dim(`↓ ${below}`) : "",
        page && page.count > 1 ? `page ${page.number}/${page.count}` : "",
      ],
    };
  }

  const rows = ({ state }: Snapshot): string[] =>
    listPage(state, body.height).lines.map((line) => listRow(line, state, body.width));

  function click({ y }: Point): void {
    const line = listPage(cockpit.store.getState(), body.height).lines[y];
    if (typeof line === "object") clickTask(cockpit, line.id);
  }

  return (
    <>
      <Frame rect={rect} captions={captions} />
      <Painted rect={{ ...body, width: body.width + 1 }} rows={rows} />
      <MouseArea rect={body} click={click} wheel={wheelList(cockpit)} />
    </>
  );
}

/** The visible lines, centred on the selected task, and how many tasks are hidden above and below. */
const listPage = memoizeByWidth((state: CockpitState, height) => {
  const spaced = listLines(state);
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

function listRow(line: Line, { selected }: CockpitState, width: number): string {
  if (typeof line === "string") return truncate(line, width);
  const { id, alias, title, state } = line;
  const { mark, colour } = STATE_STYLES[state];
  const [status = ""] = statusWords(line);
  const note = width < WIDE_LIST ? "" : id === selected ? status : dim(status);
  const text = alignEnds(` ${alias} ${safeLine(title)}`, `${note} `, width);
  return styled(mark, colour) + (id === selected ? styled(text, "inverse") : text);
}

function Pane({ id, rect }: { id: string; rect: Rect }): ReactNode {
  const cockpit = useCockpit();
  const selected = useSelector((state) => state.selected === id);
  const waiting = useSelector(({ engine }) => engine.tasks[id]?.state === "waiting");
  const body = inside(rect);
  const withTask =
    <Result,>(show: (taskSnapshot: TaskSnapshot) => Result, otherwise: Result) =>
    (snapshot: Snapshot): Result => {
      const task = snapshot.state.engine.tasks[id];
      return task ? show({ ...snapshot, task }) : otherwise;
    };
  return (
    <>
      <Frame
        rect={rect}
        captions={withTask((taskSnapshot) => taskCaptions(taskSnapshot, rect.width), {})}
        rows={withTask((taskSnapshot) => paneRows(taskSnapshot, body), [])}
        colour={selected ? "cyan" : waiting ? "yellow" : undefined}
        focused={selected}
      />
      <MouseArea rect={rect} click={() => clickTask(cockpit, id)} wheel={wheelList(cockpit)} />
    </>
  );
}

/** One click selects a task, and the next zooms in. */
function clickTask(cockpit: Cockpit, id: string): void {
  (cockpit.store.getState().selected === id ? zoomOn : select)(cockpit, id);
}

function wheelList(cockpit: Cockpit): MouseZone["wheel"] {
  return (rows) => stepList(cockpit, Math.sign(rows));
}

/** Projects are named once there is a task outside the current one. */
function listLines(state: CockpitState): Line[] {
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

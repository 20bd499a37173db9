import type { ReactNode } from "react";
import { exposureOf } from "../../protocol/present/status.ts";
import { select, stepList, zoomOn } from "../actions/navigation.ts";
import { toggleList } from "../actions/overview.ts";
import { paneRows } from "../render/pane.ts";
import { sceneOf } from "../render/scene.ts";
import { diffstatNote, usageLabel } from "../render/status.ts";
import { listCounts, listPage, listStrip, taskMarks } from "../render/task-list.ts";
import { filterText } from "../state/filter.ts";
import { keyOf } from "../state/keymap.ts";
import { filteredTasks, namesProjects } from "../state/selection.ts";
import type { Cockpit, Snapshot, TaskSnapshot } from "../state/store.ts";
import { inside, type Point, type Rect } from "../terminal/layout.ts";
import type { MouseZone } from "../terminal/screen.ts";
import { dim, safeLine, styled, truncate, widthOf } from "../text/lines.ts";
import { type Captions, Frame, MouseArea, Painted, useCockpit, useSelector } from "./primitives.tsx";

// The task list and the grid of panes.

export function Overview(): ReactNode {
  const { list, holes, panes } = useSelector((state) => {
    const scene = sceneOf(state);
    const panes = scene?.panes.map(({ task, rect }) => ({ id: task.id, rect }));
    return { list: scene?.list, holes: scene?.holes, panes };
  });
  return (
    <>
      {list && (list.height > 1 ? <TaskList rect={list} /> : <TaskStrip rect={list} />)}
      {panes?.map((pane) => (
        <Pane key={pane.id} {...pane} />
      ))}
      {holes?.map((rect) => (
        <Frame key={`${rect.x} ${rect.y}`} rect={rect} rows={holeRows} />
      ))}
    </>
  );
}

/** On the top border a task's name, marks and project. On the bottom one any sandbox warning, its diffstat and usage. */
export function taskCaptions({ state, task }: TaskSnapshot, width: number): Captions {
  const title = safeLine(task.title);
  const name =
    state.selected === task.id
      ? styled(`${task.alias} ${title}`, "bold")
      : `${styled(task.alias, "bold")} ${title}`;
  const project = namesProjects(state) ? safeLine(state.engine.projects[task.project]?.name ?? "") : "";
  const marks = [
    ...taskMarks(state, task),
    project && styled(truncate(project, Math.floor(width / 3)), "magenta"),
  ];
  const exposure = exposureOf(task);
  const facts = [exposure && styled(exposure, "red", "bold"), diffstatNote(state, task)]
    .filter(Boolean)
    .join("  ");
  const room = width - 4 - (facts ? widthOf(facts) + 2 : 0);
  return {
    top: [name, marks.filter(Boolean).join(" ")],
    bottom: [facts, usageLabel(state.engine, task, room)],
  };
}

function TaskList({ rect }: { rect: Rect }): ReactNode {
  const cockpit = useCockpit();
  const body = inside(rect);

  function captions({ state }: Snapshot): Captions {
    const { above, below } = listPage(state, body.width, body.height);
    const [first = "", second = ""] = listCounts(state);
    return {
      top: [styled("Tasks", "bold") + (above > 0 ? dim(` ↑ ${above}`) : ""), second && first],
      bottom: [below > 0 ? dim(`↓ ${below}`) : "", second || first],
    };
  }

  const rows = ({ state }: Snapshot): string[] =>
    listPage(state, body.width, body.height).rows.map(({ text }) => text);

  function click({ y }: Point): void {
    const task = listPage(cockpit.store.getState(), body.width, body.height).rows[y]?.task;
    if (task) clickTask(cockpit, task.id);
  }

  return (
    <>
      <Frame rect={rect} captions={captions} />
      <Painted rect={{ ...body, width: body.width + 1 }} rows={rows} />
      <MouseArea rect={body} click={click} wheel={wheelList(cockpit)} />
    </>
  );
}

/** A click beside its tasks calls up the whole list. */
function TaskStrip({ rect }: { rect: Rect }): ReactNode {
  const cockpit = useCockpit();

  const rows = ({ state }: Snapshot): string[] => [
    listStrip(state, rect.width)
      .map(({ text }) => text)
      .join(""),
  ];

  function click({ x }: Point): void {
    let end = 0;
    const item = listStrip(cockpit.store.getState(), rect.width).find(
      ({ text }) => (end += widthOf(text)) > x,
    );
    if (item?.task) clickTask(cockpit, item.task.id);
    else toggleList(cockpit);
  }

  return (
    <>
      <Painted rect={rect} rows={rows} />
      <MouseArea rect={rect} click={click} wheel={wheelList(cockpit)} />
    </>
  );
}

function holeRows({ state }: Snapshot): string[] {
  const findsNothing = filterText(state) !== "" && filteredTasks(state).length === 0;
  return [dim(findsNothing ? "No task matches." : `${keyOf(state, "task.new")} starts a task here.`)];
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

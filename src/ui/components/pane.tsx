import type { ReactNode } from "react";
import { exposureOf } from "../../protocol/present/status.ts";
import { select, stepList, zoomOn } from "../actions/navigation.ts";
import { paneRows } from "../content/pane.ts";
import { figuresOf } from "../content/standing.ts";
import { inside, type Rect } from "../layout.ts";
import type { Cockpit, Moment, Subject } from "../store.ts";
import { safeLine, widthOf } from "../text/lines.ts";
import { styled } from "../text/style.ts";
import { useCockpit, useShape } from "./context.ts";
import { type Captions, Frame } from "./frame.tsx";
import { MouseZones, Painted } from "./painted.tsx";

export function Pane({ id, rect }: { id: string; rect: Rect }): ReactNode {
  const cockpit = useCockpit();
  const selected = useShape((state) => state.selected === id);
  const waiting = useShape(({ engine }) => engine.tasks[id]?.state === "waiting");
  const body = inside(rect);
  const about =
    <Result,>(show: (subject: Subject) => Result, otherwise: Result) =>
    (moment: Moment): Result => {
      const task = moment.state.engine.tasks[id];
      return task ? show({ ...moment, task }) : otherwise;
    };
  return (
    <>
      <Frame
        rect={rect}
        captions={about((subject) => taskCaptions(subject, rect.width), {})}
        colour={selected ? "cyan" : waiting ? "yellow" : undefined}
        focused={selected}
      />
      <Painted rect={body} rows={about((subject) => paneRows(subject, body), [])} />
      <MouseZones
        zones={() => [
          { rect, click: () => clickTask(cockpit, id), wheel: (rows) => stepList(cockpit, Math.sign(rows)) },
        ]}
      />
    </>
  );
}

/** One click selects a task, and the next zooms in. */
export function clickTask(cockpit: Cockpit, id: string): void {
  (cockpit.store.getState().selected === id ? zoomOn : select)(cockpit, id);
}

/** A task's name above; below, its figures and any lack of a sandbox. */
export function taskCaptions({ state, task }: Subject, width: number): Captions {
  const title = safeLine(task.title);
  const name =
    state.selected === task.id
      ? styled(`${task.alias} ${title}`, "bold")
      : `${styled(task.alias, "bold")} ${title}`;
  const lack = exposureOf(task);
  const warning = lack ? styled(lack, "red", "bold") : "";
  const room = width - 4 - (warning ? widthOf(warning) + 2 : 0);
  return { top: [name], bottom: [warning, figuresOf(state.engine, task, room)] };
}

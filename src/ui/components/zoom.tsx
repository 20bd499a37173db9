import type { ReactNode } from "react";
import { zoomOn } from "../actions/navigation.ts";
import { screenOf } from "../content/pane.ts";
import { type Rect, inside } from "../layout.ts";
import { selectedTask } from "../roster.ts";
import { sceneOf } from "../scene.ts";
import type { CockpitState, Moment, Subject } from "../store.ts";
import type { Zone } from "../terminal/canvas.ts";
import { lastRows, widthOf } from "../text/lines.ts";
import { dim, styled } from "../text/style.ts";
import { VIEWS } from "../views/all.ts";
import { useCockpit, useShape } from "./context.ts";
import { type Captions, Frame } from "./frame.tsx";
import { MouseZones, Painted } from "./painted.tsx";
import { taskCaptions } from "./pane.tsx";
import { SheetFrame } from "./sheet.tsx";

function subjectOf(moment: Moment): Subject | null {
  const task = selectedTask(moment.state);
  return task ? { ...moment, task } : null;
}

export function Zoom(): ReactNode {
  const [tabs, sheet, terminal] = useShape((state) => {
    const scene = sceneOf(state);
    return [scene?.tabs, scene?.sheet, scene?.sideTerminal];
  });
  if (!tabs || !sheet) return null;
  const captions = (moment: Moment): Captions => {
    const subject = subjectOf(moment);
    return subject ? taskCaptions(subject, sheet.width / 2) : {};
  };
  return (
    <>
      <Tabs rect={tabs} />
      <SheetFrame rect={sheet} captions={captions} />
      {terminal && <SideTerminal rect={terminal} />}
    </>
  );
}

/** The names of all views where they fit, and otherwise their numbers. */
function tabsOf({ zoom }: CockpitState, width: number): string[] {
  const tabs = (name: (name: string) => string, gap: string): string[] =>
    VIEWS.map((view, index) =>
      view === zoom?.view
        ? styled(` ${index + 1} ${view.name} `, "bold", "inverse")
        : `${gap}${styled(String(index + 1), "cyan")}${name(view.name)} `,
    );
  const forms = [tabs((name) => ` ${name}`, " "), tabs((name) => ` ${name}`, "")];
  return forms.find((form) => widthOf(form.join("")) <= width) ?? tabs(() => "", " ");
}

function Tabs({ rect }: { rect: Rect }): ReactNode {
  const cockpit = useCockpit();
  function zones({ state }: Moment): Zone[] {
    let x = rect.x;
    return tabsOf(state, rect.width).map((tab, index) => ({
      rect: { ...rect, x: (x += widthOf(tab)) - widthOf(tab), width: widthOf(tab) },
      click: () => zoomOn(cockpit, state.selected ?? "", VIEWS[index]),
    }));
  }
  return (
    <>
      <Painted rect={rect} rows={({ state }) => [tabsOf(state, rect.width).join("")]} />
      <MouseZones zones={zones} />
    </>
  );
}

function SideTerminal({ rect }: { rect: Rect }): ReactNode {
  const body = inside(rect);
  function rows(moment: Moment): string[] {
    const subject = subjectOf(moment);
    return lastRows((subject && screenOf(subject)) ?? [dim("The sandbox is not running.")], body.height);
  }
  return (
    <>
      <Frame rect={rect} captions={() => ({ top: ["Terminal"] })} />
      <Painted rect={body} rows={rows} />
    </>
  );
}

import type { ReactNode } from "react";
import { clickSheet, referenceHint } from "../actions/code-viewer.ts";
import { zoomOn } from "../actions/navigation.ts";
import { scrollRows } from "../actions/sheet.ts";
import { screenOf } from "../render/pane.ts";
import { activeSheet, sceneOf } from "../render/scene.ts";
import { keyOf } from "../state/keymap.ts";
import { selectedTask } from "../state/selection.ts";
import { blockAt, markedRange, rowsBetween, type Sheet, type Sidebar, viewport } from "../state/sheet.ts";
import {
  type CockpitState,
  type Snapshot,
  snapshotOf,
  type TaskSnapshot,
  type View,
} from "../state/store.ts";
import { inside, type Rect } from "../terminal/layout.ts";
import type { MouseZone, Patch } from "../terminal/screen.ts";
import { withMatches } from "../text/highlight.ts";
import { dim, lastRows, safeLine, styled, widthOf } from "../text/lines.ts";
import { taskCaptions } from "./overview.tsx";
import {
  captionPatches,
  type Captions,
  Drawing,
  Frame,
  type FrameProps,
  MouseArea,
  MouseZones,
  Painted,
  useCockpit,
  useSelector,
} from "./primitives.tsx";

// A zoomed task and the pager, which both show a sheet.

export function Zoom(): ReactNode {
  const [tabs, sidebar, sheet, terminal] = useSelector((state) => {
    const scene = sceneOf(state);
    return [scene?.tabs, scene?.sidebar, scene?.sheet, scene?.sideTerminal];
  });
  if (!tabs || !sheet) return null;
  const captions = (snapshot: Snapshot): Captions => {
    const taskSnapshot = selectedSnapshot(snapshot);
    if (!taskSnapshot) return {};
    const { top: [title] = [""], bottom } = taskCaptions(taskSnapshot, sheet.width / 2);
    const notice = snapshot.state.zoom?.view.notice?.(snapshot);
    return { top: [notice ? `${notice} ${title}` : title], bottom };
  };
  return (
    <>
      <Tabs rect={tabs} />
      {sidebar && <SidebarFrame rect={sidebar} />}
      <SheetFrame rect={sheet} captions={captions} />
      {terminal && <SideTerminal rect={terminal} />}
    </>
  );
}

export function Pager({ rect }: { rect: Rect }): ReactNode {
  const captions = ({ state }: Snapshot): Captions => ({
    top: [styled(safeLine(state.pager?.title ?? ""), "bold")],
  });
  return <SheetFrame rect={rect} captions={captions} />;
}

/** The active sheet, with its cursor in the margin, its position at the top right, and what Enter does at the bottom. */
function SheetFrame({ rect, captions }: Required<Pick<FrameProps, "rect" | "captions">>): ReactNode {
  const cockpit = useCockpit();
  const body = inside(rect);

  function draw(snapshot: Snapshot): Patch[] {
    const sheet = activeSheet(snapshot);
    if (!sheet) return [];
    const { top } = viewport(sheet);
    const { from, to } = markedRange(sheet);
    const { search } = sheet.viewState;
    const rows = rowsBetween(sheet.blocks, top, top + body.height);
    const { top: [title] = [""], bottom: [warning, figures] = [""] } = captions(snapshot);
    const foot = [warning, enterHint(sheet, snapshot), referenceHint(sheet, snapshot.state)]
      .filter(Boolean)
      .join("  ");
    return [
      { rect: body, rows: search ? rows.map((row) => withMatches(row, search.pattern)) : rows },
      {
        rect: { ...body, x: body.x - 1, width: 1 },
        rows: rows.map((_, row) => (top + row >= from && top + row <= to ? styled("▌", "cyan") : "")),
      },
      ...captionPatches(rect, { top: [title, positionLabel(sheet, snapshot)], bottom: [foot, figures] }),
    ];
  }

  return (
    <>
      <Frame rect={rect} colour="cyan" focused />
      <Drawing draw={draw} />
      <MouseArea
        rect={body}
        click={(at) => clickSheet(cockpit, at)}
        wheel={(by) => scrollRows(cockpit, by)}
      />
    </>
  );
}

/** Its rows start in the margin, where they draw their own cursor. */
function SidebarFrame({ rect }: { rect: Rect }): ReactNode {
  const cockpit = useCockpit();
  const body = { ...inside(rect), x: rect.x + 1, width: rect.width - 2 };
  const sidebarIn = (snapshot: Snapshot): Sidebar | undefined =>
    snapshot.state.zoom?.view.sidebar?.(snapshot, body.width, body.height);

  function draw(snapshot: Snapshot): Patch[] {
    const { title = "", foot = "", rows = [] } = sidebarIn(snapshot) ?? {};
    return [
      { rect: body, rows: rows.map(({ text }) => text) },
      ...captionPatches(rect, { top: [title], bottom: [foot] }),
    ];
  }

  return (
    <>
      <Frame rect={rect} />
      <Drawing draw={draw} />
      <MouseArea
        rect={body}
        click={({ y }) => sidebarIn(snapshotOf(cockpit))?.rows[y]?.action?.(cockpit)}
        wheel={(by) => sidebarIn(snapshotOf(cockpit))?.wheel(cockpit, by)}
      />
    </>
  );
}

function selectedSnapshot(snapshot: Snapshot): TaskSnapshot | null {
  const task = selectedTask(snapshot.state);
  return task ? { ...snapshot, task } : null;
}

/** The names of all views where they fit, and otherwise their numbers. */
function tabsOf(state: CockpitState, width: number): string[] {
  const { zoom, views } = state;
  const task = selectedTask(state);
  const nameOf = (view: View): string => (task && view.nameFor?.(task)) ?? view.name;
  const tabs = (name: (name: string) => string, gap: string): string[] =>
    views.map((view, index) =>
      view === zoom?.view
        ? styled(` ${index + 1} ${nameOf(view)} `, "bold", "inverse")
        : `${gap}${styled(String(index + 1), "cyan")}${name(nameOf(view))} `,
    );
  const forms = [tabs((name) => ` ${name}`, " "), tabs((name) => ` ${name}`, "")];
  return forms.find((form) => widthOf(form.join("")) <= width) ?? tabs(() => "", " ");
}

function Tabs({ rect }: { rect: Rect }): ReactNode {
  const cockpit = useCockpit();
  function zones({ state }: Snapshot): MouseZone[] {
    let x = rect.x;
    return tabsOf(state, rect.width).map((tab, index) => ({
      rect: { ...rect, x: (x += widthOf(tab)) - widthOf(tab), width: widthOf(tab) },
      click: () => zoomOn(cockpit, state.selected ?? "", state.views[index]),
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
  const { height } = inside(rect);
  function rows(snapshot: Snapshot): string[] {
    const taskSnapshot = selectedSnapshot(snapshot);
    return lastRows((taskSnapshot && screenOf(taskSnapshot)) ?? [dim("The sandbox is not running.")], height);
  }
  return <Frame rect={rect} captions={() => ({ top: ["Terminal"] })} rows={rows} />;
}

function positionLabel(sheet: Sheet, { state }: Snapshot): string {
  const { cursor, length } = viewport(sheet);
  const { search, cursor: moved } = sheet.viewState;
  const place = sheet.follows
    ? moved && styled(`↓ ${keyOf(state, "read.end")} follows`, "yellow")
    : length > sheet.height && dim(`${cursor + 1}/${length}`);
  return [search && `/${safeLine(search.text)}`, place].filter(Boolean).join("  ");
}

function enterHint(sheet: Sheet, { state }: Snapshot): string {
  const block = blockAt(sheet.blocks, viewport(sheet).cursor)?.block;
  const label = block?.folds ? "fold or unfold" : block?.action?.label;
  return label && !state.dialog ? `${styled(keyOf(state, "read.open"), "bold", "cyan")} ${label}` : "";
}

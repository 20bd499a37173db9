import { type Approval, isFinished, type Task } from "../../protocol/state.ts";
import { memoize } from "../state/memo.ts";
import { isAnswering } from "../state/seat.ts";
import { selectedTask, tasksInOrder } from "../state/selection.ts";
import { lineBlocks, type Sheet } from "../state/sheet.ts";
import type { CockpitState, Snapshot } from "../state/store.ts";
import {
  inside,
  listWidth,
  MIN_PANE,
  MIN_SCREEN,
  panesPerPage,
  type Rect,
  splitBottom,
  splitLeft,
  splitTop,
  splitZoom,
  tile,
} from "../terminal/layout.ts";
import { paragraph } from "../text/lines.ts";
import { approvalRows, escapeApproval } from "./approval.ts";
import { dialogRows } from "./dialog.ts";

const BORDERS = 2;

/** A box at the bottom of the screen. It may have more rows than fit in it. */
interface Dock {
  rect: Rect;
  rows: string[];
}

/** The layout of the screen, computed from the store. Drawing, scrolling and the choice of panes to watch all use it. */
interface Scene {
  status: Rect;
  banner: Dock;
  footer: Rect;
  /** The area above the docks, and what it shows. */
  stage: Rect;
  shows: "nothing" | "welcome" | "overview" | "inbox" | "zoom" | "pager";
  list: Rect;
  panes: { task: Task; rect: Rect }[];
  /** The tasks that have a pane, on this page or another. */
  tiled: Task[];
  page: { number: number; count: number; size: number };
  /** For a zoomed task, the row of its views and the terminal beside the view. */
  tabs: Rect;
  sideTerminal: Rect | null;
  sidebar: Rect | null;
  /** The frame of the zoomed view or the pager. */
  sheet: Rect | null;
  toast: Dock | null;
  dialog: Dock | null;
  approval: (Dock & { request: Approval }) | null;
}

/** Null when nothing can be shown: the terminal is released, or too small. */
export const sceneOf = memoize((state: CockpitState): Scene | null => {
  const { cols, rows } = state.size;
  return state.terminalReleased || cols < MIN_SCREEN.cols || rows < MIN_SCREEN.rows ? null : arrange(state);
});

/** The most rows that a toast may take. */
export function maxToastRows({ size }: CockpitState): number {
  return Math.max(1, Math.floor(size.rows / 3) - 1);
}

/** The sheet that keys scroll: the pager's, or else the zoomed view's. */
export function activeSheet(snapshot: Snapshot): (Sheet & { rect: Rect }) | null {
  const { state, live } = snapshot;
  const scene = sceneOf(state);
  const { pager, zoom } = state;
  if (!scene?.sheet) return null;
  const rect = inside(scene.sheet);
  const { width, height } = rect;
  if (pager) {
    const { content, viewState } = pager;
    return { rect, height, viewState, follows: false, blocks: content(width, snapshot, viewState) };
  }
  if (!zoom) return null;
  const { view, viewState } = zoom;
  const loaded =
    live.content?.view === view && live.content.task === selectedTask(state)?.id ? live.content : null;
  const blocks =
    loaded?.blocks(width, snapshot, viewState) ?? lineBlocks("loading", ["Loading…"], width, "dim");
  return { rect, height, viewState, follows: view.follows ?? false, blocks };
}

function arrange(state: CockpitState): Scene {
  const screen = { x: 0, y: 0, width: state.size.cols, height: state.size.rows };
  const bannerRows = state.banner === null ? [] : paragraph(state.banner, screen.width - 2);
  const [status, belowStatus] = splitTop(screen, 1);
  const [banner, belowBanner] = splitTop(belowStatus, bannerRows.length);
  const [body, footer] = splitBottom(belowBanner, 1);
  const docks = arrangeDocks(state, body);
  const [list, grid] = splitLeft(docks.stage, listWidth(screen.width));
  const panes = pageOfPanes(state, grid);
  const shows = docks.stage.height < 3 ? "nothing" : whatShows(state, panes.tiled);

  const [tabs, belowTabs] = splitTop(docks.stage, docks.stage.height > 3 ? 1 : 0);
  const hasTerminal = state.zoom?.view.besideTerminal && !isFinished(selectedTask(state)?.state ?? "done");
  const [sidebar, besideSidebar] = splitSidebar(state, belowTabs);
  const [view, sideTerminal] = hasTerminal ? splitZoom(besideSidebar) : [besideSidebar, null];
  return {
    ...{ status, footer, list, shows, tabs, sidebar, sideTerminal, ...docks, ...panes },
    banner: { rect: banner, rows: bannerRows },
    sheet: shows === "pager" ? docks.stage : shows === "zoom" ? view : null,
  };
}

function splitSidebar(
  { zoom, displayOptions }: CockpitState,
  area: Rect,
): [sidebar: Rect | null, rest: Rect] {
  const isWanted = zoom?.view.sidebar && !zoom.viewState.sidebarHidden && !displayOptions.plain;
  return isWanted && area.width >= 72
    ? splitLeft(area, Math.min(48, Math.round(area.width * 0.28)))
    : [null, area];
}

function whatShows(state: CockpitState, tiled: Task[]): Scene["shows"] {
  if (state.pager) return "pager";
  if (state.inbox) return "inbox";
  if (state.zoom && selectedTask(state)) return "zoom";
  return tiled.length > 0 ? "overview" : "welcome";
}

function arrangeDocks(
  state: CockpitState,
  body: Rect,
): Pick<Scene, "stage" | "toast" | "dialog" | "approval"> {
  const { width } = inside(body);
  let stage = body;
  function dock(rows: string[], room: number): Dock {
    const [rest, rect] = splitBottom(stage, Math.min(rows.length, Math.max(1, room)) + BORDERS);
    stage = rest;
    return { rect, rows };
  }

  const toastRows = state.toast ? paragraph(state.toast.text, width).slice(0, maxToastRows(state)) : [];
  const spare = body.height - BORDERS - (state.toast ? toastRows.length + BORDERS : 0);
  // One row of panes stays visible, unless the screen is very short.
  const room = spare >= 2 * MIN_PANE.height ? spare - MIN_PANE.height : spare;

  // During a search, n means "next match", so no approval may be on screen for it to deny.
  const covered =
    (isAnswering(state) ? null : state.dialog) ??
    state.pager ??
    (state.inbox ? null : state.zoom?.viewState.search);
  const request = covered ? undefined : state.engine.approvals[state.approvalFocus?.approval ?? ""];
  const shown = request && state.displayOptions.ascii ? escapeApproval(request) : request;
  // The seat shares the room with its question.
  const dialogRoom = request ? Math.ceil(room / 3) : room;
  const dialog = state.dialog && dock(dialogRows(state, state.dialog, width, dialogRoom), dialogRoom);
  const left = room - (dialog?.rect.height ?? 0);
  const approval = request && shown ? { ...dock(approvalRows(shown, width), left), request } : null;
  const toast = state.toast && dock(toastRows, toastRows.length);
  return { stage, toast, dialog, approval };
}

/** Unfinished tasks and the selected one have a pane. One that ended since the last visit has one while there is room. */
function pageOfPanes(state: CockpitState, grid: Rect): Pick<Scene, "panes" | "tiled" | "page"> {
  const size = panesPerPage(grid);
  const all = tasksInOrder(state);
  const required = new Set(all.filter((task) => !isFinished(task.state) || task.id === state.selected));
  const recent = all
    .filter((task) => !required.has(task) && task.updatedAt >= state.lastVisit)
    .sort((a, b) => b.updatedAt - a.updatedAt)
    .slice(0, Math.max(0, size - required.size));
  const tiled = all.filter((task) => required.has(task) || recent.includes(task));

  const at = tiled.findIndex(({ id }) => id === state.selected);
  const page = Math.floor(Math.max(0, at) / size);
  const shown = tiled.slice(page * size, (page + 1) * size);
  return {
    panes: tile(grid, shown.length).flatMap((rect, index) =>
      shown[index] ? { task: shown[index], rect } : [],
    ),
    tiled,
    page: { number: page + 1, count: Math.ceil(tiled.length / size), size },
  };
}

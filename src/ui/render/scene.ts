import { type Approval, isFinished } from "../../protocol/state.ts";
import { memoize } from "../state/memo.ts";
import { isAnswering } from "../state/seat.ts";
import { selectedTask, tasksInOrder } from "../state/selection.ts";
import { lineBlocks, type Sheet } from "../state/sheet.ts";
import type { CockpitState, Snapshot } from "../state/store.ts";
import {
  inside,
  MIN_PANE,
  MIN_SCREEN,
  type Rect,
  splitBottom,
  splitLeft,
  splitTop,
  splitZoom,
} from "../terminal/layout.ts";
import { paragraph } from "../text/lines.ts";
import { approvalRows, escapeApproval } from "./approval.ts";
import { dialogRows } from "./dialog.ts";
import { arrangeGrid, type Grid } from "./grid.ts";

const BORDERS = 2;

/** A box at the bottom of the screen. It may have more rows than fit in it. */
interface Dock {
  rect: Rect;
  rows: string[];
}

/** The layout of the screen, computed from the store. Drawing, scrolling and the choice of panes to watch all use it. */
interface Scene extends Grid {
  status: Rect;
  banner: Dock;
  footer: Rect;
  /** The area above the docks, and what it shows. */
  stage: Rect;
  shows: "nothing" | "welcome" | "overview" | "inbox" | "zoom" | "pager";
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
  const grid = arrangeGrid(state, docks.stage);
  const shows = docks.stage.height < 3 ? "nothing" : whatShows(state);

  const [tabs, belowTabs] = splitTop(docks.stage, docks.stage.height > 3 ? 1 : 0);
  const hasTerminal = state.zoom?.view.besideTerminal && !isFinished(selectedTask(state)?.state ?? "done");
  const [sidebar, besideSidebar] = splitSidebar(state, belowTabs);
  const [view, sideTerminal] = hasTerminal ? splitZoom(besideSidebar) : [besideSidebar, null];
  return {
    ...{ status, footer, shows, tabs, sidebar, sideTerminal, ...docks, ...grid },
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

function whatShows(state: CockpitState): Scene["shows"] {
  if (state.pager) return "pager";
  if (state.inbox) return "inbox";
  if (state.zoom && selectedTask(state)) return "zoom";
  return tasksInOrder(state).length > 0 ? "overview" : "welcome";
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

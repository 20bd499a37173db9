import type { Approval, Task } from "../protocol/state.ts";
import { isFinished } from "../protocol/task-states.ts";
import { approvalRows, inAsciiExactly } from "./content/approval.ts";
import { dialogRows } from "./content/dialog.ts";
import { perObject } from "./content/memo.ts";
import {
  type Rect,
  SMALLEST_PANE,
  SMALLEST_SCREEN,
  inside,
  listWidth,
  panesPerPage,
  splitBottom,
  splitLeft,
  splitTop,
  splitZoom,
  tile,
} from "./layout.ts";
import { selectedTask, tasksInOrder } from "./roster.ts";
import type { CockpitState } from "./store.ts";
import { paragraph } from "./text/lines.ts";

/** A box at the foot of the screen. It may have more rows than fit in it. */
interface Dock {
  rect: Rect;
  rows: string[];
}

/** Where everything is, for drawing, for scrolling and for knowing which tasks to watch. */
export interface Scene {
  status: Rect;
  banner: Dock;
  footer: Rect;
  /** What the docks leave, and what is shown there. */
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
  /** The frame of the zoomed view or the pager. */
  sheet: Rect | null;
  message: Dock | null;
  dialog: Dock | null;
  approval: (Dock & { request: Approval }) | null;
}

const BORDERS = 2;

/** Null when nothing can be shown: the terminal is lent out, or too small. */
export const sceneOf = perObject((state: CockpitState): Scene | null => {
  const { cols, rows } = state.size;
  return state.away || cols < SMALLEST_SCREEN.cols || rows < SMALLEST_SCREEN.rows ? null : arrange(state);
});

/** The most rows that a message shows in its dock. */
export function messageRoom({ size }: CockpitState): number {
  return Math.max(1, Math.floor(size.rows / 3) - 1);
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
  const [view, sideTerminal] = hasTerminal ? splitZoom(belowTabs) : [belowTabs, null];
  return {
    ...{ status, footer, list, shows, tabs, sideTerminal, ...docks, ...panes },
    banner: { rect: banner, rows: bannerRows },
    sheet: shows === "pager" ? docks.stage : shows === "zoom" ? view : null,
  };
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
): Pick<Scene, "stage" | "message" | "dialog" | "approval"> {
  const { width } = inside(body);
  let stage = body;
  function dock(rows: string[], room: number): Dock {
    const [rest, rect] = splitBottom(stage, Math.min(rows.length, Math.max(1, room)) + BORDERS);
    stage = rest;
    return { rect, rows };
  }

  const messageRows = state.message ? paragraph(state.message.text, width).slice(0, messageRoom(state)) : [];
  const spare = body.height - BORDERS - (state.message ? messageRows.length + BORDERS : 0);
  // A row of panes stays in sight, unless the screen is very short.
  const room = spare >= 2 * SMALLEST_PANE.height ? spare - SMALLEST_PANE.height : spare;

  // During a search, n means the next match, so there must be no request for it to deny.
  const covered = state.dialog ?? state.pager ?? (state.inbox ? null : state.zoom?.reader.search);
  const asked = covered ? undefined : state.engine.approvals[state.reading?.approval ?? ""];
  const shown = asked && state.limits.ascii ? inAsciiExactly(asked) : asked;
  const approval = asked && shown ? { ...dock(approvalRows(shown, width), room), request: asked } : null;
  const dialog = state.dialog && dock(dialogRows(state, state.dialog, width, room), room);
  const message = state.message && dock(messageRows, messageRows.length);
  return { stage, message, dialog, approval };
}

/** Unfinished tasks and the selected one have a pane. One that ended since the last visit has one while there is room. */
function pageOfPanes(state: CockpitState, grid: Rect): Pick<Scene, "panes" | "tiled" | "page"> {
  const size = panesPerPage(grid);
  const all = tasksInOrder(state);
  const due = new Set(all.filter((task) => !isFinished(task.state) || task.id === state.selected));
  const lingering = all
    .filter((task) => !due.has(task) && task.updatedAt >= state.lastVisit)
    .sort((a, b) => b.updatedAt - a.updatedAt)
    .slice(0, Math.max(0, size - due.size));
  const tiled = all.filter((task) => due.has(task) || lingering.includes(task));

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

import { isDeepStrictEqual } from "node:util";
import type { StoreApi } from "zustand/vanilla";
import { isFinished, type Task } from "../../protocol/state.ts";
import { panesPerPage, type Rect, splitOverview, tile } from "../terminal/layout.ts";
import { paragraph } from "../text/lines.ts";
import { awaitsLanding, filterText } from "./filter.ts";
import { filteredTasks, tasksInOrder } from "./selection.ts";
import type { CockpitState } from "./store.ts";

// Which task's pane has which place. A pane on screen keeps it, unless half the page has emptied. Tasks are named by global id.

/** The task in each of a page's places, which `tile` lays out. */
type Page = (string | null)[];

interface Places {
  /** A pinned task has the same place on every page. */
  pages: Page[];
  /** The index of the page on screen. */
  page: number;
}

export interface OverviewState {
  places: Places;
  /** The places while a filter is on, so that clearing it puts every pane back. */
  filtered: Places;
  filter: string;
  pinned: string[];
  /** The list has the whole screen. */
  showsList: boolean;
}

/** A little under a half, since the grid may have an odd number of rows. */
const MAX_UNUSED = 0.44;

const NO_PLACES: Places = { pages: [], page: 0 };

export const NO_OVERVIEW: OverviewState = {
  places: NO_PLACES,
  filtered: NO_PLACES,
  filter: "",
  pinned: [],
  showsList: false,
};

/** Call before anything else subscribes to the store, so that no other listener sees a task without its place. */
export function keepPlaces(store: StoreApi<CockpitState>): void {
  const inputsOf = (state: CockpitState): unknown[] => {
    const { engine, project, selected, showsArchived, size, overview } = state;
    return [
      engine.tasks,
      engine.approvals,
      project,
      selected,
      showsArchived,
      size,
      overview.pinned,
      overview.filter,
    ];
  };
  store.subscribe((state, before) => {
    const filter = filterText(state);
    const isSameFilter = filter === filterText(before);
    const inputs = inputsOf(before);
    if (isSameFilter && inputsOf(state).every((input, index) => input === inputs[index])) return;
    const { overview } = state;
    const all = tasksInOrder(state);
    const pinned = overview.pinned.filter((id) => all.some((task) => task.id === id));
    // Whatever a filter finds gets a pane, also a task that ended long ago.
    const places =
      filter === ""
        ? { places: assign(state, overview.places, all, state.lastVisit), filtered: NO_PLACES }
        : { filtered: assign(state, isSameFilter ? overview.filtered : NO_PLACES, filteredTasks(state), 0) };
    const next = { ...overview, ...places, ...(pinned.length < overview.pinned.length && { pinned }) };
    if (!isDeepStrictEqual(next, overview)) store.setState({ overview: next });
  });
}

export function shownPlaces(state: CockpitState): Places {
  return filterText(state) === "" ? state.overview.places : state.overview.filtered;
}

/** The tasks of each page, in reading order. */
export function pagesOf(state: CockpitState): string[][] {
  const [, grid] = overviewAreas(state);
  return shownPlaces(state).pages.map((page) =>
    tile(grid, takenPlaces(page)).flatMap(({ place }) => page[place] ?? []),
  );
}

export function takenPlaces(page: Page): number[] {
  return page.flatMap((id, place) => (id === null ? [] : place));
}

/** All between the banner and the footer. A dock covers the panes, and does not push them aside. */
export function overviewAreas({ size: { cols, rows }, banner }: CockpitState): [list: Rect, grid: Rect] {
  const y = 1 + (banner === null ? 0 : paragraph(banner, cols - 2).length);
  return splitOverview({ x: 0, y, width: cols, height: rows - y - 1 });
}

/** The list is one row, without groups. */
export function isListFolded(state: CockpitState): boolean {
  return !state.overview.showsList && !state.displayOptions.plain && overviewAreas(state)[0].height === 1;
}

/** Whether selecting a new task would turn the page. The cockpit may not have heard of the task yet. */
export function isOffPage(state: CockpitState, task: string): boolean {
  const { engine, zoom, overview, displayOptions } = state;
  if (zoom || overview.showsList || displayOptions.plain) return false;
  const { pages, page } = shownPlaces(state);
  const shown = pages[page] ?? [null];
  if (pages.some((each) => each.includes(task))) return !shown.includes(task);
  return shown.every((id) => {
    const holder = engine.tasks[id ?? ""];
    return holder && (!isFinished(holder.state) || overview.pinned.includes(holder.id));
  });
}

/** One place stays for the tasks that are not pinned. */
export function maxPins(state: CockpitState): number {
  return panesPerPage(overviewAreas(state)[1]) - 1;
}

/**
 * Unfinished, pinned and selected tasks have a place. One that has ended `since` keeps its own until another needs it,
 * and gets one that is free on the first page.
 */
function assign(state: CockpitState, before: Places, tasks: Task[], since: number): Places {
  const { selected, overview } = state;
  const [, grid] = overviewAreas(state);
  const size = panesPerPage(grid);
  const pins = overview.pinned.filter((id) => tasks.some((task) => task.id === id)).slice(0, size - 1);
  const isNeeded = ({ id, state: name }: Task): boolean =>
    !isFinished(name) || id === selected || pins.includes(id);
  const needed = tasks.filter(isNeeded).map(({ id }) => id);
  // The first to make room come first: what has nothing to land, and what ended earliest.
  const spare = tasks
    .filter((task) => !isNeeded(task) && task.updatedAt >= since)
    .sort((a, b) => Number(awaitsLanding(a)) - Number(awaitsLanding(b)) || a.updatedAt - b.updatedAt)
    .map(({ id }) => id);

  // After a resize to another number of places, all start anew.
  const kept = before.pages[0]?.length === size ? before : NO_PLACES;
  const pages = withoutStrays(kept, new Set([...needed, ...spare]), pins, size);
  const shown = pages[kept.page] ?? [];
  const placed = new Set(pages.flat().filter(Boolean));

  function seat(id: string, page: Page): boolean {
    const place = page.includes(null)
      ? page.indexOf(null)
      : page.indexOf(spare.find((other) => page.includes(other)) ?? "");
    if (place >= 0) page[place] = id;
    return place >= 0;
  }

  // What works out of sight on a later page comes forward when there is room.
  for (const page of pages.slice(kept.page + 1))
    for (const [place, id] of page.entries())
      if (id && id !== selected && needed.includes(id) && !pins.includes(id) && seat(id, shown))
        page[place] = null;

  for (const id of needed) {
    if (placed.has(id) || pages.some((page) => seat(id, page))) continue;
    const page = (pages[0] ?? []).map((other) => (other && pins.includes(other) ? other : null));
    pages.push(page);
    seat(id, page);
  }
  const [first = []] = pages;
  for (const id of spare.toReversed()) if (!placed.has(id) && first.includes(null)) seat(id, first);
  for (const page of pages) {
    if (placed.size === 0)
      putInReadingOrder(
        page,
        tasks.map(({ id }) => id).filter((id) => page.includes(id)),
        grid,
      );
    if (pins.length === 0) closeUp(page, grid);
  }

  const used = pages.filter((page) => page.some((id) => id !== null && !pins.includes(id)));
  const left = used.length > 0 ? used : [first];
  const current =
    [shown, ...left].find((page) => left.includes(page) && page.includes(selected ?? "")) ?? shown;
  return { pages: left, page: Math.max(0, left.indexOf(current)) };
}

/** A copy with only `wanted` tasks, each once, and with the pins of the page on screen on every page. */
function withoutStrays({ pages, page }: Places, wanted: Set<string>, pins: string[], size: number): Page[] {
  const shown = pages[page] ?? Array<null>(size).fill(null);
  const own = shown.map((id) => (id !== null && wanted.has(id) ? id : null));
  const isPin = (id: string | null = null): boolean => id !== null && pins.includes(id);
  // After a resize or a filter, a pin may have no place on this page.
  for (const id of pins.filter((pin) => !own.includes(pin)))
    own[own.includes(null) ? own.indexOf(null) : own.findLastIndex((other) => !isPin(other))] = id;
  const copy = (other: Page): Page =>
    other.map((id, place) => {
      if (isPin(own[place])) return own[place] ?? null;
      return id !== null && wanted.has(id) && !isPin(id) && !own.includes(id) ? id : null;
    });
  return pages.length === 0 ? [own] : pages.map((other) => (other === shown ? own : copy(other)));
}

function putInReadingOrder(page: Page, ids: string[], grid: Rect): void {
  for (const [index, { place }] of tile(grid, takenPlaces(page)).entries()) page[place] = ids[index] ?? null;
}

/** Once holes take about half of the grid, the panes that are left share it anew, in the same order. */
function closeUp(page: Page, grid: Rect): void {
  const area = ({ width, height }: Rect): number => width * height;
  const tiles = tile(grid, takenPlaces(page));
  const unused = tiles.reduce((sum, { place, rect }) => sum + (page[place] ? 0 : area(rect)), 0);
  if (unused < MAX_UNUSED * area(grid)) return;
  const ids = tiles.flatMap(({ place }) => page[place] ?? []);
  page.fill(null).splice(0, ids.length, ...ids);
  putInReadingOrder(page, ids, grid);
}

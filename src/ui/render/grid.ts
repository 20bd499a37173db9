import type { Task } from "../../protocol/state.ts";
import { overviewAreas, shownPlaces, takenPlaces } from "../state/places.ts";
import type { CockpitState } from "../state/store.ts";
import { type Rect, tile } from "../terminal/layout.ts";

/** The two borders, which still name the task and give its diffstat. */
const MIN_VISIBLE_ROWS = 2;

/** The layout of the overview. */
export interface Grid {
  /** One row high, when the list has given way to the panes. */
  list: Rect;
  panes: { task: Task; rect: Rect }[];
  /** The places that a pane has left, and that no neighbour can fill without moving. */
  holes: Rect[];
}

/** The page on screen, cut off where the docks begin: at the bottom of `stage`. */
export function arrangeGrid(state: CockpitState, stage: Rect): Grid {
  if (state.overview.showsList) return { list: stage, panes: [], holes: [] };
  const [list, grid] = overviewAreas(state);
  const { pages, page } = shownPlaces(state);
  const shown = pages[page] ?? [];
  const cutOff = (rect: Rect): Rect => ({
    ...rect,
    height: Math.min(rect.height, stage.y + stage.height - rect.y),
  });
  const tiles = tile(grid, takenPlaces(shown))
    .map(({ place, rect }) => ({ task: state.engine.tasks[shown[place] ?? ""], rect: cutOff(rect) }))
    .filter(({ rect }) => rect.height >= MIN_VISIBLE_ROWS);
  return {
    list: cutOff(list),
    panes: tiles.flatMap(({ task, rect }) => (task ? { task, rect } : [])),
    holes: tiles.flatMap(({ task, rect }) => (task ? [] : rect)),
  };
}

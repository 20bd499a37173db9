export const MIN_SCREEN: Size = { cols: 40, rows: 12 };
export const MIN_PANE = { width: 28, height: 5 };
/** A page holds as many panes as fit at this size, but at least four if they fit at the minimum size. */
const PREFERRED_PANE = { width: 40, height: 8 };
const MAX_PANES = 12;
const MAX_LIST_WIDTH = 40;
/** From this many columns per row on, an area is halved side by side. A cell is about twice as tall as it is wide. */
const WIDE_ASPECT = 2.3;

export interface Size {
  cols: number;
  rows: number;
}

export interface Point {
  x: number;
  y: number;
}

export interface Rect extends Point {
  width: number;
  height: number;
}

export interface Tile {
  place: number;
  rect: Rect;
}

type Halving = (rect: Rect) => [first: Rect, second: Rect];

/** The area inside a border and one column of padding. */
export function inside({ x, y, width, height }: Rect): Rect {
  return { x: x + 2, y: y + 1, width: Math.max(0, width - 4), height: Math.max(0, height - 2) };
}

export function contains({ x, y, width, height }: Rect, point: Point): boolean {
  return point.x >= x && point.x < x + width && point.y >= y && point.y < y + height;
}

export function splitTop(rect: Rect, height: number): [top: Rect, rest: Rect] {
  return [
    { ...rect, height },
    { ...rect, y: rect.y + height, height: rect.height - height },
  ];
}

export function splitBottom(rect: Rect, height: number): [rest: Rect, bottom: Rect] {
  return splitTop(rect, rect.height - height);
}

export function splitLeft(rect: Rect, width: number): [left: Rect, rest: Rect] {
  return [
    { ...rect, width },
    { ...rect, x: rect.x + width, width: rect.width - width },
  ];
}

/** Beside the panes where they keep 80 columns, and otherwise folded into one row above them. */
export function splitOverview(area: Rect): [list: Rect, grid: Rect] {
  const width = Math.min(MAX_LIST_WIDTH, Math.round(area.width * 0.24));
  return area.width - width >= 2 * PREFERRED_PANE.width ? splitLeft(area, width) : splitTop(area, 1);
}

export function panesPerPage(grid: Rect): number {
  return Math.min(MAX_PANES, 2 ** halvings(grid).length);
}

/**
 * Fills the grid with the places that are taken. Place 0 is all of it, place 1 takes the second half of that, 2 and 3
 * the second halves of those, and so on. So a place's top left corner does not depend on which others are taken.
 * A free place is in the result only where it leaves a hole.
 */
export function tile(grid: Rect, taken: number[]): Tile[] {
  const cuts = halvings(grid);
  function fill(rect: Rect, place: number, depth: number): Tile[] {
    const cut = cuts[depth];
    const step = 2 ** depth;
    if (!cut || !taken.some((other) => other % step === place && other !== place)) return [{ place, rect }];
    const [first, second] = cut(rect);
    if (taken.some((other) => other % (2 * step) === place + step))
      return [...fill(first, place, depth + 1), ...fill(second, place + step, depth + 1)];
    // Nothing is in the second half, so the panes at the edge of the first reach into it.
    return fill(first, place, depth + 1).map((one) => ({ ...one, rect: stretched(one.rect, first, rect) }));
  }
  return fill(grid, 0, 0).sort((a, b) => a.rect.y - b.rect.y || a.rect.x - b.rect.x);
}

/** A wide screen has room for a zoomed task's terminal beside the view. */
export function splitZoom(area: Rect): [view: Rect, terminal: Rect | null] {
  return area.width >= 160 ? splitLeft(area, Math.floor(area.width * 0.58)) : [area, null];
}

/** Limits a scroll position to the content. */
export function scrollTop(wanted: number, rows: number, height: number): number {
  return clamp(wanted, 0, Math.max(0, rows - height));
}

export function clamp(value: number, min: number, max: number): number {
  return Math.max(min, Math.min(max, value));
}

/** How the grid is halved for two panes, for four, and so on. */
function halvings(grid: Rect): Halving[] {
  const cuts: Halving[] = [];
  const isTight = grid.width < 2 * PREFERRED_PANE.width || grid.height < 2 * PREFERRED_PANE.height;
  for (let { width, height } = grid; 2 ** cuts.length < MAX_PANES;) {
    const pane = cuts.length < 2 && isTight ? MIN_PANE : PREFERRED_PANE;
    const [beside, below] = [width >= 2 * pane.width, height >= 2 * pane.height];
    if (!beside && !below) break;
    if (beside && (!below || width >= WIDE_ASPECT * height)) {
      cuts.push((rect) => splitLeft(rect, Math.ceil(rect.width / 2)));
      width = Math.floor(width / 2);
    } else {
      cuts.push((rect) => splitTop(rect, Math.floor(rect.height / 2)));
      height = Math.floor(height / 2);
    }
  }
  return cuts;
}

/** Where `rect` ends at the right or bottom edge of `from`, it ends at that of `to`. */
function stretched(rect: Rect, from: Rect, to: Rect): Rect {
  const grow = (start: "x" | "y", size: "width" | "height"): number =>
    rect[size] + (rect[start] + rect[size] === from[start] + from[size] ? to[size] - from[size] : 0);
  return { ...rect, width: grow("x", "width"), height: grow("y", "height") };
}

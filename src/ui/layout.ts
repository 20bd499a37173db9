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

export const SMALLEST_SCREEN: Size = { cols: 40, rows: 12 };

/** A pane below this size says nothing. */
export const SMALLEST_PANE = { width: 28, height: 5 };
/** More panes than fit at this size go on another page, but four always share one if they can. */
const ROOMY_PANE = { width: 40, height: 10 };
const MOST_PANES = 12;
/** A cell is about twice as tall as it is wide, and terminal output wants width. */
const BEST_ASPECT = 4;

/** What is left inside a border and a column of padding. */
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

/** A screen too narrow for the list beside a pane goes without the list. */
export function listWidth(cols: number): number {
  return cols < 60 ? 0 : clamp(Math.round(cols * 0.24), 22, 40);
}

export function panesPerPage(area: Rect): number {
  const fitting = ({ width, height }: typeof SMALLEST_PANE): number =>
    Math.floor(area.width / width) * Math.floor(area.height / height);
  return clamp(Math.max(fitting(ROOMY_PANE), Math.min(4, fitting(SMALLEST_PANE))), 1, MOST_PANES);
}

/** Fills the area with `count` panes, in reading order. Those of a short last row are wider. */
export function tile(area: Rect, count: number): Rect[] {
  if (count === 0) return [];
  const columns = bestColumns(area, count);
  return shares(area.y, area.height, Math.ceil(count / columns)).flatMap(([y, height], row) =>
    shares(area.x, area.width, Math.min(columns, count - row * columns)).map(([x, width]) => ({
      x,
      y,
      width,
      height,
    })),
  );
}

function bestColumns(area: Rect, count: number): number {
  const misfit = (columns: number): number => {
    const width = Math.floor(area.width / columns);
    const height = Math.floor(area.height / Math.ceil(count / columns));
    const tooSmall = width < SMALLEST_PANE.width || height < SMALLEST_PANE.height;
    const gaps = (columns - (count % columns)) % columns;
    return Math.abs(Math.log(width / Math.max(1, height) / BEST_ASPECT)) + gaps / 4 + (tooSmall ? 100 : 0);
  };
  const choices = Array.from({ length: count }, (_, index) => index + 1);
  return choices.reduce((best, columns) => (misfit(columns) < misfit(best) ? columns : best));
}

function shares(start: number, length: number, count: number): [start: number, length: number][] {
  const edge = (index: number): number => start + Math.round((length * index) / count);
  return Array.from({ length: count }, (_, index) => [edge(index), edge(index + 1) - edge(index)]);
}

/** A wide screen has room for a zoomed task's terminal beside the view. */
export function splitZoom(area: Rect): [view: Rect, terminal: Rect | null] {
  return area.width >= 160 ? splitLeft(area, Math.floor(area.width * 0.58)) : [area, null];
}

/** The first row on show, for a wish that may lie beyond either end. */
export function scrollTop(wish: number, rows: number, height: number): number {
  return clamp(wish, 0, Math.max(0, rows - height));
}

export function clamp(value: number, least: number, most: number): number {
  return Math.max(least, Math.min(most, value));
}

export const MIN_SCREEN: Size = { cols: 40, rows: 12 };
export const MIN_PANE = { width: 28, height: 5 };
/** A page holds as many panes as fit at this size, but at least four if they fit at the minimum size. */
const PREFERRED_PANE = { width: 40, height: 10 };
const MAX_PANES = 12;
/** Columns per row. A cell is about twice as tall as it is wide, and terminal output needs width. */
const BEST_ASPECT = 4;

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

/** The width of the task list, which a narrow screen leaves out. */
export function listWidth(cols: number): number {
  return cols < 60 ? 0 : clamp(Math.round(cols * 0.24), 22, 40);
}

export function panesPerPage(area: Rect): number {
  const fitting = ({ width, height }: typeof MIN_PANE): number =>
    Math.floor(area.width / width) * Math.floor(area.height / height);
  return clamp(Math.max(fitting(PREFERRED_PANE), Math.min(4, fitting(MIN_PANE))), 1, MAX_PANES);
}

/** Fills the area with `count` panes, in reading order. The panes of an incomplete last row are wider. */
export function tile(area: Rect, count: number): Rect[] {
  if (count === 0) return [];
  const columns = bestColumns(area, count);
  return divide(area.y, area.height, Math.ceil(count / columns)).flatMap(([y, height], row) => {
    const inRow = Math.min(columns, count - row * columns);
    return divide(area.x, area.width, inRow).map(([x, width]) => ({ x, y, width, height }));
  });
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

function bestColumns(area: Rect, count: number): number {
  const penalty = (columns: number): number => {
    const width = Math.floor(area.width / columns);
    const height = Math.floor(area.height / Math.ceil(count / columns));
    const tooSmall = width < MIN_PANE.width || height < MIN_PANE.height;
    const gaps = (columns - (count % columns)) % columns;
    return Math.abs(Math.log(width / Math.max(1, height) / BEST_ASPECT)) + gaps / 4 + (tooSmall ? 100 : 0);
  };
  const choices = Array.from({ length: count }, (_, index) => index + 1);
  return choices.reduce((best, columns) => (penalty(columns) < penalty(best) ? columns : best));
}

function divide(start: number, length: number, count: number): [start: number, length: number][] {
  const edge = (index: number): number => start + Math.round((length * index) / count);
  return Array.from({ length: count }, (_, index) => [edge(index), edge(index + 1) - edge(index)]);
}

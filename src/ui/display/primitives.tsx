import { isDeepStrictEqual } from "node:util";
import { Box } from "ink";
import { createContext, type ReactNode, use, useLayoutEffect, useRef } from "react";
import { useStore } from "zustand";
import type { Cockpit, CockpitState, Snapshot } from "../state/store.ts";
import { inside, type Rect } from "../terminal/layout.ts";
import type { MouseZone, Patch } from "../terminal/screen.ts";
import { type Colour, truncate, widthOf } from "../text/lines.ts";

// The hooks and the building blocks of all components.

export const CockpitContext = createContext<Cockpit | null>(null);

/** Safe, styled text at the left and right ends of a border. If both do not fit, the left is truncated. */
type Ends = [left: string, right?: string];

export interface Captions {
  top?: Ends;
  bottom?: Ends;
}

export interface FrameProps {
  rect: Rect;
  captions?: (snapshot: Snapshot) => Captions;
  /** The text inside the border. */
  rows?: (snapshot: Snapshot) => string[];
  colour?: Colour;
  /** A heavier line, so that focus does not depend on colour alone. */
  focused?: boolean;
}

export function useCockpit(): Cockpit {
  const cockpit = use(CockpitContext);
  if (!cockpit) throw new Error("A cockpit component was rendered outside <App>.");
  return cockpit;
}

/**
 * Selects from the store, and compares deeply. Every render makes Ink draw the whole screen, so select only
 * the values that decide a box's place and border.
 */
export function useSelector<Value>(select: (state: CockpitState) => Value): Value {
  const last = useRef<{ value: Value }>(null);
  return useStore(useCockpit().store, (state) => {
    const value = select(state);
    if (!last.current || !isDeepStrictEqual(last.current.value, value)) last.current = { value };
    return last.current.value;
  });
}

/** Text that bypasses Ink and goes to the painter. `draw` is called for every frame, without a React render. */
export function Drawing({ draw }: { draw: (snapshot: Snapshot) => Patch[] }): null {
  const { canvas } = useCockpit();
  useLayoutEffect(() => canvas.addDrawing(draw));
  return null;
}

export function Painted({ rect, rows }: { rect: Rect; rows: (snapshot: Snapshot) => string[] }): ReactNode {
  return <Drawing draw={(snapshot) => [{ rect, rows: rows(snapshot) }]} />;
}

export function MouseArea(zone: MouseZone): null {
  const { canvas } = useCockpit();
  useLayoutEffect(() => canvas.addZones(() => [zone]));
  return null;
}

/** For zones whose places depend on the state at the time of the click. */
export function MouseZones({ zones }: { zones: (snapshot: Snapshot) => MouseZone[] }): null {
  const { canvas } = useCockpit();
  useLayoutEffect(() => canvas.addZones(zones));
  return null;
}

export function Frame({ rect, captions, rows, colour, focused = false }: FrameProps): ReactNode {
  const { x, y, width, height } = rect;
  return (
    <>
      <Box
        position="absolute"
        marginLeft={x}
        marginTop={y}
        width={width}
        height={height}
        borderStyle={focused ? "bold" : "round"}
        borderColor={colour}
        borderDimColor={!colour}
      />
      {captions && <Drawing draw={(snapshot) => captionPatches(rect, captions(snapshot))} />}
      {rows && <Painted rect={inside(rect)} rows={rows} />}
    </>
  );
}

export function captionPatches(rect: Rect, { top = [""], bottom = [""] }: Captions): Patch[] {
  return [...edge(rect, rect.y, top), ...edge(rect, rect.y + rect.height - 1, bottom)];
}

function edge({ x, width }: Rect, y: number, [left, right = ""]: Ends): Patch[] {
  const end = right && ` ${truncate(right, width - 4)} `;
  const room = width - 4 - widthOf(end);
  const start = left && room > 0 ? ` ${truncate(left, room)} ` : "";
  return [
    { rect: { x: x + 1, y, width: widthOf(start), height: 1 }, rows: [start] },
    { rect: { x: x + width - 1 - widthOf(end), y, width: widthOf(end), height: 1 }, rows: [end] },
  ];
}

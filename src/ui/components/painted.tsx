import { type ReactNode, useLayoutEffect } from "react";
import type { Rect } from "../layout.ts";
import type { Moment } from "../store.ts";
import type { Zone } from "../terminal/canvas.ts";
import type { Patch } from "../terminal/painter.ts";
import { useCockpit } from "./context.ts";

/**
 * Text that goes past Ink, straight to the painter. Ink is slow with text, and keeps every string that it has
 * measured for ever, so all text is drawn this way. `draw` is called for every frame, without React.
 */
export function Drawing({ draw }: { draw: (moment: Moment) => Patch[] }): null {
  const { canvas } = useCockpit();
  useLayoutEffect(() => canvas.draw(draw));
  return null;
}

export function Painted({ rect, rows }: { rect: Rect; rows: (moment: Moment) => string[] }): ReactNode {
  return <Drawing draw={(moment) => [{ rect, rows: rows(moment) }]} />;
}

export function MouseZones({ zones }: { zones: (moment: Moment) => Zone[] }): null {
  const { canvas } = useCockpit();
  useLayoutEffect(() => canvas.sense(zones));
  return null;
}

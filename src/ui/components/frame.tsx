import { Box } from "ink";
import type { ReactNode } from "react";
import type { Rect } from "../layout.ts";
import type { Moment } from "../store.ts";
import type { Patch } from "../terminal/painter.ts";
import { fit, widthOf } from "../text/lines.ts";
import type { Colour } from "../text/style.ts";
import { Drawing } from "./painted.tsx";

/** Safe, styled text set into a border, at its left and right ends. The left gives way. */
type Ends = [left: string, right?: string];

export interface Captions {
  top?: Ends;
  bottom?: Ends;
}

interface Props {
  rect: Rect;
  captions?: (moment: Moment) => Captions;
  colour?: Colour;
  /** A heavier line, so that focus does not rest on colour. */
  focused?: boolean;
}

export function Frame({ rect, captions, colour, focused = false }: Props): ReactNode {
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
      {captions && <Drawing draw={(moment) => captionPatches(rect, captions(moment))} />}
    </>
  );
}

export function captionPatches(rect: Rect, { top = [""], bottom = [""] }: Captions): Patch[] {
  return [...edge(rect, rect.y, top), ...edge(rect, rect.y + rect.height - 1, bottom)];
}

function edge({ x, width }: Rect, y: number, [left, right = ""]: Ends): Patch[] {
  const end = right && ` ${fit(right, width - 4)} `;
  const room = width - 4 - widthOf(end);
  const start = left && room > 0 ? ` ${fit(left, room)} ` : "";
  return [
    { rect: { x: x + 1, y, width: widthOf(start), height: 1 }, rows: [start] },
    { rect: { x: x + width - 1 - widthOf(end), y, width: widthOf(end), height: 1 }, rows: [end] },
  ];
}

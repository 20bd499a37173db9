import type { ReactNode } from "react";
import { clickRow, scrollRows } from "../actions/reading.ts";
import { keyOf } from "../input/key-names.ts";
import { type Rect, inside } from "../layout.ts";
import { frontSheet } from "../sheets/front.ts";
import { type Sheet, blockAt, markedRange, rowsBetween, viewport } from "../sheets/sheet.ts";
import type { Moment } from "../store.ts";
import type { Patch } from "../terminal/painter.ts";
import { safeLine } from "../text/lines.ts";
import { withMatches } from "../text/spans.ts";
import { dim, styled } from "../text/style.ts";
import { useCockpit } from "./context.ts";
import { type Captions, Frame, captionPatches } from "./frame.tsx";
import { Drawing, MouseZones } from "./painted.tsx";

/** The sheet in front, with its cursor in the margin, its place at the top right and what Enter does at the foot. */
export function SheetFrame({
  rect,
  captions,
}: {
  rect: Rect;
  captions: (moment: Moment) => Captions;
}): ReactNode {
  const cockpit = useCockpit();
  const body = inside(rect);

  function draw(moment: Moment): Patch[] {
    const sheet = frontSheet(moment);
    if (!sheet) return [];
    const { top } = viewport(sheet);
    const { from, to } = markedRange(sheet);
    const { search } = sheet.reader;
    const rows = rowsBetween(sheet.blocks, top, top + body.height);
    const { top: [title] = [""], bottom: [warning, figures] = [""] } = captions(moment);
    const foot = [warning, offer(sheet, moment)].filter(Boolean).join("  ");
    return [
      { rect: body, rows: search ? rows.map((row) => withMatches(row, search.pattern)) : rows },
      {
        rect: { ...body, x: body.x - 1, width: 1 },
        rows: rows.map((_, row) => (top + row >= from && top + row <= to ? styled("▌", "cyan") : "")),
      },
      ...captionPatches(rect, { top: [title, position(sheet, moment)], bottom: [foot, figures] }),
    ];
  }

  return (
    <>
      <Frame rect={rect} colour="cyan" focused />
      <Drawing draw={draw} />
      <MouseZones
        zones={() => [
          { rect: body, click: ({ y }) => clickRow(cockpit, y), wheel: (rows) => scrollRows(cockpit, rows) },
        ]}
      />
    </>
  );
}

function position(sheet: Sheet, { state }: Moment): string {
  const { cursor, length } = viewport(sheet);
  const { search, cursor: placed } = sheet.reader;
  const place = sheet.follows
    ? placed && styled(`↓ ${keyOf(state, "read.end")} follows`, "yellow")
    : length > sheet.height && dim(`${cursor + 1}/${length}`);
  return [search && `/${safeLine(search.text)}`, place].filter(Boolean).join("  ");
}

function offer(sheet: Sheet, { state }: Moment): string {
  const block = blockAt(sheet.blocks, viewport(sheet).cursor)?.block;
  const label = block?.folds ? "fold or unfold" : block?.action?.label;
  return label && !state.dialog ? `${styled(keyOf(state, "read.open"), "bold", "cyan")} ${label}` : "";
}

export function Pager({ rect }: { rect: Rect }): ReactNode {
  return (
    <SheetFrame
      rect={rect}
      captions={({ state }) => ({ top: [styled(safeLine(state.pager?.title ?? ""), "bold")] })}
    />
  );
}

import type { ReactNode } from "react";
import { welcomeRows } from "../content/first-run.ts";
import { type Rect, inside } from "../layout.ts";
import type { Moment } from "../store.ts";
import { Frame } from "./frame.tsx";
import { Painted } from "./painted.tsx";

const WIDEST = 66;

export function Welcome({ rect }: { rect: Rect }): ReactNode {
  const body = inside(rect);
  const width = Math.min(WIDEST, body.width);
  function rows({ state }: Moment): string[] {
    const text = welcomeRows(state, width);
    return [...Array<string>(Math.max(0, Math.floor((body.height - text.length) / 2))).fill(""), ...text];
  }
  return (
    <>
      <Frame rect={rect} />
      <Painted rect={{ ...body, x: body.x + Math.floor((body.width - width) / 2), width }} rows={rows} />
    </>
  );
}

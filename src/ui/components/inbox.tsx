import type { ReactNode } from "react";
import type { Approval } from "../../protocol/state.ts";
import { readInbox, stepInbox } from "../actions/navigation.ts";
import { duration } from "../content/activity.ts";
import { subjectLines } from "../content/approval.ts";
import { type Rect, inside, scrollTop } from "../layout.ts";
import { inboxOf } from "../roster.ts";
import type { CockpitState, Moment } from "../store.ts";
import type { Zone } from "../terminal/canvas.ts";
import { padded, spread } from "../text/lines.ts";
import { dim, styled } from "../text/style.ts";
import { useCockpit } from "./context.ts";
import { Frame } from "./frame.tsx";
import { MouseZones, Painted } from "./painted.tsx";

/** All that waits, a row each. The marked one shows in full below, where every request does. */
export function Inbox({ rect }: { rect: Rect }): ReactNode {
  const cockpit = useCockpit();
  const body = inside(rect);

  function topOf({ engine, reading }: CockpitState): number {
    const inbox = inboxOf(engine);
    return scrollTop(
      inbox.findIndex(({ id }) => id === reading?.approval) - body.height + 1,
      inbox.length,
      body.height,
    );
  }

  function rows(moment: Moment): string[] {
    const top = topOf(moment.state);
    const shown = inboxOf(moment.state.engine).slice(top, top + body.height);
    return shown.length > 0
      ? shown.map((request) => rowOf(request, moment, body.width))
      : [dim("Nothing waits for you.")];
  }

  const zones = ({ state }: Moment): Zone[] => [
    {
      rect: body,
      click: ({ y }) => readInbox(cockpit, topOf(state) + y),
      wheel: (by) => stepInbox(cockpit, Math.sign(by)),
    },
  ];
  return (
    <>
      <Frame rect={rect} captions={() => ({ top: [styled("Inbox", "bold")] })} colour="cyan" />
      <Painted rect={body} rows={rows} />
      <MouseZones zones={zones} />
    </>
  );
}

function rowOf(request: Approval, { state, now }: Moment, width: number): string {
  const marked = request.id === state.reading?.approval;
  const task = state.engine.tasks[request.task]?.alias ?? "";
  const subject = subjectLines(request)
    .join(" ")
    .slice(0, 2 * width);
  const text = `${marked ? "›" : " "} ${padded(request.alias, 4)} ${padded(request.kind, 8)} ${padded(task, 8)} ${subject}`;
  const row = spread(text, duration(now - request.requestedAt), width);
  return marked ? styled(row, "inverse") : row;
}

import type { ReactNode } from "react";
import { stepList } from "../actions/navigation.ts";
import { listPage, listRow } from "../content/task-list.ts";
import { type Point, type Rect, inside } from "../layout.ts";
import { sceneOf } from "../scene.ts";
import type { Moment } from "../store.ts";
import { dim, styled } from "../text/style.ts";
import { useCockpit } from "./context.ts";
import { type Captions, Frame } from "./frame.tsx";
import { MouseZones, Painted } from "./painted.tsx";
import { clickTask } from "./pane.tsx";

export function TaskList({ rect }: { rect: Rect }): ReactNode {
  const cockpit = useCockpit();
  const body = inside(rect);

  function captions({ state }: Moment): Captions {
    const { above, below } = listPage(state, body.height);
    const page = sceneOf(state)?.page;
    return {
      top: [styled("Tasks", "bold"), above > 0 ? dim(`↑ ${above}`) : ""],
      bottom: [
        below > 0 ? dim(`↓ ${below}`) : "",
        page && page.count > 1 ? `page ${page.number}/${page.count}` : "",
      ],
    };
  }

  function click({ y }: Point): void {
    const line = listPage(cockpit.store.getState(), body.height).lines[y];
    if (typeof line === "object") clickTask(cockpit, line.id);
  }

  return (
    <>
      <Frame rect={rect} captions={captions} />
      <Painted
        rect={{ ...body, width: body.width + 1 }}
        rows={({ state }) =>
          listPage(state, body.height).lines.map((line) => listRow(line, state, body.width))
        }
      />
      <MouseZones
        zones={() => [{ rect: body, click, wheel: (rows) => stepList(cockpit, Math.sign(rows)) }]}
      />
    </>
  );
}

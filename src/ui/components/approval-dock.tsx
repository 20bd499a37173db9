import { type ReactNode, useLayoutEffect } from "react";
import { plural } from "../../protocol/text.ts";
import { scrollRequest, updateReading } from "../actions/approval.ts";
import { WISHES } from "../content/approval.ts";
import { keyHint } from "../content/help.ts";
import { usable } from "../input/bindings/binding.ts";
import { keyOf } from "../input/key-names.ts";
import { type Rect, inside, scrollTop } from "../layout.ts";
import { sceneOf } from "../scene.ts";
import type { CockpitState } from "../store.ts";
import { safeLine } from "../text/lines.ts";
import { dim, styled } from "../text/style.ts";
import { useCockpit, useShape } from "./context.ts";
import { type Captions, Frame } from "./frame.tsx";
import { MouseZones, Painted } from "./painted.tsx";

/** The rows of the request that are out of sight, above and below. */
function hiddenRows(state: CockpitState): { above: number; below: number } {
  const dock = sceneOf(state)?.approval;
  if (!dock) return { above: 0, below: 0 };
  const { height } = inside(dock.rect);
  const above = scrollTop(state.reading?.top ?? 0, dock.rows.length, height);
  return { above, below: dock.rows.length - above - height };
}

export function ApprovalDock({ rect }: { rect: Rect }): ReactNode {
  const cockpit = useCockpit();
  const { id, unseen, atEnd } = useShape((state) => ({
    id: state.reading?.approval ?? "",
    unseen: state.reading?.since === null,
    atEnd: hiddenRows(state).below === 0 && !state.reading?.seenEnd,
  }));
  // What counts as seen is recorded here, where it is drawn.
  useLayoutEffect(() => {
    if (unseen) updateReading(cockpit, id, { since: cockpit.host.now() });
    if (atEnd) updateReading(cockpit, id, { seenEnd: true });
  });
  useLayoutEffect(() => () => updateReading(cockpit, id, { since: null }), [cockpit, id]);

  return (
    <>
      <Frame rect={rect} captions={({ state }) => captionsOf(state)} colour="yellow" focused />
      <Painted
        rect={inside(rect)}
        rows={({ state }) => sceneOf(state)?.approval?.rows.slice(hiddenRows(state).above) ?? []}
      />
      <MouseZones zones={() => [{ rect, wheel: (rows) => scrollRequest(cockpit, rows) }]} />
    </>
  );
}

function captionsOf(state: CockpitState): Captions {
  const request = sceneOf(state)?.approval?.request;
  if (!request) return {};
  const task = state.engine.tasks[request.task];
  const others = Object.keys(state.engine.approvals).length - 1;
  const { above, below } = hiddenRows(state);
  const asks = styled(`◆ ${task?.alias ?? ""} asks to ${WISHES[request.kind]}`, "yellow", "bold");
  const position = [
    above > 0 && `↑ ${plural(above, "row")} above`,
    others > 0 && `${others} more: ${keyOf(state, "inbox.open")}`,
  ];
  const more =
    below > 0
      ? styled(` ↓ ${plural(below, "more row")}: ${keyOf(state, "inbox.more")} `, "yellow", "inverse")
      : "";
  const answers = usable(state).filter(
    ({ id, answers: isAnswer }) =>
      isAnswer && (state.reading?.seenEnd || !["inbox.allow", "inbox.always"].includes(id)),
  );
  return {
    top: [
      `${asks} ${dim(`· ${request.alias} ·`)} ${safeLine(task?.title ?? "")}`,
      position.filter(Boolean).join(" · "),
    ],
    bottom: [
      answers
        .map((binding) => keyHint(binding, state))
        .filter(Boolean)
        .join("  "),
      more,
    ],
  };
}

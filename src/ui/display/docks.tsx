import { type ReactNode, useLayoutEffect } from "react";
import { inboxOf } from "../../protocol/present/groups.ts";
import type { Approval } from "../../protocol/state.ts";
import { plural } from "../../protocol/text.ts";
import { scrollRequest, updateApprovalFocus } from "../actions/approvals.ts";
import { TOAST_TITLES } from "../actions/feedback.ts";
import { focusInboxRow, stepInbox } from "../actions/navigation.ts";
import { APPROVAL_LABELS, subjectLines } from "../render/approval.ts";
import { sceneOf } from "../render/scene.ts";
import { duration } from "../render/status.ts";
import { enabledBindings, keyHint, keyOf } from "../state/keymap.ts";
import type { CockpitState, Snapshot } from "../state/store.ts";
import { inside, type Point, type Rect, scrollTop } from "../terminal/layout.ts";
import { alignEnds, type Colour, dim, padded, safeLine, styled } from "../text/lines.ts";
import { type Captions, Frame, MouseArea, useCockpit, useSelector } from "./primitives.tsx";

// The boxes at the bottom of the screen, and the inbox above them.

interface TextDockProps {
  name: "toast" | "dialog";
  rect: Rect;
  colour: Colour;
  title: (state: CockpitState) => string;
}

/** A toast, and below it an approval or a dialog. The seat has its question above it. */
export function Docks(): ReactNode {
  const { toast, dialog, approval, kind } = useSelector((state) => {
    const scene = sceneOf(state);
    return {
      toast: scene?.toast?.rect,
      dialog: scene?.dialog?.rect,
      approval: scene?.approval?.rect,
      kind: state.toast?.kind,
    };
  });
  return (
    <>
      {toast && kind && (
        <TextDock
          name="toast"
          rect={toast}
          colour={kind === "error" ? "red" : "blue"}
          title={() => TOAST_TITLES[kind]}
        />
      )}
      {dialog && (
        <TextDock name="dialog" rect={dialog} colour="cyan" title={(state) => state.dialog?.title ?? ""} />
      )}
      {approval && <ApprovalDock rect={approval} />}
    </>
  );
}

/** One row for each approval. The focused one is also shown in full, in its dock. */
export function Inbox({ rect }: { rect: Rect }): ReactNode {
  const cockpit = useCockpit();
  const body = inside(rect);

  function topOf({ engine, approvalFocus }: CockpitState): number {
    const inbox = inboxOf(engine);
    const at = inbox.findIndex(({ id }) => id === approvalFocus?.approval);
    return scrollTop(at - body.height + 1, inbox.length, body.height);
  }

  function rows(snapshot: Snapshot): string[] {
    const top = topOf(snapshot.state);
    const shown = inboxOf(snapshot.state.engine).slice(top, top + body.height);
    return shown.length > 0
      ? shown.map((request) => inboxRow(request, snapshot, body.width))
      : [dim("Nothing waits for you.")];
  }

  const click = ({ y }: Point): void => focusInboxRow(cockpit, topOf(cockpit.store.getState()) + y);
  return (
    <>
      <Frame rect={rect} captions={() => ({ top: [styled("Inbox", "bold")] })} rows={rows} colour="cyan" />
      <MouseArea rect={body} click={click} wheel={(by) => stepInbox(cockpit, Math.sign(by))} />
    </>
  );
}

function ApprovalDock({ rect }: { rect: Rect }): ReactNode {
  const cockpit = useCockpit();
  const { id, unseen, atEnd } = useSelector((state) => ({
    id: state.approvalFocus?.approval ?? "",
    unseen: state.approvalFocus?.since === null,
    atEnd: hiddenRows(state).below === 0 && !state.approvalFocus?.seenEnd,
  }));
  // An approval counts as seen only once it has been rendered.
  useLayoutEffect(() => {
    if (unseen) updateApprovalFocus(cockpit, id, { since: cockpit.host.now() });
    if (atEnd) updateApprovalFocus(cockpit, id, { seenEnd: true });
  });
  useLayoutEffect(() => () => updateApprovalFocus(cockpit, id, { since: null }), [cockpit, id]);

  const visibleRows = ({ state }: Snapshot): string[] =>
    sceneOf(state)?.approval?.rows.slice(hiddenRows(state).above) ?? [];
  return (
    <>
      <Frame rect={rect} captions={approvalCaptions} rows={visibleRows} colour="yellow" focused />
      <MouseArea rect={rect} wheel={(rows) => scrollRequest(cockpit, rows)} />
    </>
  );
}

function TextDock({ name, rect, colour, title }: TextDockProps): ReactNode {
  const note = ({ dialog }: CockpitState): string =>
    name === "dialog" && dialog?.kind === "form" && dialog.sending ? dim("sending…") : "";
  const captions = ({ state }: Snapshot): Captions => ({
    top: [styled(safeLine(title(state)), "bold", colour), note(state)],
    bottom: name === "dialog" && state.dialog?.kind === "form" ? state.dialog.caption?.(state) : undefined,
  });
  return (
    <Frame
      rect={rect}
      captions={captions}
      rows={({ state }) => sceneOf(state)?.[name]?.rows ?? []}
      colour={colour}
      focused={name === "dialog"}
    />
  );
}

/** How many rows of the approval are scrolled out of view. */
function hiddenRows(state: CockpitState): { above: number; below: number } {
  const dock = sceneOf(state)?.approval;
  if (!dock) return { above: 0, below: 0 };
  const { height } = inside(dock.rect);
  const above = scrollTop(state.approvalFocus?.top ?? 0, dock.rows.length, height);
  return { above, below: dock.rows.length - above - height };
}

function approvalCaptions({ state }: Snapshot): Captions {
  const request = sceneOf(state)?.approval?.request;
  if (!request) return {};
  const task = state.engine.tasks[request.task];
  const others = Object.keys(state.engine.approvals).length - 1;
  const { above, below } = hiddenRows(state);
  const asks = styled(`◆ ${task?.alias ?? ""} asks to ${APPROVAL_LABELS[request.kind]}`, "yellow", "bold");
  const position = [
    above > 0 && `↑ ${plural(above, "row")} above`,
    others > 0 && `${others} more: ${keyOf(state, "inbox.open")}`,
  ];
  const more =
    below > 0
      ? styled(
          ` ↓ ${plural(below, "more row")}: ${keyOf(state, state.dialog ? "chat.pageDown" : "inbox.more")} `,
          "yellow",
          "inverse",
        )
      : "";
  const answers = enabledBindings(state).filter(
    ({ id, answers: isAnswer }) =>
      isAnswer &&
      (state.approvalFocus?.seenEnd || !["inbox.allow", "inbox.always", "inbox.pick"].includes(id)),
  );
  const heading = `${asks} ${dim(`· ${request.alias} ·`)} ${safeLine(task?.title ?? "")}`;
  const hints = answers.map((binding) => keyHint(binding, state)).filter(Boolean);
  return { top: [heading, position.filter(Boolean).join(" · ")], bottom: [hints.join("  "), more] };
}

function inboxRow(request: Approval, { state, now }: Snapshot, width: number): string {
  const marked = request.id === state.approvalFocus?.approval;
  const task = state.engine.tasks[request.task]?.alias ?? "";
  const subject = subjectLines(request)
    .join(" ")
    .slice(0, 2 * width);
  const text = `${marked ? "›" : " "} ${padded(request.alias, 4)} ${padded(request.kind, 8)} ${padded(task, 8)} ${subject}`;
  const row = alignEnds(text, duration(now - request.requestedAt), width);
  return marked ? styled(row, "inverse") : row;
}

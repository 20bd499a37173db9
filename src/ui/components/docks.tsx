import type { ReactNode } from "react";
import { MESSAGE_TITLES } from "../actions/report.ts";
import { type Rect, inside } from "../layout.ts";
import { sceneOf } from "../scene.ts";
import type { CockpitState } from "../store.ts";
import { safeLine } from "../text/lines.ts";
import { type Colour, dim, styled } from "../text/style.ts";
import { ApprovalDock } from "./approval-dock.tsx";
import { useShape } from "./context.ts";
import { Frame } from "./frame.tsx";
import { Painted } from "./painted.tsx";

/** The boxes at the foot of the screen: a message, and below it a dialog or a request for approval. */
export function Docks(): ReactNode {
  const { message, dialog, approval, kind } = useShape((state) => {
    const scene = sceneOf(state);
    return {
      message: scene?.message?.rect,
      dialog: scene?.dialog?.rect,
      approval: scene?.approval?.rect,
      kind: state.message?.kind,
    };
  });
  return (
    <>
      {message && kind && (
        <TextDock
          name="message"
          rect={message}
          colour={kind === "error" ? "red" : "blue"}
          title={() => MESSAGE_TITLES[kind]}
        />
      )}
      {dialog && (
        <TextDock name="dialog" rect={dialog} colour="cyan" title={(state) => state.dialog?.title ?? ""} />
      )}
      {approval && <ApprovalDock rect={approval} />}
    </>
  );
}

interface Props {
  name: "message" | "dialog";
  rect: Rect;
  colour: Colour;
  title: (state: CockpitState) => string;
}

function TextDock({ name, rect, colour, title }: Props): ReactNode {
  const note = ({ dialog }: CockpitState): string =>
    name === "dialog" && dialog?.kind === "form" && dialog.sending ? dim("sending…") : "";
  return (
    <>
      <Frame
        rect={rect}
        captions={({ state }) => ({ top: [styled(safeLine(title(state)), "bold", colour), note(state)] })}
        colour={colour}
        focused={name === "dialog"}
      />
      <Painted rect={inside(rect)} rows={({ state }) => sceneOf(state)?.[name]?.rows ?? []} />
    </>
  );
}

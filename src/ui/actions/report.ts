import type { TaskOutcome } from "../../protocol/commands.ts";
import { messageOf } from "../../protocol/failure.ts";
import { remembered } from "../content/memo.ts";
import { inside } from "../layout.ts";
import { messageRoom } from "../scene.ts";
import { type Content, NEW_READER, lineBlocks } from "../sheets/sheet.ts";
import type { Cockpit, Message } from "../store.ts";
import { paragraph } from "../text/lines.ts";

export const MESSAGE_TITLES: Record<Message["kind"], string> = {
  error: "That did not work",
  notice: "Note",
  news: "While you were away",
};

const WHOLE_MESSAGE = "the whole message";

export function showPage({ store }: Cockpit, title: string, content: Content): void {
  store.setState({ pager: { title, content, reader: NEW_READER } });
}

const blocksOfLines = remembered((lines: string[], width) => lineBlocks("line", lines, width));

/** Shows a report's raw lines on a page. */
export function showLines(cockpit: Cockpit, title: string, lines: string[]): void {
  showPage(cockpit, title, (width) => blocksOfLines(lines, width));
}

/** Shows a message in its dock. One that does not fit there is also set aside whole, as a page. */
export function tell(cockpit: Cockpit, kind: Message["kind"], text: string): void {
  const state = cockpit.store.getState();
  const { width } = inside({ x: 0, y: 0, width: state.size.cols, height: state.size.rows });
  const setAside = state.setAside?.label === WHOLE_MESSAGE ? null : state.setAside;
  cockpit.store.setState({ message: { kind, text }, setAside });
  if (paragraph(text, width).length <= messageRoom(state)) return;
  const open = (): void => showLines(cockpit, MESSAGE_TITLES[kind], text.split("\n"));
  cockpit.store.setState({ setAside: { label: WHOLE_MESSAGE, open } });
}

export function hint({ store }: Cockpit, text: string): void {
  store.setState({ hint: text });
}

export function acknowledge(cockpit: Cockpit, { notices }: Pick<TaskOutcome, "notices">, text: string): void {
  hint(cockpit, text);
  if (notices.length > 0) tell(cockpit, "notice", notices.join("\n"));
}

/** Runs an action, and shows its failure if it has one. */
export async function attempt(cockpit: Cockpit, action: () => Promise<void> | void): Promise<void> {
  try {
    await action();
  } catch (error) {
    cockpit.store.setState({ hint: null });
    tell(cockpit, "error", messageOf(error));
  }
}

import { messageOf } from "../../protocol/failure.ts";
import type { TaskOutcome } from "../../protocol/views.ts";
import { maxToastRows } from "../render/scene.ts";
import type { Choice } from "../state/dialogs.ts";
import { cacheByWidth } from "../state/memo.ts";
import { type Block, type Content, INITIAL_VIEW_STATE, lineBlocks } from "../state/sheet.ts";
import type { Cockpit, CockpitState, CodeVersion, Toast } from "../state/store.ts";
import { inside } from "../terminal/layout.ts";
import { paragraph } from "../text/lines.ts";

// How an action shows its outcome: a hint in the footer, a toast, or a page.

export const TOAST_TITLES: Record<Toast["kind"], string> = {
  error: "That did not work",
  notice: "Note",
  recap: "While you were away",
};

const FULL_TEXT_LABEL = "the whole message";

/** A part of a page: raw lines, and what Enter does on them. */
export interface Item extends Pick<Block, "action"> {
  lines: string[];
}

export function showPage({ store }: Cockpit, title: string, content: Content, version?: CodeVersion): void {
  store.setState({ pager: { title, content, viewState: INITIAL_VIEW_STATE, version, below: null } });
}

/** For a page that the open one leads to: closing what `show` opens returns to that one, as it was. */
export function stackPage({ store }: Cockpit, show: () => void): void {
  const below = store.getState().pager;
  show();
  store.setState(({ pager }) => ({ pager: pager && { ...pager, below } }));
}

export function closePage({ store }: Cockpit): void {
  store.setState(({ pager }) => ({ pager: pager?.below ?? null }));
}

export function choose({ store }: Cockpit, title: string, choices: Choice[]): void {
  store.setState({ dialog: { kind: "picker", title, choices, query: "", marked: 0 } });
}

export function showLines(cockpit: Cockpit, title: string, lines: string[]): void {
  const content = cacheByWidth((width) => lineBlocks("line", lines, width));
  showPage(cockpit, title, content);
}

/** Text that is too long for a toast is also offered as a deferred page. */
export function showToast(cockpit: Cockpit, kind: Toast["kind"], text: string): void {
  const state = cockpit.store.getState();
  const { width } = inside({ x: 0, y: 0, width: state.size.cols, height: state.size.rows });
  const deferred = state.deferred?.label === FULL_TEXT_LABEL ? null : state.deferred;
  cockpit.store.setState({ toast: { kind, text }, deferred });
  if (paragraph(text, width).length <= maxToastRows(state)) return;
  const open = (): void => showLines(cockpit, TOAST_TITLES[kind], text.split("\n"));
  cockpit.store.setState({ deferred: { label: FULL_TEXT_LABEL, open } });
}

export function hint({ store }: Cockpit, text: string | null): void {
  store.setState({ hint: text });
}

/** Shows `text` as a hint, and the notices of a command's reply as a toast. */
export function acknowledge(cockpit: Cockpit, { notices }: Pick<TaskOutcome, "notices">, text: string): void {
  hint(cockpit, text);
  if (notices.length > 0) showToast(cockpit, "notice", notices.join("\n"));
}

/** Runs an action, and shows its error if it fails. */
export async function attempt(cockpit: Cockpit, action: () => Promise<void> | void): Promise<void> {
  try {
    await action();
  } catch (error) {
    hint(cockpit, null);
    showToast(cockpit, "error", messageOf(error));
  }
}

export function showItems(
  cockpit: Cockpit,
  title: string,
  items: Item[],
  notices: string[] = [],
  version?: CodeVersion,
): void {
  const shown = items.length > 0 ? items : [{ lines: ["Nothing was found."] }];
  const content = cacheByWidth((width) => shown.map((item, index) => itemBlock(item, index, width)));
  showPage(cockpit, title, content, version);
  if (notices.length > 0) showToast(cockpit, "notice", notices.join("\n"));
}

/** Returns a function that tells whether the person is still on the same screen as now. */
export function trackScreen({ store }: Cockpit): () => boolean {
  const place = screenIdentity(store.getState());
  return () => screenIdentity(store.getState()).every((part, index) => part === place[index]);
}

/** Shows the reply to a request. If the person has gone to another screen by then, the footer offers it instead. */
export async function showWhenReady<Reply>(
  cockpit: Cockpit,
  request: Promise<Reply>,
  show: (reply: Reply) => void,
): Promise<void> {
  const stayed = trackScreen(cockpit);
  const reply = await request;
  if (stayed()) show(reply);
  else
    cockpit.store.setState({ deferred: { label: "what you asked for is ready", open: () => show(reply) } });
}

/** Shows the reply to a request as a page of raw lines. */
export function showReport<Reply>(
  cockpit: Cockpit,
  title: string,
  request: Promise<Reply>,
  linesOf: (reply: Reply) => string[],
): Promise<void> {
  return showWhenReady(cockpit, request, (reply) => showLines(cockpit, title, linesOf(reply)));
}

/** An open form closes, and keeps its draft. */
export function openDeferred({ store }: Cockpit): void {
  const { deferred } = store.getState();
  store.setState({ deferred: null, dialog: null });
  deferred?.open();
}

function itemBlock({ lines, action }: Item, index: number, width: number): Block {
  const text = lines.join("\n");
  return { key: String(index), rows: paragraph(text, width), text, action, landmark: true };
}

function screenIdentity({ dialog, pager, zoom, selected, inbox, terminalReleased }: CockpitState): unknown[] {
  return [dialog, pager?.content, zoom?.view, zoom && selected, inbox, terminalReleased];
}

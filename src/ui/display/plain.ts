import { statusLabel } from "../../protocol/present/status.ts";
import { approvalsOf, type Task } from "../../protocol/state.ts";
import { updateApprovalFocus } from "../actions/approvals.ts";
import { TOAST_TITLES } from "../actions/feedback.ts";
import { APPROVAL_LABELS } from "../render/approval.ts";
import { activeSheet, sceneOf } from "../render/scene.ts";
import { overlapNote, queuedMessages, statusBar, statusText, usageLabel } from "../render/status.ts";
import { welcomeRows } from "../render/welcome.ts";
import { type Dialog, draftIn, isCommandLine, matchingChoices, suggestionsIn } from "../state/dialogs.ts";
import { textOf } from "../state/draft.ts";
import { enabledBindings, keyHint, keyOf } from "../state/keymap.ts";
import { landingProgress, queueMark } from "../state/landing.ts";
import { memoize } from "../state/memo.ts";
import { isSeated } from "../state/seat.ts";
import { namesProjects, selectedTask } from "../state/selection.ts";
import { type Block, blockAt, rowsBetween, viewport } from "../state/sheet.ts";
import { type Cockpit, type CockpitState, type Snapshot, snapshotOf } from "../state/store.ts";
import type { Display } from "../terminal/screen.ts";
import { INLINE, takeTerminal, type Terminal } from "../terminal/tty.ts";
import { safeLine, safeLines, unstyled } from "../text/lines.ts";

// The plain mode, for screen readers: lines are only appended, with no colour, boxes or cursor moves.

/** Wide, so that sentences do not wrap, and short, so that a page is quick to listen to. */
export const PLAIN_SIZE = { cols: 150, rows: 24 };
/** Removed, because a screen reader would read out the name of each. */
const DECORATION = /[\u2500-\u25ff\u2016\u203a\u21b3\u2298]/g;
const MARK_WORDS: Record<string, string> = { "✓": "ok", "✗": "not ok:", "·": "-" };

export function createPlainDisplay(
  cockpit: Cockpit,
  terminal: Terminal,
  adapt: (output: string) => string,
): Display {
  let restore: (() => void) | null = null;
  let printed: Record<string, string> = {};
  let typed = "";
  let scheduled = false;
  const sheetLines = createSheetReader();

  function announce(withSummary = false): void {
    scheduled = false;
    if (!restore) return;
    const snapshot = snapshotOf(cockpit);
    const topics = Object.entries(announcements(snapshot));
    const fresh = topics.filter(([topic, lines]) => lines.join("\n") !== (printed[topic] ?? ""));
    printed = Object.fromEntries(topics.map(([topic, lines]) => [topic, lines.join("\n")]));
    const lines = [
      ...(withSummary ? summaryLines(snapshot).map(plainText) : []),
      // An approval is printed exactly, with the prefixes that show where its lines start.
      ...fresh.flatMap(([topic, text]) => text.map(topic === "request" ? unstyled : plainText)),
      ...sheetLines(snapshot).map(plainText).filter(Boolean),
    ];
    const text = typedText(snapshot.state);
    const goesOn = lines.length === 0 && text.startsWith(typed);
    const output = goesOn ? text.slice(typed.length) : [...(typed ? [""] : []), ...lines, text].join("\r\n");
    typed = text;
    if (output) terminal.stdout.write(adapt(output));
    markSeen(snapshot);
  }

  /** An approval counts as seen to its end once it is printed. */
  function markSeen({ state }: Snapshot): void {
    const { approvalFocus } = state;
    const shown = !!sceneOf(state)?.approval;
    if (!approvalFocus || shown === (approvalFocus.since !== null)) return;
    updateApprovalFocus(cockpit, approvalFocus.approval, {
      since: shown ? cockpit.host.now() : null,
      seenEnd: shown,
    });
  }

  return {
    open() {
      restore = takeTerminal(terminal, cockpit.host.quit, INLINE);
      announce(true);
    },
    close() {
      restore?.();
      restore = null;
    },
    refresh() {
      if (!scheduled) setImmediate(announce);
      scheduled = true;
    },
    redraw() {
      printed = {};
      announce(true);
    },
    sendControl(sequence) {
      if (restore) terminal.stdout.write(sequence);
    },
  };
}

/** The current state as safe lines, by topic. A topic is printed when its lines change. */
function announcements(snapshot: Snapshot): Record<string, string[]> {
  const { state } = snapshot;
  const { engine, toast, hint, deferred, dialog, offline } = state;
  const tasks = Object.values(engine.tasks).filter(
    ({ updatedAt, state: name, archived }) => !archived && (updatedAt >= state.lastVisit || name !== "done"),
  );
  return {
    connection: offline ? ["No engine answers. Reconnecting."] : [],
    ...Object.fromEntries(tasks.map((task) => [task.id, [taskLine(state, task)]])),
    filter: state.overview.filter ? [`Filter: ${safeLine(state.overview.filter)}`] : [],
    landing: [landingProgress(state) ?? []].flat(),
    place: locationLines(snapshot),
    toast: toast ? [`${TOAST_TITLES[toast.kind]}:`, ...safeLines(toast.text)] : [],
    hint: hint === null ? [] : safeLines(hint),
    deferred: deferred ? [`${keyOf(state, "go.aside")}: ${deferred.label}`] : [],
    request: requestLines(state),
    dialog: dialog ? [safeLine(dialog.title), ...introLines(state, dialog)] : [],
    caption:
      dialog?.kind === "form" && dialog.chat?.isSeat ? (dialog.caption?.(state).filter(Boolean) ?? []) : [],
    focus: dialog ? focusLines(state, dialog) : [],
  };
}

/** The status bar and the selected task's status, printed at the start and on a redraw. */
function summaryLines(snapshot: Snapshot): string[] {
  const { state, live } = snapshot;
  const task = selectedTask(state);
  const status = task ? statusText(state.engine, task, live.frames[task.id]) : "";
  return [
    statusBar(snapshot, state.size.cols),
    ...(task ? [`${task.alias}: ${safeLine(status)}; ${usageLabel(state.engine, task, Infinity)}`] : []),
  ];
}

/** The text in the field that has the focus, which is echoed as it is typed. */
function typedText(state: CockpitState): string {
  const { dialog } = state;
  const field = dialog?.kind === "form" ? dialog.fields(state)[dialog.focus] : undefined;
  if (dialog?.kind !== "form" || !field || field.options) return "";
  const text = textOf(draftIn(state, dialog, field));
  return field.kind === "secret" ? "*".repeat(text.length) : safeLine(text);
}

function plainText(line: string): string {
  return unstyled(line)
    .replace(DECORATION, "")
    .replace(/[✓✗·]/g, (mark) => MARK_WORDS[mark] ?? mark)
    .replace(/ {2,}/g, "  ")
    .trim();
}

/** Prints a sheet's first page, and after that the cursor's row, a new page, or appended rows. */
function createSheetReader(): (snapshot: Snapshot) => string[] {
  let last: { source: unknown; top: number; cursor: number; blocks: Map<string, string> } | null = null;
  const contentsOf = memoize(
    (blocks: Block[]) => new Map(blocks.map(({ key, rows }) => [key, rows.join("\n")])),
  );

  return (snapshot) => {
    const { state, live } = snapshot;
    const sheet = activeSheet(snapshot);
    const source = state.pager?.content ?? `${live.content?.task} ${live.content?.view.name}`;
    const before = last?.source === source ? last : null;
    if (!sheet || (state.dialog && !isSeated(state))) {
      if (!sheet) last = null;
      return [];
    }
    const { top, cursor } = viewport(sheet);
    last = { source, top, cursor, blocks: contentsOf(sheet.blocks) };
    const page = rowsBetween(sheet.blocks, top, top + sheet.height);
    if (!before) return page;
    if (sheet.follows && !sheet.viewState.cursor) {
      const added = sheet.blocks.filter(({ key }) => !before.blocks.has(key) && key !== "streaming");
      return added.flatMap(({ rows }) => rows).slice(-sheet.height);
    }
    const block = blockAt(sheet.blocks, cursor)?.block;
    if (cursor === before.cursor) {
      if (!block || before.blocks.get(block.key) === block.rows.join("\n")) return [];
      // A file's heading, whose lines are blocks of their own.
      if (block.oneStop && block.landmark) return page.slice(cursor - top);
      return block.folds || block.oneStop ? block.rows : [];
    }
    const turned = Math.abs(top - before.top) > 1 && !sheet.viewState.search;
    if (turned) return page;
    return block?.oneStop ? block.rows : rowsBetween(sheet.blocks, cursor, cursor + 1);
  };
}

/** Leaves out the activity of a running agent, which changes too often to be read aloud. */
function taskLine(state: CockpitState, task: Task): string {
  const { engine } = state;
  const quiet = task.state === "running" || approvalsOf(engine, task).length > 0;
  const project = namesProjects(state) ? ` in ${engine.projects[task.project]?.name}` : "";
  const parts = [
    quiet ? statusLabel(task) : statusText(engine, task),
    queuedMessages(task) > 0 && "a message is queued",
    unstyled(overlapNote(state, task)),
    queueMark(state, task).replace("#", "marked to land as number "),
  ];
  return safeLine(`${task.alias} ${task.title}${project}: ${parts.filter(Boolean).join(", ")}`);
}

function locationLines({ state }: Snapshot): string[] {
  const task = selectedTask(state);
  const name = task ? safeLine(`${task.alias} ${task.title}`) : "";
  switch (sceneOf(state)?.shows) {
    case "welcome":
      return welcomeRows(state, state.size.cols).filter(Boolean);
    case "pager":
      return [`Page: ${safeLine(state.pager?.title ?? "")}`];
    case "inbox":
      return [`Inbox: ${Object.keys(state.engine.approvals).length} waiting`];
    case "zoom":
      return [`${state.zoom?.view.name} of ${name}`];
    default:
      return [`Selected: ${name}`];
  }
}

function requestLines(state: CockpitState): string[] {
  const dock = sceneOf(state)?.approval;
  if (!dock) return [];
  const { task, kind, alias } = dock.request;
  const keys = enabledBindings(state).flatMap(
    (binding) => (binding.answers && keyHint(binding, state)) || [],
  );
  return [
    `${state.engine.tasks[task]?.alias} asks to ${APPROVAL_LABELS[kind]}, ${alias}:`,
    ...dock.rows,
    ...(keys.length > 0 ? [`Keys: ${keys.join(", ")}`] : []),
  ];
}

function introLines(state: CockpitState, dialog: Dialog): string[] {
  const rows = dialog.kind === "form" ? dialog.intro?.(state, state.size.cols, Infinity) : undefined;
  return rows?.map((row) => unstyled(row).trim()).filter(Boolean) ?? [];
}

function focusLines(state: CockpitState, dialog: Dialog): string[] {
  if (dialog.kind === "confirmation") {
    const keys = `Keys: ${keyOf(state, "dialog.yes")} yes, ${keyOf(state, "dialog.no")} no`;
    return [...safeLines(dialog.text), keys];
  }
  if (dialog.kind === "picker")
    return [safeLine(matchingChoices(dialog)[dialog.marked]?.label ?? "Nothing matches.")];
  const field = dialog.fields(state)[dialog.focus];
  if (!field) return [];
  const value = textOf(draftIn(state, dialog, field));
  const chosen = field.options?.find((option) => option.value === value);
  const about = chosen ? `, a choice: ${value}. ${chosen.meaning ?? ""}` : `. ${field.placeholder ?? ""}`;
  const suggestion = suggestionsIn(state, dialog)[dialog.suggestion];
  if (suggestion === undefined) return [safeLine(field.label + about)];
  return [safeLine(`${isCommandLine(suggestion) ? "Command" : "File"}: ${suggestion}`)];
}

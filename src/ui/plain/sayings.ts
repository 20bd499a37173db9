import { approvalsOf, type Task } from "../../protocol/state.ts";
import { MESSAGE_TITLES } from "../actions/report.ts";
import { activityOf } from "../content/activity.ts";
import { WISHES } from "../content/approval.ts";
import { matchingChoices } from "../content/dialog.ts";
import { welcomeRows } from "../content/first-run.ts";
import { draftIn, suggestionsIn } from "../content/form.ts";
import { keyHint } from "../content/help.ts";
import { figuresOf, queuedMessages } from "../content/standing.ts";
import { statusRow } from "../content/status.ts";
import { isCommandLine } from "../input/slash-commands.ts";
import type { Dialog } from "../dialogs.ts";
import { usable } from "../input/bindings/binding.ts";
import { textOf } from "../input/draft.ts";
import { keyOf } from "../input/key-names.ts";
import { selectedTask } from "../roster.ts";
import { sceneOf } from "../scene.ts";
import type { CockpitState, Moment } from "../store.ts";
import { safeLine, safeLines } from "../text/lines.ts";

/** What there is to say now, by topic, as safe lines. A topic is spoken when its lines change. */
export function sayings(moment: Moment): Record<string, string[]> {
  const { state } = moment;
  const { engine, message, hint, setAside, dialog, offline } = state;
  const tasks = Object.values(engine.tasks).filter(
    ({ updatedAt, state: name, archived }) => !archived && (updatedAt >= state.lastVisit || name !== "done"),
  );
  return {
    connection: offline ? ["No engine answers. Reconnecting."] : [],
    ...Object.fromEntries(tasks.map((task) => [task.id, [taskLine(state, task)]])),
    place: placeLines(moment),
    message: message ? [`${MESSAGE_TITLES[message.kind]}:`, ...safeLines(message.text)] : [],
    hint: hint === null ? [] : safeLines(hint),
    aside: setAside ? [`${keyOf(state, "go.aside")}: ${setAside.label}`] : [],
    request: requestLines(state),
    dialog: dialog ? [safeLine(dialog.title)] : [],
    focus: dialog ? focusLines(state, dialog) : [],
  };
}

/** Only what is worth interrupting a person for: not each step of a running agent. */
function taskLine({ engine }: CockpitState, task: Task): string {
  const quiet = task.state === "running" || approvalsOf(engine, task).length > 0;
  const facts = [
    task.state,
    !quiet && activityOf(engine, task, undefined),
    queuedMessages(task) > 0 && "a message is queued",
  ];
  return safeLine(`${task.alias} ${task.title}: ${facts.filter(Boolean).join(", ")}`);
}

function placeLines({ state }: Moment): string[] {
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

/** What the status line and the selected pane hold, for when the person asks. */
export function summaryLines(moment: Moment): string[] {
  const { state, live } = moment;
  const task = selectedTask(state);
  const facts =
    task && [task.state, activityOf(state.engine, task, live.frames[task.id])].filter(Boolean).join(", ");
  return [
    statusRow(moment, state.size.cols),
    ...(task ? [`${task.alias}: ${safeLine(facts ?? "")}; ${figuresOf(state.engine, task, Infinity)}`] : []),
  ];
}

function requestLines(state: CockpitState): string[] {
  const dock = sceneOf(state)?.approval;
  if (!dock) return [];
  const { task, kind, alias } = dock.request;
  const keys = usable(state).flatMap((binding) => (binding.answers && keyHint(binding, state)) || []);
  return [
    `${state.engine.tasks[task]?.alias} asks to ${WISHES[kind]}, ${alias}:`,
    ...dock.rows,
    `Keys: ${keys.join(", ")}`,
  ];
}

function focusLines(state: CockpitState, dialog: Dialog): string[] {
  if (dialog.kind === "confirmation")
    return [
      ...safeLines(dialog.text),
      `Keys: ${keyOf(state, "dialog.yes")} yes, ${keyOf(state, "dialog.no")} no`,
    ];
  if (dialog.kind === "picker")
    return [safeLine(matchingChoices(dialog)[dialog.marked]?.label ?? "Nothing matches.")];
  const field = dialog.fields(state)[dialog.focus];
  if (!field) return [];
  const value = textOf(draftIn(state, dialog, field));
  const chosen = field.options?.find((option) => option.value === value);
  const suggestion = suggestionsIn(state, dialog)[dialog.suggestion];
  const about = chosen ? `, a choice: ${value}. ${chosen.meaning}` : `. ${field.placeholder ?? ""}`;
  return [
    safeLine(
      suggestion === undefined
        ? field.label + about
        : `${isCommandLine(suggestion) ? "Command" : "File"}: ${suggestion}`,
    ),
  ];
}

/** The text in the field that has the focus, which is echoed as it is typed. */
export function typedText(state: CockpitState): string {
  const { dialog } = state;
  const field = dialog?.kind === "form" ? dialog.fields(state)[dialog.focus] : undefined;
  if (dialog?.kind !== "form" || !field || field.options) return "";
  const text = textOf(draftIn(state, dialog, field));
  return field.kind === "secret" ? "*".repeat(text.length) : safeLine(text);
}

import { spentToday } from "../../protocol/budget.ts";
import { isOpen } from "../../protocol/evals.ts";
import { modelOf, promptLimit } from "../../protocol/models.ts";
import { isCoordinating, type SubtaskView } from "../../protocol/plan.ts";
import { kindName } from "../../protocol/present/actions.ts";
import { diffstatLabel, overlapLabel } from "../../protocol/present/overlaps.ts";
import {
  activityOf,
  agentNews,
  driftLine,
  modelNews,
  statusLabel,
  statusWords,
} from "../../protocol/present/status.ts";
import {
  isActive,
  isFinished,
  sessionOf,
  type State,
  type Task,
  type TaskState,
} from "../../protocol/state.ts";
import { isMetered, NOT_METERED } from "../../protocol/terminal.ts";
import { dollars, plural } from "../../protocol/text.ts";
import { modelView, type ProjectView } from "../../protocol/views.ts";
import type { PaneFrame } from "../../protocol/wire.ts";
import { filterText, matchesFilter } from "../state/filter.ts";
import { keyOf } from "../state/keymap.ts";
import { landingProgress } from "../state/landing.ts";
import { tasksInOrder } from "../state/selection.ts";
import type { CockpitState, Snapshot, TaskSnapshot } from "../state/store.ts";
import {
  alignEnds,
  type Colour,
  dim,
  paragraph,
  safeLine,
  styled,
  truncate,
  widthOf,
} from "../text/lines.ts";

// The status of one task, and the status bar of all.

/** Each state has its own mark, so that none depends on colour alone. */
export const STATE_STYLES: Record<TaskState, { mark: string; colour: Colour }> = {
  queued: { mark: "○", colour: "blue" },
  running: { mark: "●", colour: "cyan" },
  waiting: { mark: "◆", colour: "yellow" },
  paused: { mark: "‖", colour: "magenta" },
  done: { mark: "✓", colour: "green" },
  failed: { mark: "✗", colour: "red" },
  cancelled: { mark: "–", colour: "blue" },
};

const BRAND = styled(" pitwall ", "bold", "inverse");
const NEAR_LIMIT = 0.8;

export function subtaskMark(state: SubtaskView["state"]): string {
  if (state === "open") return dim("·");
  return state === "blocked"
    ? styled("⊘", "red")
    : styled(STATE_STYLES[state].mark, STATE_STYLES[state].colour);
}

export function duration(milliseconds: number): string {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  if (seconds < 60) return `${seconds}s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes}m` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

/** A local time, such as "14:02", "yesterday 14:02" or "3 Mar 14:02". */
export function timeOf(at: number, now: number): string {
  const date = new Date(at);
  const time = date.toTimeString().slice(0, 5);
  const day = new Date(now);
  if (date.toDateString() === day.toDateString()) return time;
  day.setDate(day.getDate() - 1);
  if (date.toDateString() === day.toDateString()) return `yesterday ${time}`;
  return `${date.getDate()} ${date.toDateString().slice(4, 7)} ${time}`;
}

export function queuedMessages({ messages }: Task): number {
  return messages.filter(({ kind }) => kind === "instruction").length;
}

/** The task's status and activity, then its queued messages, findings and results. */
export function statusRows(
  { state, task, live, now }: TaskSnapshot,
  width: number,
  namesBranch = true,
): string[] {
  const { mark, colour } = STATE_STYLES[task.state];
  const running = task.state === "running";
  const [status, ...details] = statusWords(task);
  const doing = activityOf(state.engine, task, live.frames[task.id]);
  const activity = [...details, doing].filter(Boolean).join(", ");
  const worked = task.spent.minutes * 60_000 + (running ? now - task.updatedAt : 0);
  const when = isActive(task.state) ? duration(worked) : timeOf(task.updatedAt, now);

  const word = running && kindName(task) === "pairing" ? "pairing" : status;
  const label = styled(`${mark} ${word}`, colour, "bold");
  // A narrow pane shows only the mark of a running task, to leave room for its activity.
  const lead = width < 40 && running ? styled(mark, colour) : `${label} ${dim("·")}`;
  const line = activity ? `${lead} ${safeLine(activity)}` : label;
  // A reason is wrapped in full. An activity is truncated, so that the rows below it do not jump.
  const tooLong = widthOf(`${line} ${when}`) > width;
  const below = tooLong && doing === task.reason;
  const drift = state.drift[task.id];
  const overlap = overlapNote(state, task);
  const queued = queuedMessages(task);
  const interrupt =
    running && task.id === state.selected && !state.dialog
      ? `; ${keyOf(state, "task.hurry")} interrupts`
      : "";
  return [
    alignEnds(below ? label : line, below || isActive(task.state) || !tooLong ? dim(when) : "", width),
    ...(below ? paragraph(activity, width, colour) : []),
    ...(overlap ? [truncate(overlap, width)] : []),
    ...modelRows(task, state.project, width),
    ...(queued > 0
      ? [styled(truncate(`› ${plural(queued, "message")} queued${interrupt}`, width), "yellow")]
      : []),
    ...task.findings.map((finding) => styled(truncate(`! ${safeLine(finding)}`, width), "yellow")),
    ...(task.state === "done" ? doneRows(task, width, namesBranch) : []),
    ...(task.pullRequest ? [truncate(`${dim("→")} ${safeLine(task.pullRequest.url)}`, width)] : []),
    ...(drift?.behind
      ? [dim(truncate(`${safeLine(driftLine(drift))}; ${keyOf(state, "branch.sync")} syncs`, width))]
      : []),
  ];
}

/** Such as "conflicts with t2", in red, or "overlaps t3". Empty for a task that does neither. */
export function overlapNote({ comparisons }: CockpitState, task: Task): string {
  const comparison = comparisons[task.id];
  const label = comparison && overlapLabel(comparison);
  return label ? styled(safeLine(label), comparison.conflicts.length > 0 ? "red" : "yellow") : "";
}

/** Empty for a task without unlanded changes. */
export function diffstatNote({ comparisons }: CockpitState, task: Task): string {
  const diffstat = comparisons[task.id]?.diffstat;
  return diffstat?.files ? diffstatLabel(diffstat) : "";
}

/** The status and activity as raw text. */
export function statusText(engine: State, task: Task, frame?: PaneFrame): string {
  return [statusLabel(task), activityOf(engine, task, frame)].filter(Boolean).join(", ");
}

/** How full the context is, the share of input read from the cache, and the cost, shortened to fit. */
export function usageLabel(engine: State, task: Task, width: number): string {
  if (!isMetered(task)) return dim(NOT_METERED);
  const { input, cacheRead, cacheWrite, usd } = task.usage;
  const read = input + cacheRead + cacheWrite;
  if (read === 0) return dollars(usd);
  const percent = (part: number, whole: number): string => `${Math.round((100 * part) / whole)}%`;
  const { agent, model } = task.binding;
  // A hosted agent compacts as it sees fit.
  const limit = (agent?.program && modelOf(model, "coder").contextTokens) ?? promptLimit(model);
  const context = percent(sessionOf(engine, task)?.contextTokens ?? 0, limit);
  const cache = percent(cacheRead, read);
  const forms = [`context ${context} · cache ${cache} ·`, `ctx ${context} hit ${cache}`];
  return (
    forms.map((form) => `${dim(form)} ${dollars(usd)}`).find((form) => widthOf(form) <= width) ?? dollars(usd)
  );
}

/** The project, or else the filter and a landing, on the left; the pool, today's spend and the inbox on the right. */
export function statusBar({ state, now }: Snapshot, width: number): string {
  const { engine, project, offline, indexing } = state;
  const place = project
    ? `${safeLine(project.name)} ${dim(safeLine(project.branch ?? ""))}`
    : dim("no project");
  const landing = landingProgress(state);
  const news = [filterLabel(state), landing && styled(landing, "green", "bold")].filter(Boolean).join(" ");
  const left = `${BRAND} ${news || place}${indexing === null ? "" : dim(` · ${indexing}`)}`;
  if (offline) return alignEnds(left, styled(" No engine answers. Reconnecting… ", "red", "inverse"), width);

  const open = Object.values(engine.tasks).filter((task) => isOpen(task) && !isCoordinating(task));
  const [running = 0, queued = 0] = ["running", "queued"].map(
    (name) => open.filter((task) => task.state === name).length,
  );
  const binding = open.at(-1)?.binding;
  const size = binding?.maxAgents ?? project?.maxAgents;
  const pool = `${dim("agents")} ${running}${size ? `/${size}` : ""}`;

  const { usd } = spentToday(engine.spending, now);
  const limit = (binding ?? project)?.budgets.day.usd;
  const unpriced = open.some(({ usage }) => usage.usd === null) ? "+" : "";
  const near = limit !== undefined && usd >= NEAR_LIMIT * limit;
  const spend = `${dim("today")} ${styled(dollars(usd) + unpriced, near ? "yellow" : "bold")}`;

  const { length: asked } = Object.keys(engine.approvals);
  const inbox = asked > 0 ? styled(` ◆ inbox ${asked} `, "yellow", "inverse") : dim("inbox 0 ");
  const fullPool = pool + (queued > 0 ? dim(` +${queued} queued`) : "");
  const fullSpend = spend + (limit ? dim(` of ${dollars(limit)}`) : "");
  const forms = [`${fullPool}  ${fullSpend}  ${inbox}`, `${pool}  ${spend}  ${inbox}`, `${spend}  ${inbox}`];
  const kept = news ? widthOf(`${BRAND} ${news}`) : Math.min(widthOf(left), 18);
  const right = forms.find((form) => widthOf(form) + kept < width) ?? inbox;
  return alignEnds(left, right, width);
}

function filterLabel(state: CockpitState): string {
  const text = filterText(state);
  if (text === "") return "";
  const all = tasksInOrder(state);
  const { length } = all.filter((task) => matchesFilter(state.engine, task, text));
  return `${styled(` filter: ${truncate(safeLine(text), 24)} `, "cyan", "inverse")} ${length} of ${all.length}`;
}

/** Only for a task that does not have the agent and the model that a new one would get. */
function modelRows(task: Task, project: ProjectView | null, width: number): string[] {
  const on = modelView(task);
  const model = isFinished(task.state) ? null : modelNews(on, project ?? undefined);
  const news = [agentNews(on), model && `on ${model}`].filter(Boolean).join(" ");
  return news ? [styled(truncate(safeLine(news), width), on.onFallback ? "yellow" : "dim")] : [];
}

function doneRows({ exported, branch, reason }: Task, width: number, namesBranch: boolean): string[] {
  return [
    ...(exported === null || !namesBranch
      ? []
      : [truncate(`${dim("→")} ${styled(safeLine(branch), "green")}`, width)]),
    ...(reason === null ? [] : paragraph(reason, width)),
  ];
}

import type { LogEntry } from "../../protocol/events.ts";
import { raceProgress } from "../../protocol/present/attempts.ts";
import { type TaskExtras, taskFacts } from "../../protocol/present/facts.ts";
import { APPROVAL_VERBS, narrate, type Narration } from "../../protocol/present/narration.ts";
import { overlapLabel } from "../../protocol/present/overlaps.ts";
import { agentNews, driftLine, modelNews, progressOf, statusLabel } from "../../protocol/present/status.ts";
import type { TaskState } from "../../protocol/state.ts";
import { NOT_METERED } from "../../protocol/terminal.ts";
import { dollars } from "../../protocol/text.ts";
import type { ApprovalView, TaskView } from "../../protocol/views.ts";
import { type Style, styled } from "./output.ts";

// Tasks, approvals and events as lines for a person.

const STATE_STYLES: Record<TaskState, Style> = {
  queued: "dim",
  running: "cyan",
  waiting: "yellow",
  paused: "yellow",
  done: "green",
  failed: "red",
  cancelled: "dim",
};

const VOICES: Record<Narration["voice"], { prefix: string; style?: Style }> = {
  person: { prefix: "> ", style: "bold" },
  agent: { prefix: "" },
  call: { prefix: "  ", style: "cyan" },
  output: { prefix: "    ", style: "dim" },
  engine: { prefix: "* ", style: "yellow" },
  error: { prefix: "! ", style: "red" },
};

export function taskTable(tasks: TaskView[]): string[] {
  const column = (cell: (task: TaskView) => string): ((task: TaskView) => string) => {
    const width = Math.max(...tasks.map((task) => cell(task).length));
    return (task) => cell(task).padEnd(width);
  };
  const [id, state, cost] = [
    column((task) => task.id),
    column(statusLabel),
    column((task) => (task.metered ? dollars(task.usage.usd) : NOT_METERED)),
  ];
  // A model is news in a list whose tasks are not all on the same one.
  const isMixed = new Set(tasks.map(({ provider, model }) => `${provider} ${model}`)).size > 1;
  const remark = (text: string | null, style: Style = "dim"): string =>
    text ? styled(`  ${text}`, style) : "";
  const remarks = (task: TaskView): string =>
    remark(agentNews(task)) +
    remark(modelNews(task, isMixed ? {} : task)) +
    remark(task.drift?.behind ? driftLine(task.drift) : null) +
    remark(overlapLabel(task), task.conflicts.length > 0 ? "red" : "dim");
  return tasks.flatMap((task) => [
    `${id(task)}  ${styled(state(task), STATE_STYLES[task.state])}  ${cost(task)}  ${styled(task.title)}${partsOf(task)}${remarks(task)}`,
    ...(task.reason ? [styled(indented(" ".repeat(id(task).length + 2), task.reason), "dim")] : []),
  ]);
}

function partsOf({ subtasks, attempts, kind }: TaskView): string {
  if (kind === "race") return ` (${raceProgress(attempts)})`;
  return subtasks.length > 0 ? ` (${progressOf(subtasks)})` : "";
}

export function taskReport(task: TaskView, extras?: TaskExtras): string[] {
  const facts = taskFacts(task, extras);
  facts.base = facts.base.map((drift) => `${drift}: pitwall sync ${task.id}`);
  if (task.changedTests) facts.tests.push(`Accept them with \`pitwall approve ${task.id}\`, or by landing.`);
  const rows = Object.entries(facts).flatMap(([name, lines]) =>
    lines.length > 0
      ? [styled(indented(`  ${name}`.padEnd(11), lines.join("\n")), name === "conflict" ? "red" : undefined)]
      : [],
  );
  const heading = `${task.id}  ${styled(statusLabel(task), STATE_STYLES[task.state])}  ${styled(task.title, "bold")}`;
  return [heading, ...rows, ...(task.result ? ["", styled(task.result)] : [])];
}

export function approvalReport({
  id,
  task,
  subtask,
  kind,
  subject,
  detail,
  reason,
  cwd,
  always,
  options = [],
  reasoning,
}: ApprovalView): string[] {
  return [
    styled(
      `${id}  ${task}${subtask ? `/${subtask}` : ""} wants to ${APPROVAL_VERBS[kind]}${cwd ? `, in ${cwd}` : ""}:`,
      "yellow",
    ),
    // Marked on every line, so that a command cannot pass part of itself off as pitwall's words.
    styled(
      [subject, ...(detail ? [detail] : []), ...options.map((text, at) => `${at + 1}. ${text}`)]
        .join("\n")
        .replace(/^/gm, "  | "),
      "bold",
    ),
    styled(`  ${reason}`),
    ...(always.length > 0 ? [styled(`  "Always" would allow: ${always.join("; ")}`, "dim")] : []),
    ...reasoningLines(reasoning),
  ];
}

/** Labelled on every line, so that none passes for a line of the plan. */
export function reasoningLines(reasoning: string | undefined): string[] {
  return reasoning?.split("\n").map((line) => styled(`  Planner > ${line}`)) ?? [];
}

/** Long command output keeps only its last `outputLines`. */
export function entryLines(entry: LogEntry, outputLines = Infinity, stream?: NodeJS.WriteStream): string[] {
  const told = narrate(entry);
  if (!told) return [];
  const { prefix, style } = VOICES[told.voice];
  const lines = told.text.trimEnd().split("\n");
  const hidden = told.voice === "output" ? lines.length - outputLines : 0;
  const shown = hidden > 1 ? [`(${hidden} lines before these)`, ...lines.slice(hidden)] : lines;
  return [
    styled(
      indented(`${entry.ofSubtask ? `[${entry.ofSubtask}] ` : ""}${prefix}`, shown.join("\n")),
      style,
      stream,
    ),
  ];
}

function indented(prefix: string, text: string): string {
  return prefix + text.replaceAll("\n", `\n${" ".repeat(prefix.length)}`);
}

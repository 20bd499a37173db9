import { isCoordinating, type SubtaskView, subtaskViews } from "../../protocol/plan.ts";
import { progressOf } from "../../protocol/present/status.ts";
import {
  approvalsOf,
  executionOf,
  sessionOf,
  type State,
  type Step,
  type Task,
} from "../../protocol/state.ts";
import type { TaskState } from "../../protocol/task-states.ts";
import { headline } from "../../protocol/text.ts";
import type { PaneFrame } from "../../protocol/wire.ts";
import { type Colour, dim, styled } from "../text/style.ts";

/** Each state has a shape of its own, so colour never carries it alone. */
export const LOOKS: Record<TaskState, { mark: string; colour: Colour }> = {
  queued: { mark: "○", colour: "blue" },
  running: { mark: "●", colour: "cyan" },
  waiting: { mark: "◆", colour: "yellow" },
  paused: { mark: "‖", colour: "magenta" },
  done: { mark: "✓", colour: "green" },
  failed: { mark: "✗", colour: "red" },
  cancelled: { mark: "–", colour: "blue" },
};

export function subtaskMark(state: SubtaskView["state"]): string {
  if (state === "open") return dim("·");
  return state === "blocked" ? styled("⊘", "red") : styled(LOOKS[state].mark, LOOKS[state].colour);
}

/** What the agent is doing, or why it is not, in words that follow the name of the state. */
export function activityOf(engine: State, task: Task, frame: PaneFrame | undefined): string {
  const execution = executionOf(engine, task);
  const [approval] = approvalsOf(engine, task);
  if (execution?.attached) return "a person has the shell";
  if (approval) return "asks you";
  if (frame?.progress) return frame.progress;
  if (frame?.waiting) return "a program waits for input";
  if (task.waitsFor === "turn") return "your turn";
  if (task.state === "done") {
    if (task.mode === "question") return "answered";
    const landed = task.head !== null && task.landed === task.head;
    return `${task.verified ? "verified" : "not verified"}${landed ? ", landed" : ""}`;
  }
  if (task.reason !== null) return task.reason;
  if (task.state !== "running") return "";
  if (isCoordinating(task)) return progressOf(subtaskViews(engine, task));
  if (!execution?.step) return execution?.workspace === "ready" ? "working" : "starting";
  return stepInWords(execution.step, sessionOf(engine, task)?.calls[0]?.name, frame);
}

function stepInWords({ kind, label }: Step, tool: string | undefined, frame: PaneFrame | undefined): string {
  const what = headline(label, 200);
  switch (kind) {
    case "model":
      if (label) return `writing ${label}`;
      return frame?.text && !frame.thinking ? "writing" : "thinking";
    case "setup":
      return `setting up: ${what}`;
    case "check":
      return `checking: ${what}`;
    case "tool":
      return tool === "bash" ? `$ ${what}` : what;
  }
}

export function duration(milliseconds: number): string {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  if (seconds < 60) return `${seconds}s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes}m` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

/** A moment in local time, such as "14:02", "yesterday 14:02" or "3 Mar 14:02". */
export function timeOf(at: number, now: number): string {
  const date = new Date(at);
  const time = date.toTimeString().slice(0, 5);
  const day = new Date(now);
  if (date.toDateString() === day.toDateString()) return time;
  day.setDate(day.getDate() - 1);
  if (date.toDateString() === day.toDateString()) return `yesterday ${time}`;
  return `${date.getDate()} ${date.toDateString().slice(4, 7)} ${time}`;
}

import { DEFAULT_AGENT } from "../commands/agents.ts";
import { isShippedAgent, PROGRAM_TITLES } from "../hosted.ts";
import { attemptViews } from "../attempts.ts";
import { changedNothing } from "../landing.ts";
import { modelInWords } from "../models.ts";
import { isCoordinating, type SubtaskView, subtaskViews } from "../plan.ts";
import { DEFAULT_PROVIDER, PROVIDERS } from "../providers.ts";
import {
  approvalsOf,
  executionOf,
  type OpenCall,
  runningCalls,
  sessionOf,
  type State,
  type Step,
  type Task,
} from "../state.ts";
import { headline, plural } from "../text.ts";
import type { Drift, ModelView, TaskView } from "../views.ts";
import type { PaneFrame } from "../wire.ts";
import { actionsOf, kindName } from "./actions.ts";
import { raceProgress } from "./attempts.ts";
import { callLine } from "./narration.ts";

// A task's status in the words that every channel uses. All of it is raw text: pass it through `printable`.

const MAX_STEP_LENGTH = 200;
const MAX_QUESTION_LENGTH = 24;

/** Such as "running", "your turn", "done, no check" or "landed, archived". */
export function statusLabel(task: Task | TaskView): string {
  return statusWords(task).join(", ");
}

/** The parts of `statusLabel`, for a channel that styles the first one. */
export function statusWords(task: Task | TaskView): string[] {
  if (task.waitsFor === "turn") return ["your turn"];
  if (task.waitsFor === "pick") return ["your pick"];
  return [
    ...(task.state === "done" ? doneWords(task) : [task.state]),
    ...(task.archived ? ["archived"] : []),
  ];
}

/** What the agent is doing, or why it is not. Empty where the status says it all, as for a done task. */
export function activityOf(state: State, task: Task, frame?: PaneFrame): string {
  const execution = executionOf(state, task);
  if (execution?.attached) return "a person has the shell";
  if (approvalsOf(state, task).length > 0) return "asks you";
  if (frame?.progress) return frame.progress;
  if (frame?.waiting) return "a program waits for input";
  // Only a program in its own interface has several reasons to give the turn.
  if (task.waitsFor === "turn" && kindName(task) !== "terminal") return "";
  if (task.waitsFor === "pick" || task.state === "done") return "";
  if (task.reason !== null) return task.reason;
  if (task.state !== "running") return "";
  if (isCoordinating(task))
    return task.race ? raceProgress(attemptViews(state, task)) : progressOf(subtaskViews(state, task));
  if (!execution?.step) return execution?.workspace === "ready" ? "working" : "starting";
  return describeStep(execution.step, runningCalls(sessionOf(state, task)), frame);
}

/** A warning for a task that is less isolated than a sandbox should keep it. */
export function exposureOf({ binding, networkOpen }: Task): string | null {
  if (binding.sandbox.backend === "none") return "no sandbox";
  return networkOpen ? "open network" : null;
}

/** Such as "gpt-5.5 (openai)". The default provider goes without saying. */
export function modelLabel({ provider, model }: Pick<ModelView, "provider" | "model">): string {
  return provider === DEFAULT_PROVIDER ? model : modelInWords({ provider, name: model });
}

/** What a task is on. Null if that is the `usual` model, which by default is pitwall's own choice. */
export function modelNews(
  on: ModelView,
  usual: Partial<ModelView> = {
    provider: DEFAULT_PROVIDER,
    model: PROVIDERS[DEFAULT_PROVIDER].defaultModel ?? "",
  },
): string | null {
  if (on.terminal) return null;
  if (on.onFallback) return `fallback ${modelLabel(on)}`;
  return on.provider === usual.provider && on.model === usual.model ? null : modelLabel(on);
}

/** Such as "Codex", "quick (Codex)" or "Claude Code, in its own interface". Null for pitwall's own, default agent. */
export function agentNews({ agent, program, terminal }: ModelView): string | null {
  const title = program !== null && isShippedAgent(program) ? PROGRAM_TITLES[program] : null;
  if (title === null) return agent === DEFAULT_AGENT ? null : agent;
  return `${agent === program ? title : `${agent} (${title})`}${terminal ? ", in its own interface" : ""}`;
}

export function driftLine({ behind, of }: Drift): string {
  return `${plural(behind, "commit")} behind ${of}`;
}

export function progressOf(subtasks: SubtaskView[]): string {
  return `${subtasks.filter(({ state }) => state === "done").length} of ${subtasks.length} subtasks done`;
}

/** One line for each subtask, and one more for a reason. */
export function planLines(subtasks: SubtaskView[]): string[] {
  const width = Math.max(...subtasks.map(({ id }) => id.length));
  return subtasks.flatMap(({ id, state, title, reason }) => [
    `${state.padEnd(9)} ${id.padEnd(width)}  ${title}`,
    ...(reason ? [`${" ".repeat(10)}${reason}`] : []),
  ]);
}

function doneWords(task: Task | TaskView): string[] {
  if (actionsOf(task).answers) return ["answered"];
  if ("head" in task ? task.head !== null && task.landed === task.head : task.landed) return ["landed"];
  const hasWork = actionsOf(task).lands || kindName(task) === "attempt";
  if (hasWork && ("head" in task ? changedNothing(task) : task.changedNothing)) return ["done", "no changes"];
  if (task.verified) return ["done", "verified"];
  if (kindName(task) === "environment") return ["done"];
  return ["done", task.check === null && !task.changedTests ? "no check" : "not verified"];
}

function describeStep({ kind, label }: Step, calls: OpenCall[], frame: PaneFrame | undefined): string {
  const what = headline(label, MAX_STEP_LENGTH);
  switch (kind) {
    case "model":
      if (label) return `writing ${label}`;
      return frame?.text && !frame.thinking ? "writing" : "thinking";
    case "setup":
      return `setting up: ${what}`;
    case "check":
      return `checking: ${what}`;
    case "tool":
      return calls.length > 1
        ? `${calls.length} at once: ${headline(calls.map(describeCall).join(" | "), MAX_STEP_LENGTH)}`
        : (calls.map(describeCall)[0] ?? what);
  }
}

function describeCall({ name, summary, helper }: OpenCall): string {
  const doing = headline(helper?.doing.join("; ") ?? "", MAX_STEP_LENGTH);
  const line = callLine({ name, summary: headline(summary, doing ? MAX_QUESTION_LENGTH : MAX_STEP_LENGTH) });
  return doing ? `${line} (${doing})` : line;
}

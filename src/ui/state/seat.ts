import { childrenOf } from "../../protocol/plan.ts";
import { actionsOf } from "../../protocol/present/actions.ts";
import { type Approval, approvalsOf, isActive, type State, type Task } from "../../protocol/state.ts";
import type { Chat } from "./dialogs.ts";
import { textOf } from "./draft.ts";
import { selectedTask } from "./selection.ts";
import type { CockpitState } from "./store.ts";

// The seat is a task's message form under its conversation, which opens by itself and stays open.

/** Set while a message form is open, whether or not it is the seat. */
export function chatOf({ dialog }: CockpitState): Chat | undefined {
  return dialog?.kind === "form" ? dialog.chat : undefined;
}

export function isSeated(state: CockpitState): boolean {
  return chatOf(state)?.isSeat === true;
}

/** The task that the open message form writes to. */
export function addressee(state: CockpitState): Task | undefined {
  return state.engine.tasks[chatOf(state)?.task ?? ""];
}

/** The task that is zoomed on its conversation. */
export function conversationTask(state: CockpitState): Task | undefined {
  return state.zoom?.view.name === "Conversation" && !state.inbox ? selectedTask(state) : undefined;
}

export function questionOf(engine: State, task: Task): Approval | undefined {
  return approvalsOf(engine, task).find(({ kind }) => kind === "question");
}

/** The approval in focus is the question that the seat would answer, so both are shown. */
export function isAnswering(state: CockpitState): boolean {
  const task = isSeated(state) ? addressee(state) : undefined;
  const question = task && questionOf(state.engine, task);
  return question !== undefined && question.id === state.approvalFocus?.approval;
}

/** Whether a message is what the task needs next. */
export function waitsForMessage(engine: State, task: Task): boolean {
  if (task.state === "done") return actionsOf(task).answers && !task.archived;
  return task.waitsFor === "turn" || task.waitsFor === "instruction" || !!questionOf(engine, task);
}

/** False once a key is the likelier next step, as for a task that is paused or ready to land. */
export function isInConversation(engine: State, task: Task): boolean {
  if (task.waitsFor === "pick") return false;
  return isActive(task.state) || task.state === "waiting" || waitsForMessage(engine, task);
}

export function hasQueuedMessage(engine: State, task: Task): boolean {
  return [task, ...childrenOf(engine, task)].some(({ messages }) =>
    messages.some(({ kind }) => kind === "instruction"),
  );
}

/** What the person has written to a task, and not yet sent. */
export function draftTo({ drafts }: CockpitState, task: Task): string {
  const draft = drafts[task.id]?.text;
  return draft ? textOf(draft) : "";
}

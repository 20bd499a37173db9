import { UsageError } from "../../protocol/failure.ts";
import { ownerOf } from "../../protocol/plan.ts";
import { actionsOf, kindName } from "../../protocol/present/actions.ts";
import { agentNews, modelLabel } from "../../protocol/present/status.ts";
import { approvalsOf, type Task } from "../../protocol/state.ts";
import { ApprovalMode } from "../../protocol/values.ts";
import { modelView } from "../../protocol/views.ts";
import { APPROVAL_LABELS } from "../render/approval.ts";
import { activeForm, isCustomCommand, messageField, type SlashCommand } from "../state/dialogs.ts";
import { keyOf } from "../state/keymap.ts";
import { memoize } from "../state/memo.ts";
import {
  conversationTask,
  draftTo,
  hasQueuedMessage,
  isSeated,
  questionOf,
  waitsForMessage,
} from "../state/seat.ts";
import type { Cockpit, CockpitState } from "../state/store.ts";
import { dim, safeLine, styled } from "../text/lines.ts";
import { chooseApprovalMode, finishCycling, openApprovalModeForm } from "./approval-mode.ts";
import { openForm } from "./dialogs.ts";
import { acknowledge } from "./feedback.ts";
import { openModelForm } from "./models.ts";
import { zoomOn } from "./navigation.ts";
import { updateViewState } from "./sheet.ts";
import { openActForm, sendMessage, setMode, taskCommand } from "./task.ts";
import { openFork, openRewind, returnToDraft, rewindLastMessage } from "./turns.ts";

// The form for messages to a task, and its slash commands.

interface BuiltIn extends Omit<SlashCommand, "hint"> {
  /** Completion offers it only where this holds. */
  applies?: (task: Task) => boolean;
  /** It may be followed by one word. */
  takesWord?: boolean;
  run: (cockpit: Cockpit, task: Task, word: string) => Promise<void> | void;
}

const BUILT_INS: BuiltIn[] = [
  { name: "model", description: "Change the model", takesWord: true, run: changeModel },
  { name: "approvals", description: "Change how much it asks", takesWord: true, run: changeApprovals },
  {
    name: "pair",
    description: "Take turns with the agent",
    applies: (task) => leadsTo(task, "pairing"),
    run: (cockpit, task) => workAs(cockpit, task, "pairing"),
  },
  {
    name: "hands-off",
    description: "Let it go on alone, to a checked commit",
    applies: (task) => leadsTo(task, "hands-off"),
    run: (cockpit, task) => workAs(cockpit, task, "hands-off"),
  },
  {
    name: "finish",
    description: "Commit and check",
    applies: (task) => actionsOf(task).takesTurns,
    run: taskCommand("task.finish"),
  },
  { name: "undo", description: "Take your last message back", run: undo },
  {
    name: "rewind",
    description: "Go back to an earlier turn",
    run: (cockpit, task) => openRewind(cockpit, task),
  },
  {
    name: "fork",
    description: "Start a new task from a turn",
    run: (cockpit, task) => openFork(cockpit, task),
  },
  { name: "diff", description: "Show the changes", run: showChanges },
];

/** Under the conversation of a task that answers each message, this is the seat. Elsewhere it closes once sent. */
export function openMessageForm(
  cockpit: Cockpit,
  task: Task,
  title = `Message to ${task.alias} ${task.title}`,
): void {
  const state = cockpit.store.getState();
  const { answers, takesTurns } = actionsOf(task);
  const converses = answers || takesTurns || waitsForMessage(state.engine, task);
  openChat(cockpit, task, title, converses && conversationTask(state)?.id === task.id);
}

export function openSeat(cockpit: Cockpit, task: Task): void {
  openChat(cockpit, task, `Message to ${task.alias} ${task.title}`, true);
}

/** The message returns to the draft, before anything that is there. */
export async function takeBack(cockpit: Cockpit, task: Task): Promise<void> {
  const { text, images, addresses, ...outcome } = await cockpit.client.request("task.takeBack", {
    task: task.id,
  });
  returnToDraft(cockpit, task, { takenBack: [text], images, addresses });
  const { dialog } = cockpit.store.getState();
  if (dialog === null || (dialog.kind === "form" && dialog.sending)) openMessageForm(cockpit, task);
  acknowledge(cockpit, outcome, `Taken back: ${task.alias} had not read it.`);
}

/** A message that the agent has read can only be rewound. */
export function undo(cockpit: Cockpit, task: Task): Promise<void> {
  const isQueued = hasQueuedMessage(cockpit.store.getState().engine, task);
  return (isQueued ? takeBack : rewindLastMessage)(cockpit, task);
}

function openChat(cockpit: Cockpit, opened: Task, title: string, isSeat: boolean): void {
  const taskIn = ({ engine }: CockpitState): Task => engine.tasks[opened.id] ?? opened;
  openForm(cockpit, {
    id: opened.id,
    title,
    task: opened.id,
    chat: { task: opened.id, isSeat },
    fields: (state) => [messageField("text", "Say", placeholderFor(state, taskIn(state)))],
    builtIns: (state) =>
      BUILT_INS.filter(({ applies }) => applies?.(taskIn(state)) ?? true).map((one) => ({
        ...one,
        hint: "",
      })),
    caption: (state) => captionFor(state, taskIn(state)),
    submit({ text = "" }) {
      // The seat takes the next message at once, which must not overtake this one.
      const queue = sendQueue(cockpit);
      const sent = queue.last.then(() => submit(cockpit, taskIn(cockpit.store.getState()), text));
      queue.last = sent.catch(() => undefined);
      return sent;
    },
  });
}

async function submit(cockpit: Cockpit, task: Task, text: string): Promise<void> {
  const { store, client } = cockpit;
  await finishCycling(cockpit);
  const [, name = "", ...words] = /^\/(\S+)\s*(\S*)\s*(\S*)/.exec(text) ?? [];
  const builtIn = BUILT_INS.find((one) => one.name === name);
  if (builtIn && !(await hasCustomCommand(cockpit, task, name))) {
    const [word = "", ...extra] = words.filter(Boolean);
    if (extra.length > 0 || (word && !builtIn.takesWord))
      throw new UsageError(
        `/${name} takes ${builtIn.takesWord ? "one word at most" : "nothing more"}. To send the words as they are, put a space before the slash.`,
      );
    await builtIn.run(cockpit, task, word);
    // The task then needs no more messages.
    const leaves = name === "finish" || name === "hands-off";
    if (leaves && isSeated(store.getState()) && !draftTo(store.getState(), task))
      store.setState({ dialog: null });
    return;
  }

  if (isSeated(store.getState())) updateViewState(cockpit, { cursor: null });
  const question = questionOf(store.getState().engine, task);
  const option = /^\d$/.test(text.trim()) ? Number(text) : 0;
  if (!question?.options?.[option - 1]) return sendMessage(cockpit, task, text);
  const outcome = await client.request("approval.answer", {
    approval: question.alias,
    answer: "once",
    option,
  });
  acknowledge(cockpit, outcome, `${question.alias} answered.`);
}

/** Asks the engine if the list that completes them has yet to arrive. */
async function hasCustomCommand({ store, client }: Cockpit, task: Task, name: string): Promise<boolean> {
  const commands =
    activeForm(store.getState())?.commands ??
    (await client.request("commands.list", { task: task.id })).commands;
  return isCustomCommand(commands, name);
}

function placeholderFor(state: CockpitState, task: Task): string {
  const { engine } = state;
  const options = questionOf(engine, task)?.options;
  if (options) return `A number from 1 to ${options.length}, or your own answer`;
  if (questionOf(engine, task)) return "Your answer";
  if (approvalsOf(engine, task).some(({ kind }) => kind === "plan"))
    return "What to change: this sends its plan back";
  if (hasQueuedMessage(engine, task)) return `${keyOf(state, "chat.recall")} takes the queued message back`;
  return "A message; @ names a file, / a command";
}

/** How the task works, and a request that the form covers. */
function captionFor(state: CockpitState, task: Task): [string, string] {
  const { engine, approvalFocus } = state;
  const on = modelView(task);
  const settings = on.terminal
    ? [agentNews(on), "no approvals of pitwall's"]
    : [agentNews(on), modelLabel(on), `${task.binding.policy.mode} approvals`, kindName(task)];
  const covered = Object.values(engine.approvals).filter(
    (approval) => approval !== questionOf(engine, task) && approval.kind !== "memory",
  );
  const request = covered.find(({ id }) => id === approvalFocus?.approval) ?? covered[0];
  const asks =
    request && `◆ ${engine.tasks[request.task]?.alias ?? ""} asks to ${APPROVAL_LABELS[request.kind]}`;
  return [
    dim(safeLine(settings.filter(Boolean).join(" · "))),
    asks ? styled(`${asks}: ${keyOf(state, "dialog.close")}`, "yellow", "bold") : "",
  ];
}

/** A task that waits for a message goes on waiting for it. */
async function changeModel(cockpit: Cockpit, task: Task, model: string): Promise<void> {
  const { engine } = cockpit.store.getState();
  const keepWaiting = waitsForMessage(engine, task);
  if (!model) return openModelForm(cockpit, task, keepWaiting);
  const { id, alias } = ownerOf(engine, task);
  const outcome = await cockpit.client.request("task.resume", { task: id, model, keepWaiting });
  acknowledge(cockpit, outcome, `Switched ${alias}.`);
}

async function changeApprovals(cockpit: Cockpit, task: Task, word: string): Promise<void> {
  if (!word) return openApprovalModeForm(cockpit, task);
  const { data: mode } = ApprovalMode.safeParse(word);
  if (!mode)
    throw new UsageError(`"${word}" is no approval mode. Give one of: ${ApprovalMode.options.join(", ")}.`);
  await chooseApprovalMode(cockpit, task, mode);
}

function leadsTo(task: Task, mode: "pairing" | "hands-off"): boolean {
  const { answers, switchesTo } = actionsOf(task);
  return answers || switchesTo === mode;
}

async function workAs(cockpit: Cockpit, task: Task, mode: "pairing" | "hands-off"): Promise<void> {
  if (actionsOf(task).answers) return openActForm(cockpit, task, mode);
  await setMode(cockpit, task, mode);
}

function showChanges(cockpit: Cockpit, task: Task): void {
  const changes = cockpit.store.getState().views.find(({ name }) => name === "Changes");
  zoomOn(cockpit, task.id, changes);
}

const sendQueue = memoize((): { last: Promise<unknown> } => ({ last: Promise.resolve() }));

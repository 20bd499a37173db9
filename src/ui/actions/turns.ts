import { addressesIn } from "../../protocol/attachments.ts";
import type { TakenBack } from "../../protocol/commands/turns.ts";
import type { Task } from "../../protocol/state.ts";
import { headline, plural } from "../../protocol/text.ts";
import { beforeLastMessage, type Turn, turnName } from "../../protocol/turns.ts";
import { activeSheet } from "../render/scene.ts";
import { type Choice, type FieldOption, messageField } from "../state/dialogs.ts";
import { withLatest } from "../state/history.ts";
import { blockAt, viewport } from "../state/sheet.ts";
import { type Cockpit, snapshotOf } from "../state/store.ts";
import { attachmentsOf, markAsGenerated, withHeldImages } from "./composer.ts";
import { openForm, prependToDraft } from "./dialogs.ts";
import { acknowledge, choose, hint, showWhenReady } from "./feedback.ts";
import { zoomOn } from "./navigation.ts";

// Rewinding a conversation to one of its turns, and forking a task from one.

const QUOTE_LENGTH = 50;

/** Asks about going to the end of `turn`, which is one of `turns`. */
type TurnForm = (cockpit: Cockpit, task: Task, turn: Turn, turns: Turn[]) => void;

const FILE_OPTIONS: Record<Turn["files"], FieldOption[]> = {
  same: [{ value: "keep", meaning: "No file has changed since." }],
  changed: [
    { value: "restore", meaning: "The files go back too, but for those that git ignores." },
    { value: "keep", meaning: "The files stay as they are, and the agent is told which differ." },
  ],
  merged: [{ value: "keep", meaning: "The files stay, since they hold your changes or a newer base." }],
};

export function openRewind(cockpit: Cockpit, task: Task): Promise<void> {
  return withTurn(cockpit, task, `Rewind ${task.alias} to`, openRewindForm);
}

export function openFork(cockpit: Cockpit, task: Task): Promise<void> {
  return withTurn(cockpit, task, `Fork ${task.alias} from`, openForkForm);
}

export function rewindLastMessage(cockpit: Cockpit, task: Task): Promise<void> {
  return showWhenReady(cockpit, cockpit.client.request("conversation.turns", { task: task.id }), (turns) => {
    const turn = beforeLastMessage(turns);
    if (turn) openRewindForm(cockpit, task, turn, turns);
    else hint(cockpit, `${task.alias} has no message of yours to take back.`);
  });
}

/** Takes the turn under the cursor. With the cursor anywhere else, the person picks one. */
function withTurn(cockpit: Cockpit, task: Task, title: string, open: TurnForm): Promise<void> {
  const seq = eventAtCursor(cockpit);
  return showWhenReady(cockpit, cockpit.client.request("conversation.turns", { task: task.id }), (turns) => {
    const pointed = seq === undefined ? undefined : turnAt(turns, seq);
    if (pointed) return open(cockpit, task, pointed, turns);
    const choices = turns.flatMap((turn): Choice[] => {
      const run = (): void => open(cockpit, task, turn, turns);
      const [message] = turn.messages;
      const own = { label: `${turn.number}  ${turn.summary}`, note: "", names: [String(turn.number)], run };
      return message ? [own, { label: `before you said: ${message.text}`, note: "", names: [], run }] : [own];
    });
    choose(cockpit, title, choices.reverse());
  });
}

function eventAtCursor(cockpit: Cockpit): number | undefined {
  const sheet = activeSheet(snapshotOf(cockpit));
  return sheet?.viewState.cursor ? blockAt(sheet.blocks, viewport(sheet).cursor)?.block.seq : undefined;
}

/** For one of the person's messages, the turn before the agent read it. */
function turnAt(turns: Turn[], seq: number): Turn | undefined {
  const before = turns.find(({ messages }) => messages.some((message) => message.seq === seq));
  return before ?? turns.findLast((turn) => turn.seq <= seq) ?? turns[0];
}

function openRewindForm(cockpit: Cockpit, task: Task, turn: Turn, turns: Turn[]): void {
  const later = turns.slice(turns.indexOf(turn));
  const [message, ...others] = later.flatMap(({ messages }) => messages);
  const losses = [
    later.length > 1 && `The agent forgets ${plural(later.length - 1, "turn")}.`,
    message && `"${headline(message.text, QUOTE_LENGTH)}" goes back into your draft.`,
    others.length > 0 && `Your history keeps ${plural(others.length, "later message")}.`,
  ].filter((sentence) => typeof sentence === "string");
  const options = FILE_OPTIONS[turn.files].map(({ value, meaning }) => ({
    value,
    meaning: [meaning, ...losses].join("\n"),
  }));
  openForm(cockpit, {
    id: `${task.id} rewind ${turn.number} ${turn.files}`,
    title: `Rewind ${task.alias} to ${turnName(turn.number)}: ${turn.summary}`,
    fields: [{ name: "files", label: "Files", initial: options[0]?.value, options }],
    async submit({ files }) {
      const params = { task: task.id, turn: turn.number, keepFiles: files === "keep" };
      const outcome = await cockpit.client.request("conversation.rewind", params);
      await untilShown(cockpit, outcome.seq);
      zoomOn(cockpit, task.id);
      returnToDraft(cockpit, task, outcome);
      acknowledge(cockpit, outcome, `Rewound ${task.alias} to ${turnName(turn.number)}.`);
    },
  });
}

/** The first message returns to the draft, and the others to the history. */
export function returnToDraft(
  cockpit: Cockpit,
  task: Task,
  { takenBack, images, addresses }: TakenBack,
): void {
  const [first, ...others] = takenBack;
  if (first === undefined) return;
  const quoted = takenBack
    .flatMap((text) => addressesIn(text) ?? [])
    .filter((each) => !addresses.includes(each));
  markAsGenerated(cockpit, quoted.join(" "));
  cockpit.store.setState(({ history }) => ({ history: withLatest(history, others) }));
  prependToDraft(cockpit, task.id, "text", withHeldImages(cockpit, first, images));
}

function openForkForm(cockpit: Cockpit, task: Task, turn: Turn): void {
  const field = messageField("text", "Say", "What the fork should do; empty, it waits for you");
  openForm(cockpit, {
    id: `${task.id} fork ${turn.number}`,
    title: `Fork ${task.alias} from ${turnName(turn.number)}: ${turn.summary}`,
    task: task.id,
    fields: [field],
    async submit({ text = "" }) {
      const message = text.trim() === "" ? {} : { text, ...attachmentsOf(cockpit, text) };
      const params = { task: task.id, turn: turn.number, ...message };
      const outcome = await cockpit.client.request("conversation.fork", params);
      await untilShown(cockpit, outcome.seq);
      zoomOn(cockpit, outcome.task.uid);
      acknowledge(cockpit, outcome, `Forked ${task.alias} as ${outcome.task.id}.`);
    },
  });
}

/** Events reach the store in batches, perhaps after the reply. The prompt opens at once only for a task that is seen to wait. */
function untilShown({ store }: Cockpit, seq: number): Promise<void> {
  return new Promise((resolve) => {
    if (store.getState().engine.seq >= seq) return resolve();
    const unsubscribe = store.subscribe(({ engine }) => {
      if (engine.seq < seq) return;
      unsubscribe();
      resolve();
    });
  });
}

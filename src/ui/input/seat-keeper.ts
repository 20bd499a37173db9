import type { Approval, Task } from "../../protocol/state.ts";
import { openSeat } from "../actions/chat.ts";
import { loadCompletions } from "../actions/dialogs.ts";
import { READING_TIME_MS } from "../state/keymap.ts";
import {
  addressee,
  conversationTask,
  draftTo,
  isInConversation,
  isSeated,
  questionOf,
  waitsForMessage,
} from "../state/seat.ts";
import { focusOn } from "../state/selection.ts";
import type { Cockpit, CockpitState } from "../state/store.ts";

/** The keyboard changes hands only after a pause of this length, which outlasts the delay of any key. */
export const HANDOVER_PAUSE_MS = 1200;

/** Opens the seat when a zoomed task waits for a message, and closes it for an approval, but never between two keys. */
export class SeatKeeper {
  /** What the person has chosen in this conversation. A new turn undoes "keys". */
  private choice: "seat" | "keys" | null = null;
  /** The approvals that were there when they came to the conversation, or last opened the seat. */
  private known: Record<string, Approval> = {};
  /** When the seat last opened unasked. */
  private offeredAt = -Infinity;
  private waiting: { to: "open" | "close"; cancelTimer: () => void } | null = null;
  private before: CockpitState;
  private readonly unsubscribe: () => void;

  constructor(private readonly cockpit: Cockpit) {
    this.before = cockpit.store.getState();
    this.unsubscribe = cockpit.store.subscribe(() => this.update());
  }

  /** Call before each key is handled. One that comes just before or after the seat opens unasked is a command. */
  onKey(): void {
    const { store, host } = this.cockpit;
    if (this.waiting?.to === "open") this.choice = "keys";
    const isTooSoon = Math.abs(host.now() - this.offeredAt) < READING_TIME_MS;
    this.offeredAt = -Infinity;
    if (isTooSoon && isSeated(store.getState())) store.setState({ dialog: null });
  }

  stop(): void {
    this.unsubscribe();
    this.stopWaiting();
  }

  private update(): void {
    const [state, before] = [this.cockpit.store.getState(), this.before];
    this.before = state;
    const [task, was] = [conversationTask(state), conversationTask(before)];
    const hasArrived = task?.id !== was?.id;
    const hasSatDown = isSeated(state) && !isSeated(before);
    if (hasArrived || hasSatDown) this.known = state.engine.approvals;
    if (hasArrived) this.choice = null;
    else if (hasSatDown) this.choice = "seat";
    else if (isSeated(before) && !state.dialog && this.choice === "seat") this.choice = "keys";
    else if (task && was && this.choice === "keys" && isNewTurn(state, task, before, was)) this.choice = null;

    if (isSeated(state)) return this.keep(state, task, before);
    if (!task || !this.mayOpen(state, task)) return this.stopWaiting();
    // Zooming in asks for the seat. So does closing a dialog that was opened from it, or that left a draft.
    const returns = !!before.dialog && (this.choice === "seat" || draftTo(state, task) !== "");
    const isAsked = hasArrived ? !before.zoom || before.inbox : returns;
    if (!isAsked && !this.isQuiet("open")) return;
    this.stopWaiting();
    if (!isAsked) this.offeredAt = this.cockpit.host.now();
    openSeat(this.cockpit, task);
  }

  private keep(state: CockpitState, task: Task | undefined, before: CockpitState): void {
    if (!task || task !== addressee(state) || isCovered(state)) return this.giveWay();
    const isEmpty = draftTo(state, task) === "";
    const was = before.engine.tasks[task.id] ?? task;
    // The agent may have made files.
    if (isNewTurn(state, task, before, was)) loadCompletions(this.cockpit, task.id, task.id);
    if (isEmpty && isInConversation(before.engine, was) && !isInConversation(state.engine, task))
      return this.giveWay();
    const request = isEmpty ? this.newRequest(state, task) : undefined;
    if (request) return this.isQuiet("close") ? this.giveWay(request) : undefined;
    this.stopWaiting();
    const question = questionOf(state.engine, task);
    if (question && question.id !== state.approvalFocus?.approval)
      this.cockpit.store.setState({ approvalFocus: focusOn(question) });
  }

  /** Closes the seat, which is not the person's choice of the keys. */
  private giveWay(request?: Approval): void {
    const { choice } = this;
    this.stopWaiting();
    this.choice = "keys";
    this.cockpit.store.setState({ dialog: null, ...(request && { approvalFocus: focusOn(request) }) });
    this.choice = choice;
  }

  private mayOpen(state: CockpitState, task: Task): boolean {
    if (state.dialog || state.terminalReleased || isCovered(state) || this.newRequest(state, task))
      return false;
    if (this.choice === "seat") return isInConversation(state.engine, task);
    // Someone who has scrolled back is reading, with the keys.
    return this.choice === null && waitsForMessage(state.engine, task) && !state.zoom?.viewState.cursor;
  }

  private newRequest({ engine }: CockpitState, task: Task): Approval | undefined {
    return Object.values(engine.approvals).find(
      (approval) => !(approval.id in this.known) && approval !== questionOf(engine, task),
    );
  }

  /** If the person has only just pressed a key, looks again when they may have paused. */
  private isQuiet(to: "open" | "close"): boolean {
    const { store, host } = this.cockpit;
    const left = HANDOVER_PAUSE_MS - Math.abs(host.now() - store.getState().lastKeyAt);
    if (left <= 0) return true;
    if (this.waiting?.to === to) return false;
    this.stopWaiting();
    const cancelTimer = host.after(left, () => {
      this.waiting = null;
      this.update();
    });
    this.waiting = { to, cancelTimer };
    return false;
  }

  private stopWaiting(): void {
    this.waiting?.cancelTimer();
    this.waiting = null;
  }
}

function isNewTurn(state: CockpitState, task: Task, before: CockpitState, was: Task): boolean {
  return waitsForMessage(state.engine, task) && !waitsForMessage(before.engine, was);
}

function isCovered({ pager, zoom }: CockpitState): boolean {
  return !!(pager ?? zoom?.viewState.search ?? zoom?.viewState.mark);
}

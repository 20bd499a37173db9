import { focusedField } from "../actions/composer.ts";
import { hint } from "../actions/feedback.ts";
import { sceneOf } from "../render/scene.ts";
import { KEY_DELAY_MS, type KeyBinding, keyOf, READING_TIME_MS, REPEAT_DELAY_MS } from "../state/keymap.ts";
import type { Cockpit } from "../state/store.ts";
import { keyName } from "../terminal/key-names.ts";
import type { Key } from "../terminal/keys.ts";

/** After text was detected, keys are ignored until a pause of this length. */
export const TEXT_PAUSE_MS = 1500;

/** Keys that focus or scroll an approval, and how soon after each an answer is accepted. */
const ANSWER_GAP_MS: Record<string, number> = {
  ...Object.fromEntries(
    ["inbox.open", "inbox.next", "inbox.previous", "go.down", "go.up"].map((id) => [id, READING_TIME_MS]),
  ),
  "inbox.more": 0,
};

interface Pending {
  key: Key;
  binding: KeyBinding;
  run: () => void;
  cancelTimer: () => void;
}

/**
 * Tells a command key from text that is typed with no form open. A word's first letter looks like a command
 * until the second arrives, so a binding with `delayMs` waits that long for another letter before it acts.
 */
export class TypingGuard {
  private pending: Pending | null = null;
  private last = { name: "", at: -Infinity };
  private isRepeat = false;
  /** The latest key that may be part of a word, and how long the word's next letter may take. */
  private letter = { name: "", at: -Infinity, gap: 0 };
  /** When the latest unbound letter came. */
  private strayAt = -Infinity;
  /** When the latest key came that is known to be text. */
  private textAt = -Infinity;

  constructor(private readonly cockpit: Cockpit) {}

  /** Call for every key, before anything else. Returns false if the key must be ignored. */
  admits(key: Key): boolean {
    const isSame = key.name === this.last.name;
    this.isRepeat = isSame && this.since(this.last.at) < REPEAT_DELAY_MS;
    this.last = { name: key.name, at: this.cockpit.host.now() };

    const pending = this.pending;
    if (pending) {
      // The key is held down, or was pressed again during its delay.
      if (isSame) {
        if (!isConsent(pending.binding)) this.typed();
        return false;
      }
      this.stop();
      if (isText(key) || (isConsent(pending.binding) && key.name === "enter")) return this.dropText();
      if (!isConsent(pending.binding)) pending.run();
      else {
        hint(this.cockpit, `${keyName(pending.key.name)} was taken back, as another key followed it.`);
        if (key.name === "escape") return false;
      }
    }
    if (this.since(this.textAt) >= TEXT_PAUSE_MS) return true;
    // Pressing one key again and again must get through in the end.
    if (isSame && !this.isRepeat) {
      this.typed();
      return false;
    }
    if (isText(key) || key.name === "enter" || key.inBurst) return this.dropText();
    this.textAt = -Infinity;
    return true;
  }

  /** For a key that went into a draft or the palette. */
  typed(gap = KEY_DELAY_MS.consent): void {
    this.letter = { ...this.last, gap };
  }

  /** For an unbound key. One alone is a typo, but after another letter it is text. */
  stray(key: Key): void {
    if (!isText(key)) return;
    if (key.inBurst || this.followsLetter(key)) this.dropText();
    this.strayAt = this.last.at;
    this.typed();
  }

  /** Calls `run` after the binding's delay, if it has one, unless the key turns out to be text. */
  act(binding: KeyBinding, key: Key, run: () => void): void {
    const { store, host } = this.cockpit;
    const delayMs = isText(key) ? (binding.delayMs ?? 0) : 0;
    const inWord =
      delayMs > 0 &&
      ((this.since(this.strayAt) < delayMs && key.name !== this.letter.name) ||
        (isConsent(binding) && key.inBurst) ||
        (binding.answers === true && this.followsLetter(key)));
    const gap = ANSWER_GAP_MS[binding.id];
    if (isText(key) || store.getState().dialog?.kind === "form")
      this.typed(gap !== 0 && this.followsLetter(key) ? undefined : gap);

    if (inWord) return void this.dropText();
    if (binding.answers && this.isRepeat) return hint(this.cockpit, "Wait a moment, then press again.");
    if (binding.ready?.(this.cockpit) === false) return;
    if (delayMs === 0) return run();

    const target = this.target(binding);
    const runIfUnchanged = (): void => {
      if (this.target(binding).every((part, index) => part === target[index])) run();
      else hint(this.cockpit, `${keyName(key.name)} did nothing, as the screen changed under it.`);
    };
    const cancelTimer = host.after(delayMs, () => {
      this.pending = null;
      runIfUnchanged();
    });
    this.pending = { key, binding, run: runIfUnchanged, cancelTimer };
    if (isConsent(binding)) hint(this.cockpit, `${keyName(key.name)}… Any other key takes it back.`);
  }

  /** Cancels a key that is waiting out its delay. */
  stop(): void {
    this.pending?.cancelTimer();
    this.pending = null;
  }

  private target({ answers }: KeyBinding): unknown[] {
    const state = this.cockpit.store.getState();
    return [state.dialog, answers ? sceneOf(state)?.approval?.request.id : state.selected];
  }

  private followsLetter({ name }: Key): boolean {
    return name !== this.letter.name && this.since(this.letter.at) < this.letter.gap;
  }

  /** Absolute, because the clock may have been set back. */
  private since(time: number): number {
    return Math.abs(this.cockpit.host.now() - time);
  }

  private dropText(): false {
    const { store } = this.cockpit;
    const state = store.getState();
    this.textAt = this.last.at;
    this.typed();
    // An earlier letter of the text may have opened a dialog, which a later Enter or y would confirm.
    const isChoice =
      state.dialog?.kind === "form" && state.dialog.focus === 0 && focusedField(state)?.options;
    if (isChoice || state.dialog?.kind === "confirmation") store.setState({ dialog: null });
    const where = store.getState().dialog
      ? "This field takes none."
      : `${keyOf(state, "task.message")} writes a message.`;
    hint(this.cockpit, `That looks like text, and is ignored until you pause. ${where}`);
    return false;
  }
}

const isText = ({ name, text }: Key): boolean => text !== "" || ["backspace", "ctrl+j"].includes(name);

const isConsent = ({ answers, id }: KeyBinding): boolean => answers === true || id === "dialog.yes";

import { READING_TIME_MS, REPEAT_DELAY_MS } from "../actions/approval.ts";
import { focusedField } from "../actions/composer.ts";
import { hint } from "../actions/report.ts";
import { sceneOf } from "../scene.ts";
import type { Cockpit } from "../store.ts";
import { type Binding, SILENCE } from "./bindings/binding.ts";
import { keyName, keyOf } from "./key-names.ts";
import type { Key } from "./keys.ts";

/** Running text is over after a pause of this length. */
export const TEXT_PAUSE_MS = 1500;

/** Keys that bring a request forward or scroll it, and how soon after one of them an answer may come. */
const BEFORE_AN_ANSWER: Record<string, number> = {
  ...Object.fromEntries(
    ["inbox.open", "inbox.next", "inbox.previous", "go.down", "go.up"].map((id) => [id, READING_TIME_MS]),
  ),
  "inbox.more": 0,
};

interface Pending {
  key: Key;
  binding: Binding;
  run: () => void;
  cancelTimer: () => void;
}

const isText = ({ name, text }: Key): boolean => text !== "" || ["backspace", "ctrl+j"].includes(name);
const isConsent = ({ answers, id }: Binding): boolean => answers === true || id === "dialog.yes";

/**
 * Tells a key that is meant as a command from a letter of text that is typed with no draft open. A word's first
 * letter looks like a command until the second comes, so a key that matters waits for silence before it acts.
 */
export class TypingGuard {
  readonly #cockpit: Cockpit;
  #pending: Pending | null = null;
  #last = { name: "", at: -Infinity };
  #isRepeat = false;
  /** The latest key that may be part of a word, and how long the word's next letter may take. */
  #letter = { name: "", at: -Infinity, gap: 0 };
  /** The latest letter that meant nothing. */
  #strayAt = -Infinity;
  /** The latest key of what is known to be text. */
  #textAt = -Infinity;

  constructor(cockpit: Cockpit) {
    this.#cockpit = cockpit;
  }

  /** Sees each key first. False for one that must do nothing. */
  admits(key: Key): boolean {
    const isSame = key.name === this.#last.name;
    this.#isRepeat = isSame && this.#since(this.#last.at) < REPEAT_DELAY_MS;
    this.#last = { name: key.name, at: this.#cockpit.host.now() };

    const pending = this.#pending;
    if (pending) {
      // Held down, or pressed again by someone who will not wait.
      if (isSame) {
        if (!isConsent(pending.binding)) this.typed();
        return false;
      }
      this.stop();
      if (isText(key) || (isConsent(pending.binding) && key.name === "enter")) return this.#dropText();
      if (!isConsent(pending.binding)) pending.run();
      else {
        hint(this.#cockpit, `${keyName(pending.key.name)} was taken back, as another key followed it.`);
        if (key.name === "escape") return false;
      }
    }
    if (this.#since(this.#textAt) >= TEXT_PAUSE_MS) return true;
    // Pressing one key again and again must get through in the end.
    if (isSame && !this.#isRepeat) {
      this.typed();
      return false;
    }
    if (isText(key) || key.name === "enter" || key.inBurst) return this.#dropText();
    this.#textAt = -Infinity;
    return true;
  }

  /** For a key that went into a draft or the palette. */
  typed(gap = SILENCE.consent): void {
    this.#letter = { ...this.#last, gap };
  }

  /** For a key that means nothing here. One alone is a slip, and after another it is text. */
  stray(key: Key): void {
    if (!isText(key)) return;
    if (key.inBurst || this.#followsLetter(key)) this.#dropText();
    this.#strayAt = this.#last.at;
    this.typed();
  }

  /** Calls `run` at once, after the silence that the binding asks for, or never. */
  act(binding: Binding, key: Key, run: () => void): void {
    const { store, host } = this.#cockpit;
    const silence = isText(key) ? (binding.silence ?? 0) : 0;
    const inWord =
      silence > 0 &&
      ((this.#since(this.#strayAt) < silence && key.name !== this.#letter.name) ||
        (isConsent(binding) && key.inBurst) ||
        (binding.answers === true && this.#followsLetter(key)));
    const gap = BEFORE_AN_ANSWER[binding.id];
    if (isText(key) || store.getState().dialog?.kind === "form")
      this.typed(gap !== 0 && this.#followsLetter(key) ? undefined : gap);

    if (inWord) return void this.#dropText();
    if (binding.answers && this.#isRepeat) return hint(this.#cockpit, "Wait a moment, then press again.");
    if (binding.ready?.(this.#cockpit) === false) return;
    if (silence === 0) return run();

    const target = this.#target(binding);
    const runIfUnchanged = (): void => {
      if (this.#target(binding).every((part, index) => part === target[index])) run();
      else hint(this.#cockpit, `${keyName(key.name)} did nothing, as the screen changed under it.`);
    };
    const cancelTimer = host.after(silence, () => {
      this.#pending = null;
      runIfUnchanged();
    });
    this.#pending = { key, binding, run: runIfUnchanged, cancelTimer };
    if (isConsent(binding)) hint(this.#cockpit, `${keyName(key.name)}… Any other key takes it back.`);
  }

  /** Forgets a key that still waits. */
  stop(): void {
    this.#pending?.cancelTimer();
    this.#pending = null;
  }

  #target({ answers }: Binding): unknown[] {
    const state = this.#cockpit.store.getState();
    return [state.dialog, answers ? sceneOf(state)?.approval?.request.id : state.selected];
  }

  #followsLetter({ name }: Key): boolean {
    return name !== this.#letter.name && this.#since(this.#letter.at) < this.#letter.gap;
  }

  /** A moment lies in the future once the clock has been set back. */
  #since(moment: number): number {
    return Math.abs(this.#cockpit.host.now() - moment);
  }

  #dropText(): false {
    const { store } = this.#cockpit;
    const state = store.getState();
    this.#textAt = this.#last.at;
    this.typed();
    // The text's own letters may have opened a question, which its Enter or its next y would answer.
    const isChoice =
      state.dialog?.kind === "form" && state.dialog.focus === 0 && focusedField(state)?.options;
    if (isChoice || state.dialog?.kind === "confirmation") store.setState({ dialog: null });
    const where = store.getState().dialog
      ? "This field takes none."
      : `${keyOf(state, "task.message")} writes a message.`;
    hint(this.#cockpit, `That looks like text, and is ignored until you pause. ${where}`);
    return false;
  }
}

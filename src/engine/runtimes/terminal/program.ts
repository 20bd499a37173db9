// An interactive program while it runs. It reports nothing, so all that is known of it is read off its screen.
import { setTimeout as sleep } from "node:timers/promises";
import { printable } from "../../../protocol/text.ts";
import type { ForegroundProgram, Sandbox, TerminalSize } from "../../../sandbox/sandbox.ts";

/** While they work, these programs animate their screens at least once a second. */
const QUIET_MS = 3000;
/** A still screen with a request open is work for this long. After that it is a side request, such as for a title. */
const AWAITING_MS = 12_000;
/** What changes this soon after a key or a resize is only the answer to that. */
const ECHO_MS = 700;
/** A change that is over sooner, such as a hint that fades, is no work. */
const SUSTAINED_MS = 400;
/** A blank screen is not quiet, up to this long. */
const START_MS = 60_000;
const FIRST_FETCHES_MS = 1500;
const POLL_MS = 100;
/** An Enter that follows a paste more closely may be taken for a part of it, and two Escapes for one key. */
const KEY_GAP_MS = 300;

/** The hints for keys are in this many rows at the bottom, below all that a model has written. */
const FOOTER_ROWS = 3;
const DIALOG_HINT = /esc to cancel|(enter|esc)( to)? (confirm|continue|select|submit)|allow once/i;
const SHELL_MODE_HINT = /(shell|bash) mode/i;

/** Goes before every message, so that none starts with the `/` or `!` of a command. */
const LEAD = "Message: ";
/** An input box that holds the lead and nothing else. */
const ONLY_LEAD = new RegExp(`^[\\s┃│]*(\\w*[>❯›])?\\s*${LEAD.trim()}[\\s│]*$`);

export type Status = "working" | "quiet" | "asking" | "signed-out" | "exited";

const running = new WeakMap<Sandbox, TerminalProgram>();

/** The program in a sandbox's terminal. One that has exited stays until it is forgotten. */
export function programIn(sandbox: Sandbox | undefined): TerminalProgram | undefined {
  return sandbox && running.get(sandbox);
}

export class TerminalProgram {
  /** Undefined while it runs. Null if it was stopped, or its sandbox was lost. */
  exitCode: number | null | undefined;
  /** The status that the waiting task shows. When they differ, the task has to be looked at again. */
  shown: Status | null = null;
  isSignedOut = false;
  /** The last message found no empty input box to go into. */
  refusedMessage = false;
  /** The gateway has refused it for good, for this reason. */
  problem: string | null = null;
  /** When its screen last changed, by `performance.now`. */
  changedAt = performance.now();
  private readonly startedAt = this.changedAt;
  private readonly requests = new Set<AbortSignal>();
  private text = "";
  private isBusy = true;
  private lastKey = { at: 0, isEnter: false };
  /** The first of the latest run of changes that no key caused. */
  private stirredAt: number | null = null;

  constructor(
    readonly sandbox: Sandbox,
    private readonly foreground: ForegroundProgram,
  ) {
    running.set(sandbox, this);
    const unsubscribe = sandbox.screen.onChange(() => this.onScreenChange());
    void foreground.ended.then((code) => {
      unsubscribe();
      this.exitCode = code;
    });
  }

  get status(): Status {
    if (this.exitCode !== undefined) return "exited";
    const isAsking = DIALOG_HINT.test(this.footer);
    this.isBusy &&= !this.hasSettled;
    // A dialog may blink.
    if (this.isBusy && !isAsking) return "working";
    return this.isSignedOut ? "signed-out" : isAsking ? "asking" : "quiet";
  }

  get isAttached(): boolean {
    return this.foreground.isAttached;
  }

  get ended(): Promise<unknown> {
    return this.foreground.ended;
  }

  /** As plain text. It may show the sign-in, if there is one. */
  get screen(): string {
    return this.text.replace(/\n{3,}/g, "\n\n").trim();
  }

  attach(size: TerminalSize, onData: (text: string) => void): ReturnType<ForegroundProgram["attach"]> {
    const attached = this.foreground.attach(size, onData);
    this.noteKeys("");
    return {
      write: (keys) => {
        this.noteKeys(keys);
        attached.write(keys);
      },
      resize: (next) => {
        this.noteKeys("");
        attached.resize(next);
      },
      detach: () => {
        this.noteKeys("");
        attached.detach();
      },
    };
  }

  /** Resolves a moment after it has first drawn something, which is sooner than a model could have it run a command. */
  async started(): Promise<void> {
    await this.until(() => this.text.trim() !== "", START_MS);
    await this.until(() => false, FIRST_FETCHES_MS);
  }

  /** A request to the model is under way, which a screen need not show. */
  noteRequest(closed: AbortSignal): void {
    this.requests.add(closed);
  }

  /** The gateway does not say which of several it was. */
  noteReply(): void {
    this.requests.clear();
    this.changedAt = performance.now();
  }

  /**
   * Puts a message into its input box, unsent. False if no empty one takes it: in a dialog, Enter would give an answer,
   * and after a draft of the person's, the text might be a command.
   */
  async enter(message: string): Promise<boolean> {
    if (DIALOG_HINT.test(this.footer) || SHELL_MODE_HINT.test(this.footer)) return false;
    const leads = (): number => this.text.split("\n").filter((row) => ONLY_LEAD.test(row)).length;
    const before = leads();
    this.paste(LEAD);
    if (!(await this.until(() => leads() > before, QUIET_MS))) {
      this.type("\x7f".repeat(LEAD.length));
      return false;
    }
    // The space closes a list of completions, in which Enter would choose one.
    this.paste(`${printable(message.replace(/\r\n?/g, "\n"))} `);
    await this.until(() => leads() <= before, QUIET_MS);
    await sleep(KEY_GAP_MS);
    return !DIALOG_HINT.test(this.footer) && this.exitCode === undefined;
  }

  submit(): void {
    this.type("\r");
    [this.isBusy, this.changedAt] = [true, performance.now()];
  }

  /** Ends its turn as a person would, and gives it time to stop. */
  async interrupt(escapes: number): Promise<void> {
    for (let pressed = 0; pressed < escapes; pressed++) {
      this.type("\x1b");
      await sleep(KEY_GAP_MS);
    }
    await this.until(() => this.status !== "working", 2 * QUIET_MS);
  }

  stop(): Promise<void> {
    this.forget();
    return this.foreground.stop();
  }

  forget(): void {
    if (running.get(this.sandbox) === this) running.delete(this.sandbox);
  }

  private get footer(): string {
    const rows = this.text.split("\n").filter((row) => /[\p{L}─╹]/u.test(row));
    return rows.slice(-FOOTER_ROWS).join(" ").replace(/\s+/g, " ");
  }

  private get hasSettled(): boolean {
    const now = performance.now();
    const isStarting = this.text.trim() === "" && now - this.startedAt < START_MS;
    const awaitsReply = [...this.requests].some(({ aborted }) => !aborted);
    return now - this.changedAt > (awaitsReply ? AWAITING_MS : QUIET_MS) && !isStarting;
  }

  private onScreenChange(): void {
    const text = this.foreground.view().rows.join("\n");
    if (text === this.text) return;
    const now = performance.now();
    const isEcho = now - this.lastKey.at < ECHO_MS;
    if (isEcho || now - this.changedAt > QUIET_MS) this.stirredAt = null;
    if (!isEcho) this.stirredAt ??= now;
    const isSustained = this.stirredAt !== null && now - this.stirredAt > SUSTAINED_MS;
    this.isBusy ||= isSustained || this.lastKey.isEnter;
    this.lastKey.isEnter = false;
    [this.text, this.changedAt] = [text, now];
  }

  private noteKeys(keys: string): void {
    this.lastKey = { at: performance.now(), isEnter: keys.includes("\r") };
  }

  private type(keys: string): void {
    this.noteKeys("");
    this.foreground.type(keys);
  }

  /** To a program that cannot tell a paste from keys, a line's end would be Enter. */
  private paste(text: string): void {
    this.type(this.foreground.view().takesPaste ? `\x1b[200~${text}\x1b[201~` : text.replace(/[\n\t]/g, " "));
  }

  private async until(condition: () => boolean, limitMs: number): Promise<boolean> {
    const deadline = performance.now() + limitMs;
    while (!condition() && this.exitCode === undefined && performance.now() < deadline) await sleep(POLL_MS);
    return condition();
  }
}

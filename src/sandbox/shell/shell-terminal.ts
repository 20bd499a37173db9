import { randomBytes } from "node:crypto";
import { EventEmitter } from "node:events";
import path from "node:path";
import type { Enclosure } from "../backend.ts";
import { sandboxGone } from "../channels/channel.ts";
import type { SideChannel } from "../channels/side.ts";
import type { TerminalSize } from "../sandbox.ts";
import type { TerminalScreen } from "../screen/terminal-screen.ts";
import { quote } from "../quote.ts";
import { loadScript } from "../scripts.ts";
import { EscapeFilter, spellOutControls, withoutCodes } from "./escapes.ts";
import { type Mark, parseMark } from "./marks.ts";
import { readPaced } from "./pace.ts";

const ERASE_LINE = "\r\x1b[2K";

const promptFor = (folder: string, invisible = (code: string): string => code): string =>
  `${invisible("\x1b[36m")}${folder} $${invisible("\x1b[0m")} `;

interface Events {
  /** What the shell and its programs print, without the echo of anything that the engine typed. */
  output: [text: string];
  /** What comes back while the engine types. */
  plumbing: [text: string];
  /** What is printed at the prompt, other than the prompt itself. */
  idle: [text: string];
  /** Keys were typed, by anyone. */
  input: [];
  mark: [mark: Mark];
  /** Something that a waiter may care about has changed. */
  change: [];
}

/** The terminal with bash on it: follows the shell's state through its marks, and keeps plumbing off the screen. */
export class ShellTerminal extends EventEmitter<Events> {
  pid = 0;
  cwd = "";
  atPrompt = false;
  /** How many prompts there have been. */
  prompts = 0;
  /** True while what comes back is plumbing. */
  hidden = true;
  readonly isHeldBack: () => boolean;

  private readonly nonce = randomBytes(8).toString("hex");
  private atLineStart = true;
  private inPromptText = false;
  private gone = false;
  /** As it starts a prompt, readline reads the size and writes it back, which undoes a resize in between. */
  private sizeToRepeat: TerminalSize | null = null;

  constructor(
    readonly enclosure: Enclosure,
    readonly side: SideChannel,
    readonly screen: TerminalScreen,
  ) {
    super();
    this.setMaxListeners(0);
    const filter = new EscapeFilter(
      (text) => this.receiveText(text),
      (osc) => this.receiveMark(parseMark(osc, this.nonce)),
    );
    this.isHeldBack = readPaced(enclosure.terminal.stream, (bytes) => filter.write(bytes));
    screen.onAnswer((answer) => {
      // Answers must not pile up for a program that asks and never reads.
      if (!enclosure.terminal.stream.writableNeedDrain) this.type(answer);
    });
    void enclosure.closed.then(() => {
      this.gone = true;
      this.emit("change");
    });
  }

  async start(): Promise<void> {
    const { scratch } = this.enclosure;
    const prompt = promptFor("\\W", (code) => `\\[${code}\\]`);
    await this.side.stage(
      loadScript("terminal", { scratch, prompt, nonce: this.nonce, hooks: loadScript("hooks") }),
    );
    this.type(`IFS= read -rd '' program <${quote(`${scratch}/staged`)} && eval "$program"\n`);
    await this.until(() => this.atPrompt);
  }

  type(keys: string): void {
    this.enclosure.terminal.stream.write(keys);
    this.emit("input");
  }

  /** Types at the prompt, and hides what comes back until a command begins or the next prompt comes. */
  typeUnseen(keys: string): void {
    this.hidden = true;
    this.type(keys);
  }

  /** Draws a command as if it had been typed at the prompt. */
  showCommand(command: string): void {
    const text = spellOutControls(command.trimEnd()).replaceAll("\n", "\r\n> ");
    const folder = spellOutControls(path.posix.basename(this.cwd) || "/");
    this.show(`${ERASE_LINE}${promptFor(folder)}${text}\r\n`);
  }

  async resize(size: TerminalSize): Promise<void> {
    this.screen.resize(size);
    this.sizeToRepeat = size;
    await this.enclosure.terminal.resize(size);
  }

  /** Resolves to false when the time is up, and rejects when the sandbox is gone. */
  until(condition: () => boolean, timeoutMs?: number): Promise<boolean> {
    return new Promise((resolve, reject) => {
      const settle = (met: boolean): void => {
        clearTimeout(timer);
        this.off("change", check);
        if (this.gone) reject(sandboxGone());
        else resolve(met);
      };
      const check = (): void => {
        if (this.gone || condition()) settle(true);
      };
      const timer = timeoutMs === undefined ? undefined : setTimeout(settle, timeoutMs, false);
      this.on("change", check);
      check();
    });
  }

  private receiveText(text: string): void {
    if (this.hidden) {
      if (!this.inPromptText) this.emit("plumbing", text);
      return;
    }
    this.show(text);
    this.emit("output", text);
    if (this.atPrompt && !this.inPromptText) this.emit("idle", text);
  }

  private receiveMark(mark: Mark | null): void {
    if (!mark) return;
    this.inPromptText = mark.kind === "ps1";
    switch (mark.kind) {
      case "hello":
        this.pid = mark.pid;
        break;
      case "enter":
      case "begin":
        this.atPrompt = false;
        if (mark.kind === "begin") this.hidden = false;
        break;
      case "drain":
        // A comment, in case an interrupt lets it reach the prompt.
        this.typeUnseen(`\n#${this.nonce}\n`);
        break;
      case "end":
        break;
      case "ps1":
        if (this.sizeToRepeat) void this.enclosure.terminal.resize(this.sizeToRepeat);
        this.sizeToRepeat = null;
        return;
      case "ps1-end":
        return;
      case "prompt":
        this.screen.endProgram();
        if (this.hidden && this.atPrompt) this.show(ERASE_LINE);
        if (!this.atLineStart) this.show("\r\n");
        this.cwd = mark.cwd;
        this.atPrompt = true;
        this.hidden = false;
        this.prompts++;
        break;
      case "died":
        this.atPrompt = false;
        this.hidden = true;
        break;
    }
    this.emit("mark", mark);
    this.emit("change");
  }

  private show(text: string): void {
    this.screen.write(text);
    const last = withoutCodes(text.slice(-256)).at(-1);
    if (last) this.atLineStart = last === "\n" || last === "\r";
  }
}

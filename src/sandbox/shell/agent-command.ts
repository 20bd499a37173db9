import type { Reader } from "../channels/side.ts";
import type { CommandResult, Dialogue } from "../sandbox.ts";
import { besideEcho } from "./backlog.ts";
import { Capture } from "./capture.ts";
import { endForeground } from "./foreground.ts";
import { InputWatch } from "./input-watch.ts";
import type { Mark } from "./marks.ts";
import type { ShellTerminal } from "./shell-terminal.ts";

const MAX_OUTPUT_BYTES = 30_000;
const BEGIN_MS = 2000;

/** Runs the staged command; see hooks.bash. */
const runStaged = (shell: number, serial: number): string =>
  `__pw_begin ${shell} ${serial}&&:;eval -- "$__pw_command";{ __pw_end $?;} 2>/dev/null`;
/** Ctrl-E Ctrl-U. */
const CLEAR_LINE = "\x05\x15";

const SHELL_REPLACED = "The shell had to be replaced: its variables and jobs are gone.";

/** One command of the agent's, from the moment that it is typed until the next prompt. */
export class AgentCommand {
  /** Settles once the shell is back at its prompt, and the command's remains are cleared away. */
  readonly finished: Promise<void>;
  isFinished = false;

  private phase: "typed" | "printing" | "ended" | "done" = "typed";
  private capture = new Capture(MAX_OUTPUT_BYTES);
  private watch: InputWatch | null = null;
  private readonly answers: string[] = [];
  private status: number | null = null;
  private shellDied = false;
  private cutShort: "timeout" | "interrupted" | null = null;
  private serial = 0;
  private echo = "";

  /** The command must be staged, and the shell at its prompt. `onStray` gets what is printed around it. */
  constructor(
    private readonly terminal: ShellTerminal,
    private readonly command: string,
    private readonly onStray: (text: string) => void,
  ) {
    this.finished = this.run();
    // Nobody listens while it waits for input, and a sandbox that dies then says so at the next call.
    this.finished.catch(() => undefined);
  }

  get done(): boolean {
    return this.phase === "done";
  }

  /** The program that waits for input, if one does. */
  get reader(): Reader | null {
    return this.cutShort ? null : (this.watch?.reader ?? null);
  }

  get dialogue(): Dialogue {
    return { program: this.reader?.program ?? null, typed: [...this.answers] };
  }

  end(reason: "timeout" | "interrupted"): void {
    if (!this.done) this.cutShort ??= reason;
    this.terminal.emit("change");
  }

  /** Types only while the command runs, and has the shell throw away whatever the command leaves unread. */
  async answer(keys: string): Promise<boolean> {
    const isRunning = (): boolean => this.phase === "printing";
    if (!isRunning() || !(await this.terminal.side.announceKeys()) || !isRunning()) return false;
    this.answers.push(keys);
    this.terminal.type(keys);
    return true;
  }

  /** Adds a remark of the engine's own to the output. */
  note(sentence: string): void {
    this.capture.add(`\n[${sentence}]\n`);
  }

  /** How it stands, with what it has printed since the last report. */
  report(): CommandResult {
    const printed = this.capture.printed();
    this.capture = new Capture(MAX_OUTPUT_BYTES);
    if (!this.isFinished) return { ...printed, exitCode: null, ending: this.reader ? "waiting" : "running" };
    if (this.cutShort) return { ...printed, exitCode: null, ending: this.cutShort };
    return { ...printed, exitCode: this.status, ending: this.shellDied ? "shell-died" : "exited" };
  }

  private async run(): Promise<void> {
    const { terminal } = this;
    terminal.on("output", this.onOutput).on("plumbing", this.onPlumbing).on("mark", this.onMark);
    try {
      await this.typeLine();
      await terminal.until(() => this.done || this.cutShort !== null);
      if (this.cutShort) await this.stop();
    } finally {
      this.watch?.stop();
      terminal.off("output", this.onOutput).off("plumbing", this.onPlumbing).off("mark", this.onMark);
      this.isFinished = true;
      terminal.emit("change");
    }
  }

  private async stop(): Promise<void> {
    const { terminal } = this;
    // A signal that came before the command began would miss it.
    const began = await terminal.until(() => this.phase !== "typed", BEGIN_MS);
    await endForeground(terminal, () => this.done);
    if (began && this.cutShort === "timeout") await terminal.side.killOffspring(terminal.pid);
    if (this.shellDied) this.note(SHELL_REPLACED);
  }

  /** A late SIGINT can make bash drop the line and prompt anew. Then it is typed again, and still runs once. */
  private async typeLine(): Promise<void> {
    const { terminal } = this;
    this.serial = terminal.prompts;
    const isPast = (): boolean => this.phase !== "typed" || this.cutShort !== null;
    do {
      const before = terminal.prompts;
      terminal.typeUnseen(`${CLEAR_LINE}${runStaged(terminal.pid, this.serial)}\n`);
      await terminal.until(() => isPast() || terminal.prompts > before);
    } while (!(await terminal.until(isPast, BEGIN_MS)));
  }

  private readonly onOutput = (text: string): void => {
    if (this.phase === "printing") this.capture.add(text);
    else if (this.phase === "ended") this.onStray(text);
  };

  private readonly onPlumbing = (text: string): void => {
    if (this.phase === "typed") this.echo += text;
  };

  private readonly onMark = (mark: Mark): void => {
    if (this.done) return;
    if (mark.kind === "begin") {
      this.begin();
    } else if ((mark.kind === "end" || mark.kind === "drain") && this.phase === "printing") {
      this.phase = "ended";
    } else if (mark.kind === "died") {
      this.status = this.phase === "typed" ? null : mark.status;
      this.shellDied = true;
      this.phase = "ended";
    } else if (mark.kind === "prompt" && this.phase === "typed" && mark.serial !== this.serial) {
      // A prompt from before: the echo is still to come. The serial tells, since Ctrl-C can flush `begin` away.
      this.terminal.hidden = true;
    } else if (mark.kind === "prompt") {
      if (!this.shellDied) this.status = mark.status;
      this.phase = "done";
    }
    if (this.phase !== "printing") this.watch?.stop();
  };

  private begin(): void {
    const { terminal } = this;
    this.phase = "printing";
    this.onStray(besideEcho(this.echo, runStaged(terminal.pid, this.serial)));
    terminal.showCommand(this.command);
    this.watch = new InputWatch(terminal, () => {
      terminal.screen.announceChange();
      terminal.emit("change");
    });
  }
}

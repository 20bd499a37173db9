import { stripVTControlCharacters } from "node:util";
import type { Reader } from "../channels.ts";
import type { CommandResult, Dialogue, ShellJob } from "../sandbox.ts";
import { endForeground, moveToBackground } from "./foreground.ts";
import { foregroundJob } from "./jobs.ts";
import { withoutEcho, Capture } from "./output.ts";
import type { Mark, ShellTerminal } from "./terminal.ts";

const MAX_OUTPUT_BYTES = 30_000;
const BEGIN_MS = 2000;

/** Runs the staged command; see hooks.bash. */
const runStaged = (shell: number, serial: number, paused: number[]): string =>
  `__pw_begin ${[shell, serial, ...paused.map((group) => -group)].join(" ")}&&:;eval -- "$__pw_command";{ __pw_end $?;} 2>/dev/null`;
/** Ctrl-E Ctrl-U. */
const CLEAR_LINE = "\x05\x15";

const SHELL_REPLACED = "The shell had to be replaced: its variables and jobs are gone.";
/** What bash prints of a job that has been suspended, with its command. */
const STOPPED_NOTICE = /\n?\[\d+\]\+ +Stopped[^]*$/;

const PROMPT_END = /[ ?:>\])]$/;
const MIN_POLL_MS = 250;
const MAX_POLL_MS = 2000;

/** One command of the agent's, from the moment that it is typed until the next prompt. */
export class AgentCommand {
  /** Settles once the shell is back at its prompt, and whatever had to be killed is gone. */
  readonly finished: Promise<void>;
  isFinished = false;
  /** Its job, if it was last reported as a server. */
  server: ShellJob | undefined;

  private phase: "typed" | "printing" | "ended" | "done" = "typed";
  private capture = new Capture(MAX_OUTPUT_BYTES);
  private watch: InputWatch | null = null;
  private readonly answers: string[] = [];
  private status: number | null = null;
  private shellDied = false;
  private stopReason: "timeout" | "interrupted" | null = null;
  private serial = 0;
  private echo = "";
  private keepsOutput = true;

  /**
   * The command must be staged, and the shell at its prompt. The `paused` groups go on once it has been typed.
   * `onBackgroundOutput` gets what is printed around it.
   */
  constructor(
    private readonly terminal: ShellTerminal,
    readonly text: string,
    private readonly paused: number[],
    private readonly onBackgroundOutput: (text: string) => void,
  ) {
    this.finished = this.run();
    // Nobody awaits it while it waits for input. A lost sandbox is reported at the next call.
    this.finished.catch(() => undefined);
  }

  get done(): boolean {
    return this.phase === "done";
  }

  get isRunning(): boolean {
    return this.phase === "printing";
  }

  get isStopping(): boolean {
    return this.stopReason !== null;
  }

  /** The program that waits for input, if one does. */
  get reader(): Reader | null {
    return this.stopReason ? null : (this.watch?.reader ?? null);
  }

  get dialogue(): Dialogue {
    return { program: this.reader?.program ?? null, typed: [...this.answers] };
  }

  end(reason: "timeout" | "interrupted"): void {
    if (!this.done) this.stopReason ??= reason;
    this.terminal.emit("change");
  }

  /** Frees the shell for the next command: a server moves to the background, and anything else is ended. */
  async giveWay(): Promise<CommandResult> {
    const moved = this.server && !this.done && !this.reader ? await this.moveToBackground() : undefined;
    this.end("interrupted");
    await this.finished;
    const result = this.report();
    if (!moved) return result;
    const output = result.output.replace(STOPPED_NOTICE, "");
    return { ...result, output, exitCode: null, ending: "running", server: moved };
  }

  /** Types only while the command runs, and has the shell throw away whatever the command leaves unread. */
  async answer(keys: string): Promise<boolean> {
    const isRunning = (): boolean => this.phase === "printing";
    if (!isRunning() || !(await this.terminal.side.announceKeys()) || !isRunning()) return false;
    this.answers.push(keys);
    this.terminal.type(keys);
    return true;
  }

  /** For an interactive program, which always waits for input, and whose output only makes sense on a screen. */
  async leaveToItself(): Promise<void> {
    this.keepsOutput = false;
    await this.terminal.until(() => this.phase !== "typed");
    this.watch?.stop();
    await this.terminal.side.announceKeys();
  }

  /** Adds a line from pitwall to the output. */
  note(sentence: string): void {
    this.capture.add(`\n[${sentence}]\n`);
  }

  /** The current result, with the output since the last report. */
  report(): CommandResult {
    const printed = this.capture.printed();
    this.capture = new Capture(MAX_OUTPUT_BYTES);
    const { reader, server } = this;
    if (reader) return { ...printed, exitCode: null, ending: "waiting" };
    if (!this.isFinished) return { ...printed, exitCode: null, ending: "running", ...(server && { server }) };
    if (this.stopReason) return { ...printed, exitCode: null, ending: this.stopReason };
    return { ...printed, exitCode: this.status, ending: this.shellDied ? "shell-died" : "exited" };
  }

  private async run(): Promise<void> {
    const { terminal } = this;
    terminal.on("output", this.onOutput).on("hiddenOutput", this.onHiddenOutput).on("mark", this.onMark);
    try {
      await this.typeLine();
      await terminal.until(() => this.done || this.stopReason !== null);
      if (this.stopReason) await this.stop();
    } finally {
      this.watch?.stop();
      terminal.off("output", this.onOutput).off("hiddenOutput", this.onHiddenOutput).off("mark", this.onMark);
      this.isFinished = true;
      terminal.emit("change");
    }
  }

  private async stop(): Promise<void> {
    const { terminal } = this;
    // A signal that came before the command began would miss it.
    const began = await terminal.until(() => this.phase !== "typed", BEGIN_MS);
    await endForeground(terminal, () => this.done);
    if (began && this.stopReason === "timeout") await terminal.side.killBackgroundJobs(terminal.pid);
    if (this.shellDied) this.note(SHELL_REPLACED);
  }

  /** Returns the job, unless it has ended or could not be moved. */
  private async moveToBackground(): Promise<ShellJob | undefined> {
    const { terminal } = this;
    const job = await foregroundJob(terminal);
    if (!job) return undefined;
    // Otherwise bash would take the job for finished, and run `npm test; rm -r build` to its end.
    await terminal.side.signal("URG", [terminal.pid]);
    await moveToBackground(terminal, "agent");
    if (!this.done) return undefined;
    // The screen shows that the job has stopped.
    terminal.showCommand("bg");
    return job;
  }

  /** A late SIGINT can make bash drop the line and prompt anew. Then it is typed again, and still runs once. */
  private async typeLine(): Promise<void> {
    const { terminal } = this;
    this.serial = terminal.prompts;
    const isPast = (): boolean => this.phase !== "typed" || this.stopReason !== null;
    do {
      const before = terminal.prompts;
      terminal.typeHidden(`${CLEAR_LINE}${runStaged(terminal.pid, this.serial, this.paused)}\n`);
      await terminal.until(() => isPast() || terminal.prompts > before);
    } while (!(await terminal.until(isPast, BEGIN_MS)));
  }

  private readonly onOutput = (text: string): void => {
    if (!this.keepsOutput) return;
    if (this.phase === "printing") this.capture.add(text);
    else if (this.phase === "ended") this.onBackgroundOutput(text);
  };

  private readonly onHiddenOutput = (text: string): void => {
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
    this.onBackgroundOutput(withoutEcho(this.echo, runStaged(terminal.pid, this.serial, this.paused)));
    terminal.showCommand(this.text);
    this.watch = new InputWatch(terminal, () => {
      terminal.screen.notifyChange();
      terminal.emit("change");
    });
  }
}

/**
 * Detects that the foreground job waits for input: two polls in a row find a reader that did no work between them.
 * It polls soon after output stops, since a question is printed first, and backs off in silence.
 */
class InputWatch {
  reader: Reader | null = null;
  private candidate: Reader | null = null;
  private pauseMs = MIN_POLL_MS;
  private timer: NodeJS.Timeout | undefined;
  private readonly quiet = setTimeout(() => void this.poll(), MIN_POLL_MS);
  /** Input invalidates a poll that is under way. */
  private generation = 0;
  private hasPrompted = false;
  private isPolling = false;
  private stopped = false;

  constructor(
    private readonly terminal: ShellTerminal,
    private readonly onChange: () => void,
  ) {
    terminal.on("output", this.onOutput).on("input", this.onInput);
    this.pollIn(MAX_POLL_MS);
  }

  stop(): void {
    this.stopped = true;
    clearTimeout(this.timer);
    clearTimeout(this.quiet);
    this.terminal.off("output", this.onOutput).off("input", this.onInput);
    this.report(null);
  }

  private readonly onOutput = (text: string): void => {
    const shown = stripVTControlCharacters(text.slice(-200));
    if (shown) this.hasPrompted = PROMPT_END.test(shown);
    this.pauseMs = MIN_POLL_MS;
    this.quiet.refresh();
  };

  private readonly onInput = (): void => {
    this.generation++;
    this.candidate = null;
    this.report(null);
    this.pollIn(MAX_POLL_MS);
    this.onOutput("");
  };

  private async poll(): Promise<void> {
    if (this.isPolling) return;
    const { generation, terminal } = this;
    this.isPolling = true;
    // Where system calls are hidden, a program that is kept from writing looks like one that reads.
    const found = terminal.isThrottled() ? null : await terminal.side.reader(terminal.pid).catch(() => null);
    this.isPolling = false;
    if (this.stopped) return;
    if (generation !== this.generation) return this.pollIn(MIN_POLL_MS);

    const isIdle = found !== null && found.work === this.candidate?.work;
    const isNew = found !== null && this.candidate === null;
    this.candidate = found;
    this.pauseMs = isNew ? MIN_POLL_MS : Math.min(this.pauseMs * 1.25, MAX_POLL_MS);
    this.pollIn(this.pauseMs);
    this.report(isIdle && (this.hasPrompted || !found.mayForward) ? found : null);
  }

  private pollIn(delayMs: number): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => void this.poll(), delayMs);
  }

  private report(reader: Reader | null): void {
    const changed = (reader === null) !== (this.reader === null);
    this.reader = reader;
    if (changed) this.onChange();
  }
}

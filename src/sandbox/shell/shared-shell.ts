import { addAbortListener } from "node:events";
import { DETACHED_SIZE } from "../backend.ts";
import {
  type AttachedTerminal,
  type CommandResult,
  type Dialogue,
  type ForegroundProgram,
  type CapturedOutput,
  type AnswerResult,
  type RunOptions,
  SandboxError,
  type Shell,
  type ShellJob,
  type ShellState,
  type TerminalSize,
  type TypedCommand,
} from "../sandbox.ts";
import { AgentCommand } from "./agent-command.ts";
import { AttachRecorder } from "./attach-recorder.ts";
import { endForeground, hangUpOrphans } from "./foreground.ts";
import { backgroundJobs, countJobs, foregroundServer, ServerWatch } from "./jobs.ts";
import { BackgroundOutput } from "./output.ts";
import { PROGRAM_SIZE, ShellProgram } from "./program.ts";
import { clampSize } from "./size.ts";
import type { ShellTerminal } from "./terminal.ts";

/** Between commands the shell is at its prompt, or a fresh one is about to be. */
const PROMPT_MS = 10_000;
/** A prompt that another hook has replaced has no marks. */
const PROMPT_TEXT_MS = 2000;

const NOT_STARTED: CommandResult = { output: "", exitCode: null, ending: "interrupted" };
const HAS_NUL: CommandResult = {
  output: "A command cannot contain a NUL character.\n",
  exitCode: 2,
  ending: "exited",
};

/** The loss of the sandbox is reported by `closed` and the next `run`. */
const ignoreSandboxLoss = (): undefined => undefined;

const CTRL_D = "\x04";
/** A script may ask several questions, and take the default for each. */
const MAX_ENDS_OF_INPUT = 5;
/** A program that only polls the terminal may be waiting for something else as well. */
const POLLING_GRACE_MS = 15_000;

const JOB_POLL_MS = 500;
const MAX_TIMER_MS = 2 ** 31 - 1;

/** Shares the terminal between the agent, one command at a time, and a person who attaches. */
export class SharedShell implements Shell {
  private isAgentActive = false;
  /** Kept until its end has been reported. */
  private command: AgentCommand | null = null;
  private sentAhead: { text: string; staged: Promise<void> } | null = null;
  private countdown: Countdown | null = null;
  private readonly background = new BackgroundOutput();
  private attached = false;
  private isRestoringPrompt = false;
  /** Set when the person detached during a command. What they typed ahead is cleared before the next one. */
  private pendingRecorder: AttachRecorder | null = null;

  constructor(private readonly terminal: ShellTerminal) {
    terminal.on("mark", ({ kind }) => {
      if (kind === "hello") hangUpOrphans(terminal).catch(ignoreSandboxLoss);
    });
    terminal.on("idle", (text) => {
      if (this.attached || this.isRestoringPrompt) return;
      this.background.add(text);
      terminal.emit("change");
    });
  }

  get cwd(): string {
    return this.terminal.cwd;
  }

  get waiting(): boolean {
    return Boolean(this.command?.reader);
  }

  get dialogue(): Dialogue | null {
    return this.command?.done === false ? this.command.dialogue : null;
  }

  async run(text: string, options: RunOptions): Promise<CommandResult> {
    if (text.includes("\0")) return HAS_NUL;
    let previous: CommandResult | undefined;
    for (;;) {
      const result = await this.whenFree(options.signal, async () => {
        previous ??= await this.endPrevious();
        return this.start(text, options);
      });
      if (result) return { ...result, ...(previous && { previous }), ...this.takeBackground() };
      if (options.signal?.aborted) return NOT_STARTED;
    }
  }

  async sendAhead(text: string): Promise<void> {
    if (this.isAgentActive || this.command || text.includes("\0")) return;
    this.sentAhead = { text, staged: this.terminal.side.stage(text) };
    this.sentAhead.staged.catch(ignoreSandboxLoss);
    // An idle channel writes on the next microtask, and the caller is about to block.
    await Promise.resolve();
  }

  async startProgram(text: string, signal: AbortSignal): Promise<ForegroundProgram> {
    for (;;) {
      const command = await this.whenFree(signal, async () => {
        await this.endPrevious();
        await this.terminal.resize(PROGRAM_SIZE);
        return this.type(text, signal);
      });
      await command?.leaveToItself();
      if (command) return new ShellProgram(this.terminal, command);
      signal.throwIfAborted();
    }
  }

  async answer(keys: string, options: RunOptions): Promise<AnswerResult> {
    const { timeoutMs, signal } = options;
    const reply = await this.whenFree(signal, async () => {
      const { command } = this;
      if (!command) {
        if (!keys) await this.awaitBackground(timeoutMs, signal);
        return { result: null, typed: false };
      }
      const typed = keys !== "" && (await command.answer(keys));
      return { result: await this.follow(command, options, "leave"), typed };
    });
    return { ...(reply ?? { result: NOT_STARTED, typed: false }), ...this.takeBackground() };
  }

  async state(): Promise<ShellState> {
    const jobs = await backgroundJobs(this.terminal);
    const { command, cwd } = this;
    if (!command) return { cwd, jobs, command };
    const state = command.done ? "ended" : command.reader ? "waiting" : "running";
    return { cwd, jobs, command: { text: command.text, state, server: command.server } };
  }

  attach(size: TerminalSize, onData: (text: string) => void): AttachedTerminal {
    if (this.attached)
      throw new SandboxError("Someone is already attached to this shell. Detach there first.");
    const { terminal } = this;
    const recorder = this.pendingRecorder ?? new AttachRecorder(terminal);
    const reportedBefore = recorder.report().length;
    this.pendingRecorder = null;
    this.attached = true;
    this.countdown?.pause();
    void terminal.resize(clampSize(size));
    const stopMirroring = terminal.screen.mirror(onData);

    let detaching: Promise<TypedCommand[]> | null = null;
    return {
      write: (keys) => {
        if (!detaching) recorder.write(keys);
      },
      resize: (next) => {
        if (!detaching) void terminal.resize(clampSize(next));
      },
      detach: () => {
        stopMirroring();
        return (detaching ??= this.detach(recorder).then(() => recorder.report().slice(reportedBefore)));
      },
    };
  }

  /** Returns null when an abort came first. */
  private async whenFree<T>(signal: AbortSignal | undefined, act: () => Promise<T>): Promise<T | null> {
    const { terminal } = this;
    const isFree = (): boolean => !this.isAgentActive && !this.attached;
    const watch = signal && addAbortListener(signal, () => terminal.emit("change"));
    try {
      do {
        await terminal.until(() => isFree() || signal?.aborted === true);
        if (signal?.aborted) return null;
      } while (!isFree());
      this.isAgentActive = true;
      return await act().finally(() => {
        this.isAgentActive = false;
        terminal.emit("change");
      });
    } finally {
      watch?.[Symbol.dispose]();
    }
  }

  private async endPrevious(): Promise<CommandResult | undefined> {
    const result = await this.command?.giveWay();
    this.command = null;
    return result;
  }

  /** Returns null when a person, an abort or the shell's death came first. */
  private async start(text: string, options: RunOptions): Promise<CommandResult | null> {
    const command = await this.type(text, options.signal);
    return command && this.follow(command, options, "stop");
  }

  private async type(text: string, signal: AbortSignal | undefined): Promise<AgentCommand | null> {
    const { terminal } = this;
    const recorder = this.pendingRecorder;
    this.pendingRecorder = null;
    this.isRestoringPrompt = recorder !== null;
    await recorder?.restorePrompt();
    this.isRestoringPrompt = false;
    if (!(await terminal.until(() => terminal.atPrompt || this.attached, PROMPT_MS))) {
      await endForeground(terminal, () => terminal.atPrompt);
    }
    const { sentAhead } = this;
    this.sentAhead = null;
    await (sentAhead?.text === text ? sentAhead.staged : terminal.side.stage(text));
    const paused = terminal.jobs > 0 ? await this.pauseReaders() : [];
    if (this.attached || signal?.aborted || !terminal.atPrompt) {
      const groups = paused.map((group) => -group);
      await terminal.side.signal("CONT", groups);
      return null;
    }
    this.command = new AgentCommand(terminal, text, paused, (output) => this.background.add(output));
    return this.command;
  }

  /** Waits for the prompt's text first, or bash would report the paused jobs as stopped. */
  private async pauseReaders(): Promise<number[]> {
    const { terminal } = this;
    await terminal.until(() => terminal.isPromptShown, PROMPT_TEXT_MS);
    return terminal.side.pauseReaders(terminal.pid);
  }

  /** Waits until a command ends, or waits for input or serves while no person is attached. */
  private async follow(
    command: AgentCommand,
    { timeoutMs, signal, unattended, serverSilenceMs }: RunOptions,
    onTimeout: "stop" | "leave",
  ): Promise<CommandResult> {
    const { terminal } = this;
    const isWaiting = (): boolean => command.reader !== null && !this.attached;
    // A command that is known as a server is followed in order to see it end.
    const servers = serverSilenceMs && !command.server ? new ServerWatch(terminal, serverSilenceMs) : null;
    const isServing = (): boolean => servers?.server !== undefined && !this.attached && !command.isStopping;
    let left = false;
    this.countdown = new Countdown(timeoutMs, () => {
      if (onTimeout === "stop") command.end("timeout");
      else left = true;
      terminal.emit("change");
    });
    if (!this.attached) this.countdown.start();
    const watch = signal && addAbortListener(signal, () => command.end("interrupted"));
    try {
      if (unattended) await sendEndOfInput(terminal, command, isWaiting);
      const isDue = (): boolean => command.isFinished || isWaiting() || isServing() || left;
      do await terminal.until(isDue);
      while (!isDue());
      this.countdown.pause();
      if (!command.isFinished) await this.leaveRunning(command, servers?.server);
      if (command.isFinished) {
        this.command = null;
        await command.finished;
      }
      return command.report();
    } finally {
      watch?.[Symbol.dispose]();
      servers?.stop();
      this.countdown.pause();
      this.countdown = null;
    }
  }

  /** Finds out what the next prompt would be too late to tell. */
  private async leaveRunning(command: AgentCommand, server: ShellJob | undefined): Promise<void> {
    const { terminal } = this;
    command.server = command.reader ? undefined : (server ?? (await foregroundServer(terminal)));
    const folder = await terminal.side.folderOf(terminal.pid);
    if (folder && !command.done) terminal.cwd = folder;
    // It may have been interrupted meanwhile.
    await terminal.until(() => !command.isStopping || command.isFinished);
  }

  /** Waits until a job prints or ends. */
  private async awaitBackground(timeoutMs: number, signal?: AbortSignal): Promise<void> {
    const { terminal, background } = this;
    const deadline = performance.now() + timeoutMs;
    const isDue = (): boolean => !background.isEmpty || signal?.aborted === true;
    do {
      // bash tells of a job's end, with its exit code, only around a command.
      if (terminal.jobs > 0 && (await countJobs(terminal)) < terminal.jobs)
        background.add((await this.start("jobs -n", { timeoutMs: PROMPT_MS, signal }))?.output ?? "");
    } while (
      !(await terminal.until(isDue, Math.min(JOB_POLL_MS, timeoutMs))) &&
      performance.now() < deadline
    );
  }

  private takeBackground(): { background?: CapturedOutput } {
    const background = this.background.take();
    return background ? { background } : {};
  }

  private async detach(recorder: AttachRecorder): Promise<void> {
    if (this.command && !this.command.done) this.pendingRecorder = recorder;
    else await recorder.restorePrompt().catch(ignoreSandboxLoss);
    await this.terminal.resize(DETACHED_SIZE);
    this.countdown?.start();
    this.attached = false;
    this.terminal.emit("change");
  }
}

/** Gives end-of-input to a command that nobody will answer, each time that it waits, and then stops it. */
async function sendEndOfInput(
  terminal: ShellTerminal,
  command: AgentCommand,
  isWaiting: () => boolean,
): Promise<void> {
  for (let given = 0; ; given++) {
    await terminal.until(() => command.isFinished || isWaiting());
    if (command.isFinished) return;
    if (given === 0) command.note("The command waits for input, and nobody answers: it gets end-of-input.");
    if (given < MAX_ENDS_OF_INPUT) await command.answer(CTRL_D);
    else if (!(await terminal.until(() => !isWaiting(), command.reader?.polls ? POLLING_GRACE_MS : 0))) break;
  }
  command.note("It still waited for input, and was stopped. Give it the flags that avoid its questions.");
  command.end("timeout");
}

/** A timer that can pause, so that a person's time at the shell does not count against the agent's timeout. */
class Countdown {
  private timer: NodeJS.Timeout | undefined;
  private runningSince = 0;

  constructor(
    private remainingMs: number,
    private readonly onZero: () => void,
  ) {}

  start(): void {
    this.runningSince = performance.now();
    this.timer = setTimeout(this.onZero, Math.max(0, Math.min(this.remainingMs, MAX_TIMER_MS)));
  }

  pause(): void {
    if (!this.timer) return;
    clearTimeout(this.timer);
    this.timer = undefined;
    this.remainingMs -= performance.now() - this.runningSince;
  }
}

import { addAbortListener } from "node:events";
import { RESTING_SIZE } from "../backend.ts";
import {
  type Attachment,
  type CommandResult,
  type Dialogue,
  type Printed,
  type Reply,
  type RunOptions,
  SandboxError,
  type Shell,
  type TerminalSize,
  type TypedCommand,
} from "../sandbox.ts";
import { AgentCommand } from "./agent-command.ts";
import { Backlog } from "./backlog.ts";
import { Countdown } from "./countdown.ts";
import { endForeground, hangUpOrphans } from "./foreground.ts";
import type { ShellTerminal } from "./shell-terminal.ts";
import { refuseInput } from "./unattended.ts";
import { Visit } from "./visit.ts";

/** Between commands the shell is at its prompt, or a fresh one is about to be. */
const PROMPT_MS = 10_000;

const NOT_STARTED: CommandResult = { output: "", exitCode: null, ending: "interrupted" };
const HAS_NUL: CommandResult = {
  output: "A command cannot contain a NUL character.\n",
  exitCode: 2,
  ending: "exited",
};

/** A sandbox that dies says so through `closed` and the next `run`. */
const ignoreDeath = (): undefined => undefined;

/** Decides whose turn it is at the terminal: the agent's, one command at a time, or a person's. */
export class SharedShell implements Shell {
  private agentHasTurn = false;
  /** Kept until its end has been reported. */
  private command: AgentCommand | null = null;
  private clock: Countdown | null = null;
  private readonly backlog = new Backlog();
  private attached = false;
  private clearingUp = false;
  /** A visit that ended during a command. What was typed ahead is cleared up before the next one. */
  private unfinishedVisit: Visit | null = null;

  constructor(private readonly terminal: ShellTerminal) {
    terminal.on("mark", ({ kind }) => {
      if (kind === "hello") hangUpOrphans(terminal).catch(ignoreDeath);
    });
    terminal.on("idle", (text) => {
      if (this.attached || this.clearingUp) return;
      this.backlog.add(text);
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
      const result = await this.inTurn(options.signal, async () => {
        previous ??= await this.endLeftover();
        return this.start(text, options);
      });
      if (result) return { ...result, ...(previous && { previous }), ...this.takeBackground() };
      if (options.signal?.aborted) return NOT_STARTED;
    }
  }

  async answer(keys: string, { timeoutMs, signal }: RunOptions): Promise<Reply> {
    const reply = await this.inTurn(signal, async () => {
      const { command } = this;
      if (!command) {
        if (!keys) await this.awaitBackground(timeoutMs, signal);
        return { result: null, typed: false };
      }
      const typed = keys !== "" && (await command.answer(keys));
      return { result: await this.follow(command, { timeoutMs, signal }, "leave"), typed };
    });
    return { ...(reply ?? { result: NOT_STARTED, typed: false }), ...this.takeBackground() };
  }

  attach(size: TerminalSize, onData: (text: string) => void): Attachment {
    if (this.attached)
      throw new SandboxError("Someone is already attached to this shell. Detach there first.");
    const { terminal } = this;
    const visit = this.unfinishedVisit ?? new Visit(terminal);
    const reportedBefore = visit.report().length;
    this.unfinishedVisit = null;
    this.attached = true;
    this.clock?.hold();
    void terminal.resize(usable(size));
    const stopMirroring = terminal.screen.mirror(onData);

    let handBack: Promise<TypedCommand[]> | null = null;
    return {
      write: (keys) => {
        if (!handBack) visit.write(keys);
      },
      resize: (next) => {
        if (!handBack) void terminal.resize(usable(next));
      },
      detach: () => {
        stopMirroring();
        return (handBack ??= this.takeBack(visit).then(() => visit.report().slice(reportedBefore)));
      },
    };
  }

  /** Returns null when an abort came first. */
  private async inTurn<T>(signal: AbortSignal | undefined, act: () => Promise<T>): Promise<T | null> {
    const { terminal } = this;
    const isFree = (): boolean => !this.agentHasTurn && !this.attached;
    const watch = signal && addAbortListener(signal, () => terminal.emit("change"));
    try {
      do {
        await terminal.until(() => isFree() || signal?.aborted === true);
        if (signal?.aborted) return null;
      } while (!isFree());
      this.agentHasTurn = true;
      return await act().finally(() => {
        this.agentHasTurn = false;
        terminal.emit("change");
      });
    } finally {
      watch?.[Symbol.dispose]();
    }
  }

  private async endLeftover(): Promise<CommandResult | undefined> {
    const { command } = this;
    command?.end("interrupted");
    await command?.finished;
    this.command = null;
    return command?.report();
  }

  /** Returns null when a person, an abort or the shell's death came first. */
  private async start(text: string, options: RunOptions): Promise<CommandResult | null> {
    const { terminal } = this;
    const visit = this.unfinishedVisit;
    this.unfinishedVisit = null;
    this.clearingUp = visit !== null;
    await visit?.clearUp();
    this.clearingUp = false;
    if (!(await terminal.until(() => terminal.atPrompt || this.attached, PROMPT_MS))) {
      await endForeground(terminal, () => terminal.atPrompt);
    }
    await terminal.side.stage(text);
    if (this.attached || options.signal?.aborted || !terminal.atPrompt) return null;
    this.command = new AgentCommand(terminal, text, (stray) => this.backlog.add(stray));
    return this.follow(this.command, options, "stop");
  }

  /** Stays with a command until it ends, or waits for input while no person is there to give it. */
  private async follow(
    command: AgentCommand,
    { timeoutMs, signal, unattended }: RunOptions,
    whenLate: "stop" | "leave",
  ): Promise<CommandResult> {
    const { terminal } = this;
    const isWaiting = (): boolean => command.reader !== null && !this.attached;
    let left = false;
    this.clock = new Countdown(timeoutMs, () => {
      if (whenLate === "stop") command.end("timeout");
      else left = true;
      terminal.emit("change");
    });
    if (!this.attached) this.clock.start();
    const watch = signal && addAbortListener(signal, () => command.end("interrupted"));
    try {
      if (unattended) await refuseInput(terminal, command, isWaiting);
      const isDue = (): boolean => command.isFinished || isWaiting() || left;
      do await terminal.until(isDue);
      while (!isDue());
      if (command.isFinished) {
        this.command = null;
        await command.finished;
      }
      return command.report();
    } finally {
      watch?.[Symbol.dispose]();
      this.clock.hold();
      this.clock = null;
    }
  }

  private async awaitBackground(timeoutMs: number, signal?: AbortSignal): Promise<void> {
    await this.terminal.until(() => !this.backlog.isEmpty || signal?.aborted === true, timeoutMs);
  }

  private takeBackground(): { background?: Printed } {
    const background = this.backlog.take();
    return background ? { background } : {};
  }

  private async takeBack(visit: Visit): Promise<void> {
    if (this.command && !this.command.done) this.unfinishedVisit = visit;
    else await visit.clearUp().catch(ignoreDeath);
    await this.terminal.resize(RESTING_SIZE);
    this.clock?.start();
    this.attached = false;
    this.terminal.emit("change");
  }
}

/** A client without a real terminal reports 0 by 0, and a huge size would cost the engine its memory. */
function usable({ cols, rows }: TerminalSize): TerminalSize {
  const fit = (value: number, fallback: number): number =>
    value >= 2 ? Math.min(Math.floor(value), 1000) : fallback;
  return { cols: fit(cols, RESTING_SIZE.cols), rows: fit(rows, RESTING_SIZE.rows) };
}

import type { TypedCommand } from "../sandbox.ts";
import { endForeground, moveToBackground } from "./foreground.ts";
import { Capture } from "./output.ts";
import type { Mark, ShellTerminal } from "./terminal.ts";

const MAX_COMMANDS = 200;
const MAX_OUTPUT_BYTES = 8000;
const OUTPUT_LINES = 20;
/** A command entered just before detaching gets this long to finish by itself. */
const LAST_COMMAND_MS = 500;
const FRESH_PROMPT_MS = 1000;
const CTRL_C = "\x03";

/** Records what an attached person runs, and afterwards returns the shell to an empty prompt. */
export class AttachRecorder {
  private readonly commands: TypedCommand[] = [];
  private capture = new Capture(MAX_OUTPUT_BYTES, MAX_OUTPUT_BYTES);
  private running: { echo: string; leftRunning: boolean } | null = null;
  private keysPressed = false;
  private unansweredLines = 0;

  constructor(private readonly terminal: ShellTerminal) {
    terminal.on("output", this.onOutput).on("mark", this.onMark);
  }

  write(keys: string): void {
    this.keysPressed = true;
    this.unansweredLines += keys.match(/\r\n?|\n/g)?.length ?? 0;
    this.terminal.type(keys);
  }

  report(): TypedCommand[] {
    return [...this.commands];
  }

  async restorePrompt(): Promise<void> {
    const { terminal } = this;
    try {
      await terminal.until(() => terminal.atPrompt && this.unansweredLines === 0, LAST_COMMAND_MS);
      if (this.running) {
        this.running.leftRunning = true;
        await moveToBackground(terminal, "person");
        await endForeground(terminal, () => terminal.atPrompt);
      }
      await terminal.until(() => terminal.atPrompt, FRESH_PROMPT_MS);
      if (this.keysPressed || !terminal.atPrompt) await this.dropLine();
    } finally {
      terminal.off("output", this.onOutput).off("mark", this.onMark);
    }
  }

  /** Ctrl-C also gets out of an open quote, a history search and vi's command mode. */
  private async dropLine(): Promise<void> {
    const { terminal } = this;
    const before = terminal.prompts;
    const isBack = (): boolean => terminal.prompts > before && terminal.atPrompt;
    // bash can miss one that comes as it prompts, and takes one after Ctrl-V as text.
    for (let presses = 0; presses < 2; presses++) {
      terminal.typeHidden(CTRL_C);
      if (await terminal.until(isBack, FRESH_PROMPT_MS)) return;
    }
    await endForeground(terminal, isBack);
  }

  private readonly onOutput = (text: string): void => {
    // bash's notice that the job has stopped would mislead: it goes on in the background.
    if (!this.running?.leftRunning) this.capture.add(text);
  };

  private readonly onMark = (mark: Mark): void => {
    if (mark.kind === "enter" && !this.running && !this.terminal.hidden) {
      this.running = { echo: this.takeLines(1).replace(/^.*?\$ /, ""), leftRunning: false };
    } else if (mark.kind === "prompt" || mark.kind === "died") {
      this.finishCommand(mark.kind === "prompt" ? mark.typed : "", mark.status);
      this.unansweredLines = Math.max(0, this.unansweredLines - 1);
    }
  };

  /** The history is exact. The echo stands in when the shell died or kept no history. */
  private finishCommand(typed: string, status: number): void {
    if (!this.running) return;
    const { echo, leftRunning } = this.running;
    const output = this.takeLines(OUTPUT_LINES);
    this.commands.push({ command: typed || echo, exitCode: leftRunning ? null : status, output });
    if (this.commands.length > MAX_COMMANDS) this.commands.shift();
    this.running = null;
  }

  private takeLines(count: number): string {
    const lines = this.capture.printed().output.trimEnd().split("\n");
    this.capture = new Capture(MAX_OUTPUT_BYTES, MAX_OUTPUT_BYTES);
    return lines.slice(-count).join("\n");
  }
}

// An interactive program that has the shell's terminal for as long as it runs.
import { type ForegroundProgram, SandboxError, type TerminalSize } from "../sandbox.ts";
import { clampSize } from "./size.ts";
import type { AgentCommand } from "./agent-command.ts";
import type { ShellTerminal } from "./terminal.ts";

/** While nobody is attached. Such programs put panels side by side on a wider screen, which no pane could show. */
export const PROGRAM_SIZE: TerminalSize = { cols: 80, rows: 24 };

export class ShellProgram implements ForegroundProgram {
  readonly ended: Promise<number | null>;
  isAttached = false;

  constructor(
    private readonly terminal: ShellTerminal,
    private readonly command: AgentCommand,
  ) {
    terminal.screen.showsProgram = true;
    this.ended = command.finished
      .finally(() => (terminal.screen.showsProgram = false))
      .then(() => terminal.side.killBackgroundJobs(terminal.pid))
      .then(
        () => command.report().exitCode,
        () => null,
      );
  }

  view(): ReturnType<ForegroundProgram["view"]> {
    return this.terminal.screen.view();
  }

  type(keys: string): void {
    if (this.command.isRunning) this.terminal.type(keys);
  }

  attach(size: TerminalSize, onData: (text: string) => void): ReturnType<ForegroundProgram["attach"]> {
    if (this.isAttached) throw new SandboxError("Someone is already attached to it. Detach there first.");
    const { terminal } = this;
    const resize = (next: TerminalSize): void => void terminal.resize(clampSize(next)).catch(() => undefined);
    this.isAttached = true;
    resize(size);
    const stopMirroring = terminal.screen.mirror(onData);
    return {
      write: (keys) => this.type(keys),
      resize,
      detach: () => {
        stopMirroring();
        resize(PROGRAM_SIZE);
        this.isAttached = false;
      },
    };
  }

  async stop(): Promise<void> {
    this.command.end("interrupted");
    await this.ended;
  }
}

import { EventEmitter } from "node:events";
import type { PaneFrame } from "../../protocol/wire.ts";
import type { Sandbox, TerminalSize } from "../../sandbox/sandbox.ts";
import type { Secrets } from "../services/secrets/secrets.ts";

const TEXT_KEPT = 4000;

interface LiveTask extends Pick<PaneFrame, "text" | "thinking" | "progress"> {
  /** The last one is shown, so that a check's terminal covers the agent's while it runs. */
  sandboxes: Sandbox[];
}

const QUIET: LiveTask = { text: "", thinking: false, progress: null, sandboxes: [] };

/** What each task is streaming and printing right now. None of it is journalled. */
export class LiveOutput {
  private readonly tasks = new Map<string, LiveTask>();
  private readonly changes = new EventEmitter<{ change: [task: string] }>().setMaxListeners(0);

  constructor(private readonly secrets: Secrets) {}

  stream(task: string, delta: string, thinking: boolean): void {
    const before = this.of(task);
    const text = (before.thinking === thinking ? before.text : "") + delta;
    this.update(task, { thinking, text: text.slice(-TEXT_KEPT) });
  }

  endReply(task: string): void {
    this.update(task, { text: "", thinking: false });
  }

  progress(task: string, progress: string | null): void {
    this.update(task, { progress });
  }

  /** Shows a sandbox's terminal until it closes. */
  show(task: string, sandbox: Sandbox): void {
    const unsubscribe = sandbox.screen.onChange(() => this.changes.emit("change", task));
    this.update(task, { sandboxes: [...this.of(task).sandboxes, sandbox] });
    void sandbox.closed.then(() => {
      unsubscribe();
      this.update(task, { sandboxes: this.of(task).sandboxes.filter((other) => other !== sandbox) });
    });
  }

  frame(task: string, size: TerminalSize): PaneFrame {
    const { text, thinking, progress, sandboxes } = this.of(task);
    const shown = sandboxes.at(-1);
    return {
      task,
      text: text.toWellFormed(),
      thinking,
      progress,
      waiting: shown?.shell.waiting ?? false,
      screen: shown ? this.secrets.maskRows(shown.screen.tail(size)) : null,
    };
  }

  /** Returns the function that ends the subscription. */
  onChange(listener: (task: string) => void): () => void {
    this.changes.on("change", listener);
    return () => this.changes.off("change", listener);
  }

  private of(task: string): LiveTask {
    return this.tasks.get(task) ?? QUIET;
  }

  private update(task: string, change: Partial<LiveTask>): void {
    this.tasks.set(task, { ...this.of(task), ...change });
    this.changes.emit("change", task);
  }
}

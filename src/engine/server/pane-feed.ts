import type { PaneFrame } from "../../protocol/wire.ts";
import type { TerminalSize } from "../../sandbox/sandbox.ts";
import type { LiveOutput } from "../workspace/live.ts";

const FRAME_INTERVAL_MS = 40;

interface Viewer {
  isBehind(): boolean;
  send(frame: PaneFrame): void;
}

/** Sends one client the latest frame of each pane that changed. Frames are skipped, never queued. */
export class PaneFeed {
  readonly #live: LiveOutput;
  readonly #viewer: Viewer;
  readonly #stale = new Set<string>();
  #sizes = new Map<string, TerminalSize>();
  #timer: NodeJS.Timeout | undefined;

  constructor(live: LiveOutput, viewer: Viewer, gone: AbortSignal) {
    this.#live = live;
    this.#viewer = viewer;
    const unsubscribe = live.onChange((task) => this.#refresh(task));
    gone.addEventListener("abort", () => {
      unsubscribe();
      clearTimeout(this.#timer);
    });
  }

  watch(sizes: Map<string, TerminalSize>): void {
    this.#sizes = sizes;
    for (const task of sizes.keys()) this.#refresh(task);
  }

  #refresh(task: string): void {
    if (!this.#sizes.has(task)) return;
    this.#stale.add(task);
    this.#timer ??= setTimeout(() => this.#flush(), FRAME_INTERVAL_MS);
  }

  #flush(): void {
    if (this.#viewer.isBehind()) {
      this.#timer?.refresh();
      return;
    }
    this.#timer = undefined;
    for (const [task, size] of this.#sizes) {
      if (this.#stale.has(task)) this.#viewer.send(this.#live.frame(task, size));
    }
    this.#stale.clear();
  }
}

import type { Reader } from "../channels/side.ts";
import type { ShellTerminal } from "./shell-terminal.ts";

const SHORTEST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 2000;

/**
 * Notices when the foreground job waits for input: two looks in a row find a reader that did no work between
 * them. It looks soon after output stops, since a question is printed first, and ever more rarely in silence.
 */
export class InputWatch {
  reader: Reader | null = null;
  private candidate: Reader | null = null;
  private pauseMs = SHORTEST_PAUSE_MS;
  private timer: NodeJS.Timeout | undefined;
  private readonly quiet = setTimeout(() => void this.look(), SHORTEST_PAUSE_MS);
  /** Keys make a look that is under way worthless. */
  private generation = 0;
  private looking = false;
  private stopped = false;

  constructor(
    private readonly terminal: ShellTerminal,
    private readonly onChange: () => void,
  ) {
    terminal.on("output", this.onOutput).on("input", this.onInput);
    this.lookIn(LONGEST_PAUSE_MS);
  }

  stop(): void {
    this.stopped = true;
    clearTimeout(this.timer);
    clearTimeout(this.quiet);
    this.terminal.off("output", this.onOutput).off("input", this.onInput);
    this.report(null);
  }

  private readonly onOutput = (): void => {
    this.pauseMs = SHORTEST_PAUSE_MS;
    this.quiet.refresh();
  };

  private readonly onInput = (): void => {
    this.generation++;
    this.candidate = null;
    this.report(null);
    this.lookIn(LONGEST_PAUSE_MS);
    this.onOutput();
  };

  private async look(): Promise<void> {
    if (this.looking) return;
    const { generation, terminal } = this;
    this.looking = true;
    // Where system calls are hidden, a program that is kept from writing looks like one that reads.
    const found = terminal.isHeldBack() ? null : await terminal.side.reader(terminal.pid).catch(() => null);
    this.looking = false;
    if (this.stopped) return;
    if (generation !== this.generation) return this.lookIn(SHORTEST_PAUSE_MS);

    const isIdle = found !== null && found.work === this.candidate?.work;
    const isNew = found !== null && this.candidate === null;
    this.candidate = found;
    this.pauseMs = isNew ? SHORTEST_PAUSE_MS : Math.min(this.pauseMs * 1.25, LONGEST_PAUSE_MS);
    this.lookIn(this.pauseMs);
    this.report(isIdle ? found : null);
  }

  private lookIn(delayMs: number): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => void this.look(), delayMs);
  }

  private report(reader: Reader | null): void {
    const changed = (reader === null) !== (this.reader === null);
    this.reader = reader;
    if (changed) this.onChange();
  }
}

import type { Client } from "../protocol/client.ts";

/** What stands between a new user and a first task. */
export type Findings = Record<"key" | "sandbox", { ok: boolean; detail: string }>;

/** What the first run's walk-through needs done on the person's machine. */
export interface SetUp {
  examine(): Promise<Findings>;
  /** Holds for this cockpit, and is written nowhere. */
  useKey(client: Client, key: string): Promise<void>;
  saveKeyCommand(command: string): Promise<void>;
  saveCheck(root: string, check: string | null): void;
}

/** What the cockpit needs of the process and the desktop that it runs in. */
export interface Host {
  now: () => number;
  /** Calls `run` after this long, unless the function that it returns is called first. */
  after: (ms: number, run: () => void) => () => void;
  bell: () => void;
  notify: (title: string, text: string) => void;
  copy: (text: string) => void;
  /** The terminal's background has turned out to be light, or dark. */
  setLight: (light: boolean) => void;
  redraw: () => void;
  suspend: () => Promise<void>;
  /** Gives the terminal to `borrower` until it is done. */
  lend: <Result>(borrower: () => Promise<Result> | Result) => Promise<Result>;
  quit: () => void;
  setUp: SetUp;
}

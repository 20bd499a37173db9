import type { Duplex, Readable, Writable } from "node:stream";
import type { Limit } from "./backend.ts";

/** Where the workspace is inside every sandbox that isolates, whatever the backend. */
export const WORKSPACE_PATH = "/workspace";

/** A failure whose message names the cause and the way out, fit to show to a person. */
export class SandboxError extends Error {}

/** The sandbox or the connection to it was lost. Unlike other errors, this one is worth a retry. */
export class SandboxLost extends SandboxError {}

export interface Sandbox {
  shell: Shell;
  /** Starts a shell for a person, on a terminal of its own. The last one must have ended. */
  openSecondShell(options: SecondShellOptions): Promise<SecondShell>;
  screen: Screen;
  control: Control;
  /** Opens in the background. Rejects with a SandboxError that says why there is none, and may be ignored. */
  tunnel: Promise<Tunnel>;
  /** There is no sandbox: its files and its loopback are this machine's own. */
  isHost: boolean;
  /** The path inside of one of the engine's kept programs, which is read-only there. Absent where none is mounted. */
  showProgram?: (
    name: string,
    copying: { signal: AbortSignal; onBytes: (sent: number) => void },
  ) => Promise<string>;
  /** Ends a piped program, and all that it has started. */
  endMarked(mark: number): Promise<void>;
  /** Whether nothing but pitwall's own programs runs in it, so that no file changes unasked. False if that is unknown. */
  isQuiet(): Promise<boolean>;
  /** The quotas that were hit since the last call. */
  limitsHit(): Promise<Limit[]>;
  /** Fires when the workspace passes its quota or the disk is nearly full, and again only if that gets worse. */
  onDiskFull(listener: () => void): void;
  /** In bytes. It walks the whole workspace. Null when that cannot be read just now. */
  diskUse(): Promise<{ workspace: number; free: number } | null>;
  /** Resolves once the sandbox is gone, whether it was stopped or died. */
  closed: Promise<void>;
  /** Ends every process inside and keeps the workspace. Safe to call twice. */
  stop(): Promise<void>;
}

export interface CapturedOutput {
  /** Plain, valid text: no escape codes, LF line ends, cut in the middle when long. */
  output: string;
  /** Only when `output` was cut: all of it, up to `MAX_WHOLE_MEGABYTES` and its last lines. */
  whole?: string;
}

export const MAX_WHOLE_MEGABYTES = 4;

export interface CommandResult extends CapturedOutput {
  /** Null unless the command ended by itself. */
  exitCode: number | null;
  /**
   * `shell-died` means that a fresh shell took its place, without the old one's variables and jobs.
   * After `waiting` (for input) and `running` the command is still running, and `Shell.answer` follows it.
   */
  ending: "exited" | "timeout" | "interrupted" | "shell-died" | "waiting" | "running";
  /** Only while `running`: the job, if it listens on a port. The next command then leaves it running. */
  server?: ShellJob;
  /**
   * The result of the previous command, if it was left running. `interrupted` when this one ended it, and still
   * `running` when it is a server that has moved to the background, without the rest of its command line.
   */
  previous?: CommandResult;
  /** What background jobs printed between commands, since the last result. */
  background?: CapturedOutput;
}

export interface RunOptions {
  timeoutMs: number;
  signal?: AbortSignal;
  /** Nobody will answer: a command that waits gets end-of-input, and ends in `timeout` if it still waits. */
  unattended?: boolean;
  /** A command that listens on a port, and has printed nothing for this long, is left `running`. */
  serverSilenceMs?: number;
}

/** A program that the shell has started, with all that it started in turn. */
export interface ShellJob {
  /** Its process group. */
  group: number;
  /** The program's own command line. */
  command: string;
  /** The TCP ports that it listens on. */
  ports: number[];
  isStopped: boolean;
}

export interface ShellState {
  cwd: string;
  /** Those in the background. */
  jobs: ShellJob[];
  /** The command that was left running, unless its end has been reported. */
  command: { text: string; state: "running" | "waiting" | "ended"; server?: ShellJob } | null;
}

/** What the agent has typed into a command that is still running. */
export interface Dialogue {
  /** The name of the program that waits. Null while none does. */
  program: string | null;
  /** Every answer so far. */
  typed: string[];
}

export interface AnswerResult {
  /** Null when no command was running. */
  result: CommandResult | null;
  /** False when the command had ended, so that the keys were not typed. */
  typed: boolean;
  background?: CapturedOutput;
}

/** The one persistent bash, shared by the agent and the person. */
export interface Shell {
  /** The shell's folder at its last prompt or result, as a path inside the sandbox. */
  readonly cwd: string;
  /** A command waits for input. `Screen.onChange` fires when this changes. */
  readonly waiting: boolean;
  /** Null unless a command was left running. */
  readonly dialogue: Dialogue | null;
  /**
   * Runs one command until it ends or waits for input, after ending one that was left running, unless that is a
   * server. Waits while a person is attached. Aborting interrupts it; only a dead sandbox rejects.
   */
  run(command: string, options: RunOptions): Promise<CommandResult>;
  /** Sends a command's text on its way, so that the next `run` need not wait for that. Nothing runs. */
  sendAhead(command: string): Promise<void>;
  /**
   * Types into the command that was left running, and follows it until it ends or waits again. When the time
   * is up, it is left `running`. Without such a command, waits that long for background jobs to print.
   */
  answer(keys: string, options: Omit<RunOptions, "unattended">): Promise<AnswerResult>;
  /** Leaves the terminal to an interactive program, until it ends or the next command ends it. */
  startProgram(command: string, signal: AbortSignal): Promise<ForegroundProgram>;
  /** Types nothing, so it disturbs no command. */
  state(): Promise<ShellState>;
  /** Hands the terminal to a person, even in the middle of a command. `onData` first gets the current screen. */
  attach(size: TerminalSize, onData: (text: string) => void): AttachedTerminal;
}

export interface TerminalSize {
  cols: number;
  rows: number;
}

export interface AttachedTerminal {
  write(keys: string): void;
  resize(size: TerminalSize): void;
  /** Returns the terminal to the agent, and reports what the person ran. */
  detach(): Promise<TypedCommand[]>;
}

export interface ForegroundProgram {
  /** With its exit code, once all that it started has gone too. Null if it was stopped, or its sandbox was lost. */
  readonly ended: Promise<number | null>;
  readonly isAttached: boolean;
  /** Its screen as plain text, and whether it has asked for pasted text to be marked. */
  view(): { rows: string[]; takesPaste: boolean };
  /** Keys that it leaves unread, or that come after its end, never reach the shell. */
  type(keys: string): void;
  /** `onData` first gets the current screen. Detaching leaves the program running. */
  attach(
    size: TerminalSize,
    onData: (text: string) => void,
  ): Pick<AttachedTerminal, "write" | "resize"> & { detach(): void };
  stop(): Promise<void>;
}

export interface SecondShellOptions {
  size: TerminalSize;
  onData: (text: string) => void;
  /** The address to change in its proxy variables. A sandbox keeps what its first such shell was given. */
  proxies?: { from: string; to: string };
}

export interface SecondShell extends Pick<AttachedTerminal, "write" | "resize"> {
  /** Resolves once the shell has ended, and all that it started. Rejects if the sandbox went first. */
  ended: Promise<void>;
  /** Hangs up on the shell, and waits until it has `ended`. */
  close(): Promise<void>;
}

export interface TypedCommand {
  command: string;
  /** Null when it was still running at detach. */
  exitCode: number | null;
  /** The last lines that it printed, as plain text. */
  output: string;
}

/** What the terminal shows. */
export interface Screen {
  /** The last rows, wrapped to `size`. Each holds text and colour codes only, and ends with colours reset. */
  tail(size: TerminalSize): string[];
  /** Shows terminal output that no program in it has printed. */
  write(text: string): void;
  /** Returns the function that ends the subscription. */
  onChange(listener: () => void): () => void;
}

export interface ControlOptions {
  /** The script's `$1`, `$2`…, so that no text is ever pasted into a script. */
  args?: string[];
  /** The script's standard input. The script starts only once all of it has arrived. */
  input?: Buffer | { size: number; stream: Readable };
  /** Receives standard output in place of `ControlResult.stdout`, and is left open. */
  output?: Writable;
  /** More output than this rejects with a SandboxError. Default: 16 MiB. */
  maxOutputBytes?: number;
  /** Default: one minute. */
  timeoutMs?: number;
  /** Kills the script, and rejects with a SandboxError. */
  signal?: AbortSignal;
}

export interface ControlResult {
  stdout: Buffer;
  stderr: string;
  exitCode: number;
}

/** Runs bash scripts in the workspace without a terminal, one at a time. Binary-safe. */
export interface Control {
  run(script: string, options?: ControlOptions): Promise<ControlResult>;
}

/** Carries TCP connections to and from a sandbox's loopback, over one of the sandbox's own streams. */
export interface Tunnel {
  /** Listens on a port inside, and hands each connection out. Rejects with a SandboxError if the port is taken. */
  listen(port: number, onConnection: (connection: Duplex) => void): Promise<void>;
  /** Connects to a port inside. */
  connect(port: number): Promise<Duplex>;
}

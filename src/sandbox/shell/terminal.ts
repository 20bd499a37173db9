import { randomBytes } from "node:crypto";
import { EventEmitter } from "node:events";
import path from "node:path";
import type { Readable } from "node:stream";
import type { SandboxProcesses } from "../backend.ts";
import { loadScript, sandboxGone, type SideChannel } from "../channels.ts";
import { quote } from "../quote.ts";
import type { TerminalSize } from "../sandbox.ts";
import type { TerminalScreen } from "../screen.ts";
import { EscapeFilter, escapeControls, withoutCodes } from "./output.ts";

const ERASE_LINE = "\r\x1b[2K";

export const promptFor = (folder: string, invisible = (code: string): string => code): string =>
  `${invisible("\x1b[36m")}${folder} $${invisible("\x1b[0m")} `;

/** As bash's PS1. */
export const PROMPT = promptFor("\\W", (code) => `\\[${code}\\]`);

/** A burst of output larger than this is a flood. */
const FLOOD_BYTES = 256 * 1024;
const BURST_GAP_MS = 200;
/** The part of the engine's time that all floods together may take. */
const FLOOD_SHARE = 0.25;
const MIN_PAUSE_MS = 4;

/** Shared by every terminal, since they share the event loop. */
let nextReadAt = 0;

interface Events {
  /** What the shell and its programs print, without the echo of anything that the engine typed. */
  output: [text: string];
  /** What comes back while the engine types. */
  hiddenOutput: [text: string];
  /** What is printed at the prompt, other than the prompt itself. */
  idle: [text: string];
  /** Keys were typed, by anyone. */
  input: [];
  mark: [mark: Mark];
  /** Something that a waiter may care about has changed. */
  change: [];
}

/** An OSC sequence that the hooks in sandbox-images/scripts print, to report the state of the shell. */
export type Mark =
  /** A fresh shell. */
  | { kind: "hello"; pid: number }
  /** A line was entered, by the engine or a person. */
  | { kind: "enter" }
  /** The agent's command prints between these two. An interrupted command may have no `end`. */
  | { kind: "begin" | "end" }
  /** The shell throws away its input up to a line with the nonce. */
  | { kind: "drain" }
  /** The prompt's own text stands between these two. */
  | { kind: "ps1" | "ps1-end" }
  /** `typed` is what a person added to the history since the last prompt; `serial` names the last command begun. */
  | { kind: "prompt"; status: number; cwd: string; typed: string; serial: number; jobs: number }
  | { kind: "died"; status: number };

/** The terminal that bash runs on. It tracks the shell's state by its marks, and hides what the engine types. */
export class ShellTerminal extends EventEmitter<Events> {
  pid = 0;
  cwd = "";
  /** How many jobs the shell had at its last prompt. */
  jobs = 0;
  atPrompt = false;
  /** The prompt's text comes a moment after its mark. In between, bash reports on its jobs. */
  isPromptShown = false;
  /** How many prompts there have been. */
  prompts = 0;
  /** True while output is the echo of the engine's own typing. */
  hidden = true;
  readonly isThrottled: () => boolean;

  private readonly nonce = randomBytes(8).toString("hex");
  private atLineStart = true;
  private inPromptText = false;
  private gone = false;
  /** As it starts a prompt, readline reads the size and writes it back, which undoes a resize in between. */
  private sizeToRepeat: TerminalSize | null = null;

  constructor(
    readonly processes: SandboxProcesses,
    readonly side: SideChannel,
    readonly screen: TerminalScreen,
  ) {
    super();
    this.setMaxListeners(0);
    const filter = new EscapeFilter(
      (text) => this.receiveText(text),
      (osc) => this.receiveMark(parseMark(osc, this.nonce)),
    );
    this.isThrottled = readThrottled(processes.terminal.stream, (bytes) => filter.write(bytes));
    screen.onAnswer((answer) => {
      // Answers must not pile up for a program that asks and never reads.
      if (!processes.terminal.stream.writableNeedDrain) this.type(answer);
    });
    void processes.closed.then(() => {
      this.gone = true;
      this.emit("change");
    });
  }

  async start(): Promise<void> {
    const { scratch } = this.processes;
    await this.side.stage(
      loadScript("terminal", { scratch, prompt: PROMPT, nonce: this.nonce, hooks: loadScript("hooks") }),
    );
    this.type(`IFS= read -rd '' program <${quote(`${scratch}/staged`)} && eval "$program"\n`);
    await this.until(() => this.atPrompt);
  }

  type(keys: string): void {
    this.processes.terminal.stream.write(keys);
    this.emit("input");
  }

  /** Types at the prompt, and hides what comes back until a command begins or the next prompt comes. */
  typeHidden(keys: string): void {
    this.hidden = true;
    this.type(keys);
  }

  /** Draws a command as if it had been typed at the prompt. */
  showCommand(command: string): void {
    const text = escapeControls(command.trimEnd()).replaceAll("\n", "\r\n> ");
    const folder = escapeControls(path.posix.basename(this.cwd) || "/");
    this.show(`${ERASE_LINE}${promptFor(folder)}${text}\r\n`);
  }

  async resize(size: TerminalSize): Promise<void> {
    this.screen.resize(size);
    this.sizeToRepeat = size;
    await this.processes.terminal.resize(size);
  }

  /** Resolves to false when the time is up, and rejects when the sandbox is gone. */
  until(condition: () => boolean, timeoutMs?: number): Promise<boolean> {
    return new Promise((resolve, reject) => {
      const settle = (met: boolean): void => {
        clearTimeout(timer);
        this.off("change", check);
        if (this.gone) reject(sandboxGone());
        else resolve(met);
      };
      const check = (): void => {
        if (this.gone || condition()) settle(true);
      };
      const timer = timeoutMs === undefined ? undefined : setTimeout(settle, timeoutMs, false);
      this.on("change", check);
      check();
    });
  }

  private receiveText(text: string): void {
    if (this.hidden) {
      if (!this.inPromptText) this.emit("hiddenOutput", text);
      return;
    }
    this.show(text);
    this.emit("output", text);
    if (this.atPrompt && !this.inPromptText) this.emit("idle", text);
  }

  private receiveMark(mark: Mark | null): void {
    if (!mark) return;
    this.inPromptText = mark.kind === "ps1";
    switch (mark.kind) {
      case "hello":
        this.pid = mark.pid;
        break;
      case "enter":
      case "begin":
        this.atPrompt = false;
        if (mark.kind === "begin") this.hidden = false;
        break;
      case "drain":
        // A comment, in case an interrupt lets it reach the prompt.
        this.typeHidden(`\n#${this.nonce}\n`);
        break;
      case "end":
        break;
      case "ps1":
        if (this.sizeToRepeat) void this.processes.terminal.resize(this.sizeToRepeat);
        this.sizeToRepeat = null;
        return;
      case "ps1-end":
        this.isPromptShown = true;
        this.emit("change");
        return;
      case "prompt":
        this.isPromptShown = false;
        this.screen.endProgram();
        if (this.hidden && this.atPrompt) this.show(ERASE_LINE);
        if (!this.atLineStart) this.show("\r\n");
        this.cwd = mark.cwd;
        this.jobs = mark.jobs;
        this.atPrompt = true;
        this.hidden = false;
        this.prompts++;
        break;
      case "died":
        this.atPrompt = false;
        this.hidden = true;
        break;
    }
    this.emit("mark", mark);
    this.emit("change");
  }

  private show(text: string): void {
    this.screen.write(text);
    const last = withoutCodes(text.slice(-256)).at(-1);
    if (last) this.atLineStart = last === "\n" || last === "\r";
  }
}

function parseMark(osc: string, nonce: string): Mark | null {
  const prefix = `7770;${nonce};`;
  if (!osc.startsWith(prefix)) return null;
  const [kind, number, cwd = "", history = "", serial, jobs] = osc
    .slice(prefix.length)
    .split(";")
    .map(unescapeField);
  switch (kind) {
    case "hello":
      return { kind, pid: Number(number) };
    case "enter":
    case "begin":
    case "end":
    case "drain":
    case "ps1":
    case "ps1-end":
      return { kind };
    case "prompt":
      return {
        kind,
        status: Number(number),
        cwd,
        typed: history.replace(/^ *\d+[ *] /gm, "").trim(),
        serial: Number(serial),
        jobs: Number(jobs),
      };
    case "died":
      return { kind, status: Number(number) };
    default:
      return null;
  }
}

function unescapeField(field: string): string {
  return field.replace(/%(25|3b|0a|09)/g, (_, hex: string) => String.fromCharCode(parseInt(hex, 16)));
}

/**
 * Reads a terminal, and throttles a flood by back-pressure, so nothing is lost. Returns a function that tells
 * whether it is throttling.
 */
export function readThrottled(stream: Readable, take: (bytes: Buffer) => void): () => boolean {
  let burstBytes = 0;
  let listeningSince = 0;
  let pausedUntil = -Infinity;
  stream.on("data", (bytes: Buffer) => {
    const start = performance.now();
    burstBytes = bytes.length + (start - listeningSince > BURST_GAP_MS ? 0 : burstBytes);
    take(bytes);
    const end = performance.now();
    listeningSince = end;
    if (burstBytes < FLOOD_BYTES) return;

    nextReadAt = Math.max(nextReadAt, start) + (end - start) / FLOOD_SHARE;
    if (nextReadAt - end < MIN_PAUSE_MS) return;
    listeningSince = pausedUntil = nextReadAt;
    stream.pause();
    setTimeout(() => stream.resume(), nextReadAt - end);
  });
  return () => performance.now() < pausedUntil + BURST_GAP_MS;
}

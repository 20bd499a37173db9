import { randomBytes } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { finished } from "node:stream";
import type { SandboxProcesses, Terminal } from "../backend.ts";
import { loadScript, type SideChannel } from "../channels.ts";
import { quote } from "../quote.ts";
import { type Control, SandboxError, type SecondShell, type SecondShellOptions } from "../sandbox.ts";
import { unlessAborted } from "../unless-aborted.ts";
import { EscapeFilter } from "./output.ts";
import { clampSize } from "./size.ts";
import { PROMPT, readThrottled } from "./terminal.ts";

const START_TIMEOUT_MS = 60_000;
/** A shell that ignores its hang-up for this long is killed. */
const HANG_UP_MS = 1000;

/** A sandbox's second terminal, which is opened at first use. It runs one shell at a time, for a person. */
export class SecondTerminal {
  private readonly nonce = randomBytes(8).toString("hex");
  /** What second-terminal.bash reports: `ready` when no shell runs, and `hello` with a new one's id. */
  private readonly marks = new EventEmitter<{ ready: []; hello: [pid: number] }>();
  private readonly gone = new AbortController();
  private terminal: Promise<Terminal> | undefined;
  private viewer: ((text: string) => void) | undefined;

  constructor(
    private readonly processes: SandboxProcesses,
    private readonly side: SideChannel,
    private readonly control: Control,
  ) {}

  async openShell({ size, onData, proxies }: SecondShellOptions): Promise<SecondShell> {
    const terminal = await (this.terminal ??= this.start(proxies));
    await terminal.resize(clampSize(size));
    this.marks.once("hello", () => (this.viewer = onData));
    const greeting = this.expect("hello");
    let isOpen = true;
    const ended = once(this.marks, "ready", { signal: this.gone.signal }).then(() => undefined);
    const settled = ended
      .catch(() => undefined)
      .then(() => {
        isOpen = false;
        this.viewer = undefined;
      });
    // Ctrl-V and half a line may be left from the last shell.
    terminal.stream.write(`\n\n${this.nonce}\n`);
    const [pid] = await greeting;

    const signal = (name: "HUP" | "KILL"): void =>
      void this.side.signal(name, [Number(pid)]).catch(() => undefined);
    return {
      write(keys) {
        if (isOpen) terminal.stream.write(keys);
      },
      resize: (next) => void terminal.resize(clampSize(next)),
      ended,
      async close() {
        if (!isOpen) return;
        signal("HUP");
        const timer = setTimeout(signal, HANG_UP_MS, "KILL");
        await settled.finally(() => clearTimeout(timer));
      },
    };
  }

  private async start(proxies: SecondShellOptions["proxies"]): Promise<Terminal> {
    const { nonce, processes } = this;
    const file = `${processes.scratch}/second-terminal`;
    const given = { nonce, prompt: PROMPT, proxy: proxies?.from ?? "", quiet_proxy: proxies?.to ?? "" };
    await this.control.run('printf %s "$2" >"$1"', { args: [file, loadScript("secondTerminal", given)] });
    const terminal = await processes.secondTerminal();
    const filter = new EscapeFilter(
      (text) => this.viewer?.(text),
      (osc) => {
        const [, sender, kind, pid] = osc.split(";");
        if (sender === nonce && kind === "hello") this.marks.emit("hello", Number(pid));
        if (sender === nonce && kind === "ready") this.marks.emit("ready");
      },
    );
    readThrottled(terminal.stream, (bytes) => filter.write(bytes));
    finished(terminal.stream, { writable: false }, () => this.gone.abort());
    void processes.closed.then(() => this.gone.abort());
    terminal.stream.write(`eval "$(<${quote(file)})"\n`);
    await this.expect("ready");
    return terminal;
  }

  private expect(mark: "ready" | "hello"): Promise<unknown[]> {
    const arrival = once(this.marks, mark, { signal: this.gone.signal });
    return unlessAborted(arrival, AbortSignal.timeout(START_TIMEOUT_MS)).catch(() => {
      throw new SandboxError(
        "A second shell cannot start in this sandbox any more. Take the agent's shell instead.",
      );
    });
  }
}

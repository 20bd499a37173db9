import type { Enclosure } from "../backend.ts";
import { SandboxError } from "../sandbox.ts";
import { loadScript } from "../scripts.ts";
import { Channel } from "./channel.ts";
import { setDeadline } from "./deadline.ts";

const REPLY_TIMEOUT_MS = 60_000;

export interface Process {
  pid: number;
  parent: number;
  group: number;
  /** The group that has this process's terminal. */
  foreground: number;
}

/** A process of the foreground job that waits for the terminal. */
export interface Reader {
  program: string;
  /** It watches the terminal, perhaps among other things, and is not blocked in reading it. */
  polls: boolean;
  /** Changes whenever the job computes, reads or writes. */
  work: string;
}

export type Signal = "INT" | "TERM" | "KILL" | "HUP" | "URG" | "TSTP" | "STOP" | "CONT";

/** Reaches into the sandbox while the shell and the control channel are busy or stuck. */
export class SideChannel {
  private readonly channel: Channel;

  private constructor(private readonly enclosure: Enclosure) {
    this.channel = new Channel(enclosure.pipes[1], loadScript("side", { scratch: enclosure.scratch }));
  }

  static async open(enclosure: Enclosure): Promise<SideChannel> {
    const side = new SideChannel(enclosure);
    const version = await side.ask("version");
    if (parseFloat(version) < 4.4) {
      throw new SandboxError(`The sandbox has bash ${version}. Install bash 4.4 or later there.`);
    }
    return side;
  }

  /** Leaves text in the file `staged`, which is faster and safer than typing it. */
  async stage(text: string): Promise<void> {
    const problem = await this.ask("stage", text);
    if (problem) throw new SandboxError(`The sandbox could not store a command: ${problem.trim()}`);
  }

  async processes(): Promise<Process[]> {
    const table = await this.ask("list");
    return [...table.matchAll(/^ *(\d+) +(\d+) +(\d+) +(-?\d+)$/gm)].map((row) => ({
      pid: Number(row[1]),
      parent: Number(row[2]),
      group: Number(row[3]),
      foreground: Number(row[4]),
    }));
  }

  /** Always null without Linux's /proc. */
  async reader(shell: number): Promise<Reader | null> {
    const reply = await this.ask("reader", String(shell));
    const [, how, work, program = ""] = /^(reads|polls) (\d+) (.*)$/.exec(reply) ?? [];
    return work ? { program, polls: how === "polls", work } : null;
  }

  /** Makes the shell throw away unread input before its next prompt. False when it is too late for that. */
  async announceKeys(): Promise<boolean> {
    return (await this.ask("announce")) === "running";
  }

  /** Kills what the last command left in the background, in any session. Older jobs are spared. */
  async killOffspring(shell: number): Promise<void> {
    await this.ask("offspring", String(shell));
  }

  /** A negative id names a process group. */
  async signal(signal: Signal, ids: number[]): Promise<void> {
    // To `kill`, 0 and -1 mean far more than one process.
    const targets = ids.filter((id) => Math.abs(id) > 1);
    if (targets.length > 0) await this.ask("kill", `-${signal} -- ${targets.join(" ")}`);
  }

  private ask(verb: string, argument = ""): Promise<string> {
    return this.channel.turn(async () => {
      const cancel = setDeadline(this.enclosure, REPLY_TIMEOUT_MS, () => void this.enclosure.stop());
      this.channel.send(verb, argument);
      return this.channel.readField().finally(cancel);
    });
  }
}

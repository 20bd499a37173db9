import type { Duplex } from "node:stream";
import { Channel } from "../channels/channel.ts";

/** Forks only for `df` and `du`, and only while there is room: a bash that cannot fork stalls, then exits. */
const PROGRAM = `
trap : TERM
crowded() { ((most_processes)) && set -- /proc/[0-9]*/task/* && (($# + 2 > most_processes)); }
show() { for file; do while read -r line; do echo "$line"; done <"/sys/fs/cgroup/$file"; done; }
while IFS= read -rd '' verb; do
  case $verb in
    memory) show memory.events memory/memory.oom_control ;;
    processes) show pids.events pids/pids.events; crowded && echo crowded ;;
    free) crowded || df -Pk . "$HOME" ;;
    used) crowded || du -skx . ;;
  esac 2>/dev/null
  printf '\\0'
done`;

/** Reads a sandbox's use of its quotas from inside, so it needs no host path. Sizes are in bytes. */
export class Gauge {
  private readonly channel: Channel;

  /** `mostProcesses` is 0 where there is no such limit. */
  constructor(pipe: Duplex, mostProcesses: number) {
    this.channel = new Channel(pipe, `most_processes=${mostProcesses}${PROGRAM}`);
  }

  /** How many processes the kernel has killed for lack of memory. */
  async memoryKills(): Promise<number> {
    return Number(/^oom_kill (\d+)$/m.exec(await this.ask("memory"))?.[1] ?? 0);
  }

  /** Only a cgroup counts the forks that it refuses. Without one, being at the limit is the only sign. */
  async processes(): Promise<{ refused: number } | { crowded: boolean }> {
    const reply = await this.ask("processes");
    const refused = /^max (\d+)$/m.exec(reply)?.[1];
    return refused ? { refused: Number(refused) } : { crowded: reply.includes("crowded") };
  }

  /** On the disks that hold the workspace and the home folder. Null when it cannot be read just now. */
  async freeSpace(): Promise<{ workspace: number; least: number } | null> {
    const free = [...(await this.ask("free")).matchAll(/ (\d+) +\d+% /g)].map((row) => Number(row[1]) * 1024);
    return free[0] === undefined ? null : { workspace: free[0], least: Math.min(...free) };
  }

  /** Walks the whole workspace. Null when it cannot be read just now. */
  async workspaceSize(): Promise<number | null> {
    const kibibytes = /^\d+/.exec(await this.ask("used"))?.[0];
    return kibibytes ? Number(kibibytes) * 1024 : null;
  }

  private ask(verb: string): Promise<string> {
    return this.channel.turn(() => {
      this.channel.send(verb);
      return this.channel.readField();
    });
  }
}

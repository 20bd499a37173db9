import type { Process } from "../channels.ts";
import type { ShellTerminal } from "./terminal.ts";

/** How long each signal gets to work before a harder one follows. */
const ESCALATION = [
  ["INT", 1000],
  ["TERM", 1000],
  ["KILL", 1000],
  ["KILL", 3000],
] as const;
const SUSPENSIONS = {
  /** An editor gets the chance to put the terminal in order. */
  person: [
    ["TSTP", 1000],
    ["STOP", 1000],
  ],
  /** After SIGTSTP, bash would leave a loop without running the hook that drops the rest of the command. */
  agent: [["STOP", 10_000]],
} as const;
const RESPAWN_MS = 30_000;

/** Ends what runs in the foreground, with all that it started, until `isBack`. The shell itself goes last. */
export async function endForeground(terminal: ShellTerminal, isBack: () => boolean): Promise<void> {
  const { side, pid: shell } = terminal;
  const toKill = new Set<number>();
  for (const [signal, graceMs] of ESCALATION) {
    const processes = await side.listProcesses();
    if (isBack()) break;
    const tree = foregroundTree(processes, shell);
    for (const { pid, group } of tree) {
      toKill.add(pid);
      if (group !== shell) toKill.add(-group);
    }
    // The hooks take SIGURG to mean that the rest of the command must not run.
    await side.signal("URG", [shell]);
    const targets = tree.map(({ pid }) => pid);
    await side.signal(signal, targets);
    if (signal === "TERM" && processes.some(({ pid, foreground }) => pid === shell && foreground === shell)) {
      // The hooks did not act: a person's builtin, or a program after `exec`. Not sooner, because a SIGINT
      // that reaches bash on its way back to the prompt can swallow the next line.
      await side.signal("INT", [shell]);
      await side.signal("TERM", [shell]);
    }
    if (await terminal.until(isBack, graceMs)) break;
  }
  await side.signal("KILL", isBack() ? [...toKill] : [...toKill, shell]);
  if (!(await terminal.until(isBack, RESPAWN_MS))) await terminal.processes.stop();
}

/** Does what Ctrl-Z and `bg` do, so that a server keeps serving and an editor keeps its text. */
export async function moveToBackground(
  terminal: ShellTerminal,
  whose: keyof typeof SUSPENSIONS,
): Promise<void> {
  const { side } = terminal;
  const tree = foregroundTree(await side.listProcesses(), terminal.pid);
  const jobs = tree.filter(({ group }) => group !== terminal.pid).map(({ pid }) => pid);
  if (jobs.length === 0) return;
  for (const [signal, graceMs] of SUSPENSIONS[whose]) {
    if (terminal.atPrompt) break;
    await side.signal(signal, jobs);
    await terminal.until(() => terminal.atPrompt, graceMs);
  }
  await side.signal("CONT", jobs);
}

/** Hangs up on the jobs of shells that have died, as closing a terminal would. */
export async function hangUpOrphans({ side, pid: shell }: ShellTerminal): Promise<void> {
  const processes = await side.listProcesses();
  const self = processes.find(({ pid }) => pid === shell);
  if (!self || self.foreground <= 0) return;
  // The terminal's owner, in terminal.bash, is the shell's grandparent.
  const owner = processes.find(({ pid }) => pid === self.parent)?.parent;
  const family = withDescendants(processes, ({ pid }) => pid === owner);
  const orphans = processes.filter((each) => each.foreground === self.foreground && !family.includes(each));
  const ids = orphans.map(({ pid }) => pid);
  await side.signal("HUP", ids);
  await side.signal("CONT", ids);
}

/** The shell's foreground job and its descendants, whatever groups they have moved to. Never the shell. */
function foregroundTree(processes: Process[], shell: number): Process[] {
  const foreground = processes.find(({ pid }) => pid === shell)?.foreground;
  // A nested shell gives the terminal to a job of its own, so look for the child that leads to it.
  const job = processes.find(
    (child) =>
      child.parent === shell &&
      withDescendants(processes, (each) => each === child).some(({ group }) => group === foreground),
  );
  return withDescendants(
    processes,
    ({ pid, group }) => pid !== shell && (group === foreground || group === job?.group),
  );
}

export function withDescendants(processes: Process[], isRoot: (process: Process) => boolean): Process[] {
  const found = new Set(processes.filter(isRoot));
  for (const { pid } of found) {
    for (const each of processes) if (each.parent === pid) found.add(each);
  }
  return [...found];
}

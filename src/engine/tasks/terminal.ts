// What the person may ask of a task whose agent shows its own interface, and signing out.
import { setTimeout as sleep } from "node:timers/promises";
import type { Results } from "../../protocol/commands.ts";
import { messageOf } from "../../protocol/failure.ts";
import { PROGRAM_TITLES, type ShippedAgent } from "../../protocol/hosted.ts";
import { isActive, isFinished } from "../../protocol/state.ts";
import { terminalOf } from "../../protocol/terminal.ts";
import { removeSignInFolder } from "../../sandbox/backends/sign-ins.ts";
import type { TerminalSize } from "../../sandbox/sandbox.ts";
import type { Services } from "../services/services.ts";
import { hostOf, type Sandboxes } from "../workspace/sandboxes.ts";
import { signInOf } from "../workspace/sign-in.ts";
import { type AttachedShell, attachShell } from "./attach.ts";
import type { Caller, Job } from "./job.ts";
import { programOf } from "./kinds/terminal.ts";
import type { Scheduler } from "./scheduler.ts";
import { pause, sendBackToWork } from "./steering.ts";

const POLL_MS = 100;

/**
 * Gives the person the agent's program, and starts it again if it has exited. The task goes on meanwhile, and what
 * changes is the agent's work. Any other task, and one that is paused or over, has only its shell to give.
 */
export async function attachToAgent(
  job: Job,
  size: TerminalSize,
  caller: Caller,
  onData: (text: string) => void,
): Promise<AttachedShell> {
  const isAlive = (): boolean => (programOf(job)?.status ?? "exited") !== "exited";
  const isTerminal = terminalOf(job.task.binding) !== null;
  if (isTerminal && !isAlive() && job.task.state === "waiting" && job.approvals.length === 0)
    await sendBackToWork(job, caller, () => []);
  while (isTerminal && !isAlive() && isActive(job.task.state) && !job.execution.attached)
    await sleep(POLL_MS);
  const program = programOf(job);
  if (!program || !isAlive()) return attachShell(job, size, caller.actor, onData);

  const attached = program.attach(size, onData);
  const visit = job.workspace.visit();
  visit.catch(() => undefined);
  return {
    ...attached,
    ended: program.ended.then(() => (program.exitCode === null ? "The agent's program was stopped." : null)),
    async handBack() {
      attached.detach();
      // Messages were held back meanwhile.
      if (job.task.messages.length > 0) program.shown = null;
      await job.workspace.checkpoint().catch(() => undefined);
      await (await visit).leave();
    },
  };
}

export async function signOut(
  { journal, folders, sandboxes, scheduler }: Services & { sandboxes: Sandboxes; scheduler: Scheduler },
  name: ShippedAgent,
  { actor }: Caller,
): Promise<Results["terminal.signOut"]> {
  const notices: string[] = [];
  for (const job of scheduler.jobs.filter((each) => signInOf(each) === name && each.workspace.isOpen)) {
    if (!isFinished(job.task.state) && job.task.state !== "paused") {
      await pause(job, actor);
      notices.push(`${job.task.alias} was using it, and is paused.`);
    }
    await job.stopStep("the developer signed out.");
    await job.workspace.close(() => false);
  }
  await removeSignInFolder(hostOf(folders.state, { hostEnv: {}, workspaces: "auto" }), name);
  const dockers = Object.values(journal.state.tasks)
    .map(({ binding }) => binding.sandbox)
    .filter(({ backend }) => backend === "docker");
  for (const binding of new Map(dockers.map((it) => [JSON.stringify(hostOf("", it)), it])).values())
    await sandboxes
      .backend(binding)
      .then((backend) => backend.removeSignIn?.(name))
      .catch((error: unknown) => notices.push(`A Docker volume may still hold it: ${messageOf(error)}`));
  const summary = `pitwall keeps no sign-in of ${PROGRAM_TITLES[name]}'s any more. Only its maker can revoke one.`;
  return { summary, notices };
}

// Handing a task to another agent. The files stay, and the new agent's first session opens from the task's memory.
import { isDeepStrictEqual } from "node:util";
import type { Params } from "../../protocol/commands.ts";
import { UsageError } from "../../protocol/failure.ts";
import { agentNameOf, agentTitle } from "../../protocol/hosted.ts";
import { modelInWords, modelOf } from "../../protocol/models.ts";
import type { Task } from "../../protocol/state.ts";
import type { Actor, Binding } from "../../protocol/values.ts";
import { asStored } from "../base/json.ts";
import { chooseAgent } from "../services/agents.ts";
import type { Settings } from "../services/settings.ts";
import type { Job } from "./job.ts";

/** How long a command in flight may take to end by itself. An agent that hangs is one reason to hand a task over. */
const GRACE_MS = 10_000;

const HANDED_OVER = "the developer handed the task to another agent.";

export type Switch = Pick<
  Params<"task.resume">,
  "model" | "provider" | "agent" | "terminal" | "signIn" | "approvals"
>;

/** The agent that takes over, as `run` would choose it. Undefined if none is asked for, or the task has that very one. */
export function successorOf(root: Job, asked: Switch, { agentTrust }: Settings): Binding["agent"] {
  if (asked.agent === undefined && !asked.terminal) {
    if (asked.approvals) throw new UsageError("A resume takes an approval mode only with an agent.");
    return undefined;
  }
  const { binding } = root.task;
  const agent = asked.agent ?? agentNameOf(binding);
  const chosen = chooseAgent(root, root.project.root, { ...asked, agent }, agentTrust);
  return isDeepStrictEqual(asStored(chosen), binding.agent) ? undefined : chosen;
}

/**
 * Stops the agents of a task and its subtasks, between two turns if they get there in time, and runs `change` before any
 * takes another step. The task keeps its state throughout, so nobody who follows it sees it stop.
 */
export async function withAgentsStopped(root: Job, by: Actor, change: () => Promise<void>): Promise<void> {
  const { journal, scheduler, clock } = root;
  const members = root.withSubtasks;
  const holds = members.map((job) => ({ job, ...scheduler.holdSteps(job) }));
  const close = (job: Job): void => {
    if (job.session?.phase === "working") journal.append(job.closingSession("handed-over", by));
  };
  const grace = new AbortController();
  const graceOver = clock.sleep(GRACE_MS, grace.signal).catch(() => undefined);
  try {
    await Promise.all(
      holds.map(async ({ job, stepEnded }) => {
        // A hosted agent takes this as the sign to end its prompt.
        close(job);
        const kind = job.execution.step?.kind;
        // A set-up or a check needs no agent, and goes on.
        if (kind !== "setup" && kind !== "check") {
          if (kind === "tool") await Promise.race([stepEnded, graceOver]);
          scheduler.interrupt(job, HANDED_OVER);
          await stepEnded;
        }
        await job.agent.close();
        close(job);
      }),
    );
    await change();
  } finally {
    grace.abort();
    for (const { release } of holds) release();
  }
}

/** For the person, after a change of agent or model. */
export function goesOnWith({ alias, binding: { agent, model } }: Task, namesAgent: boolean): string {
  const on = modelInWords(modelOf(model, "coder"));
  if (!namesAgent || !agent) return `${alias} goes on with ${on}.`;
  return `${alias} goes on with ${agentTitle(agent, false)}, ${agent.program?.terminal ? "in its own interface" : `on ${on}`}.`;
}

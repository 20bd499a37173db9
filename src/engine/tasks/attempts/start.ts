import { randomUUID } from "node:crypto";
import { MAX_ATTEMPTS } from "../../../protocol/attempts.ts";
import type { Params } from "../../../protocol/commands.ts";
import type { NewEvent } from "../../../protocol/events.ts";
import { UsageError } from "../../../protocol/failure.ts";
import { agentNameOf } from "../../../protocol/hosted.ts";
import { headline } from "../../../protocol/text.ts";
import type { Binding } from "../../../protocol/values.ts";
import { TITLE_LENGTH } from "../job.ts";

type Created = Extract<NewEvent, { type: "task.created" }>;

/** The name of each attempt's agent. Just one for a task without attempts. */
export function agentsOf(params: Params<"task.start">): (string | undefined)[] {
  const agents = params.agents?.length ? params.agents : [params.agent];
  const { attempts = agents.length, mode = "hands-off" } = params;
  if (!Number.isInteger(attempts) || attempts < 1 || attempts > MAX_ATTEMPTS)
    throw new UsageError(
      `A task has 1 to ${MAX_ATTEMPTS} attempts, not ${attempts}. Each is tested against every other.`,
    );
  if (attempts < agents.length)
    throw new UsageError(
      `${agents.length} agents need at least as many attempts. Leave out --attempts for one each.`,
    );
  if (attempts === 1 && params.firstVerified)
    throw new UsageError("--first-verified stops the other attempts, and there are none. Add --attempts 3.");
  const other = params.plan
    ? "--plan"
    : params.terminal
      ? "--terminal"
      : mode === "pairing"
        ? "--pair"
        : null;
  if (attempts > 1 && (other !== null || mode !== "hands-off"))
    throw new UsageError(
      `Each attempt is one agent that works by itself, so attempts do not go with ${other ?? `the mode ${mode}`}. Choose one of the two.`,
    );
  return Array.from({ length: attempts }, (_, index) => agents[index % agents.length]);
}

/** What follows a task's own creation, if it has more than one binding. `attached` gives the goal's images. */
export function attemptEvents(
  root: Created,
  bindings: Binding[],
  firstVerified: boolean,
  attached: (task: string, relayed: boolean) => NewEvent[],
): NewEvent[] {
  if (bindings.length < 2) return [];
  const names = bindings.map(agentNameOf);
  const created = bindings.map((binding, index): Created => ({
    ...root,
    ...{
      task: randomUUID(),
      parent: root.task,
      subtask: `${index + 1}`,
      isAttempt: true,
      budget: {},
      binding,
    },
    alias: `${root.alias}/${index + 1}`,
    title: new Set(names).size > 1 ? headline(`${names[index]}: ${root.title}`, TITLE_LENGTH) : root.title,
  }));
  return [
    { type: "attempts.started", task: root.task, attempts: created.map(({ task }) => task), firstVerified },
    ...created.flatMap((event): NewEvent[] => [
      event,
      { type: "execution.started", task: event.task, execution: randomUUID() },
      ...attached(event.task, true),
    ]),
  ];
}

/** Refuses what cannot work, and returns what the person should know of a race before it starts. */
export function raceNotices(bindings: Binding[], check: string | null, firstVerified = false): string[] {
  const [{ length }, slots] = [bindings, bindings[0]?.maxAgents ?? 1];
  if (firstVerified && check === null)
    throw new UsageError("Without a check no attempt is verified, so --first-verified needs --check.");
  return [
    length > slots && `Only ${slots} of the ${length} attempts can run at once (agents.max). The rest queue.`,
    length > 1 && check === null && "With no check, the attempts are ranked by their own tests alone.",
  ].filter((notice) => notice !== false);
}

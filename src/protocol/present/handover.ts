import { isShippedAgent, PROGRAM_TITLES, type Successor } from "../hosted.ts";
import { DEFAULT_AGENT } from "../commands/agents.ts";
import { childrenOf } from "../plan.ts";
import { PROVIDERS } from "../providers.ts";
import type { State, Task } from "../state.ts";

/** The agents that could take over a task, or one of its subtasks, that is paused at a usage limit. */
export function offeredSuccessors(state: State, task: Task): Successor[] {
  // Each attempt is handed over by itself.
  const members = task.race ? [task] : [task, ...childrenOf(state, task)];
  return members.find(({ successors }) => successors)?.successors ?? [];
}

/** For a key or a button. */
export function successorLabel({ agent, provider }: Successor): string {
  const name =
    agent === DEFAULT_AGENT ? "pitwall's agent" : isShippedAgent(agent) ? PROGRAM_TITLES[agent] : agent;
  return provider ? `${name} on ${PROVIDERS[provider].title}` : name;
}

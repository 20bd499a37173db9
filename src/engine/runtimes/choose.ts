import { closeSession } from "./between-turns.ts";
import type { Agent, AgentRuntime, RuntimeContext } from "./runtime.ts";

export type Runtimes = Record<"builtin" | "hosted" | "terminal", AgentRuntime>;

/** Gives each step to the runtime of the agent that the task is bound to then, so that a task can outlive its agent. */
export function choosingRuntime(runtimes: Runtimes): AgentRuntime {
  return { createAgent: (context) => choosingAgent(runtimes, context) };
}

function runtimeOf({ task }: RuntimeContext): keyof Runtimes {
  const program = task.binding.agent?.program;
  if (!program) return "builtin";
  return program.terminal ? "terminal" : "hosted";
}

function choosingAgent(runtimes: Runtimes, context: RuntimeContext): Agent {
  let last: { name: keyof Runtimes; agent: Agent } | undefined;
  let closing: Promise<void> | void;
  function current(): Agent {
    const name = runtimeOf(context);
    if (last?.name === name) return last.agent;
    closing = last?.agent.close();
    return (last = { name, agent: runtimes[name].createAgent(context) }).agent;
  }
  return {
    prepare: () => current().prepare(),
    probe: () => current().probe(),
    start: (sandbox, signal) => current().start(sandbox, signal),
    async step(sandbox, signal) {
      const agent = current();
      await closing;
      const { session, task } = context;
      // A rewind or a fork may have restored the session of an earlier agent.
      const isAnothers = session?.program !== task.binding.agent?.program?.name;
      if (session && session.phase !== "closed" && isAnothers) return closeSession(context, "model-changed");
      return agent.step(sandbox, signal);
    },
    dropCalls: (why) => current().dropCalls(why),
    outcomesOf: (step) => current().outcomesOf(step),
    contextReport: () => current().contextReport(),
    serverTools: () => current().serverTools(),
    serverStatus: (server) => current().serverStatus(server),
    rest: () => last?.agent.rest(),
    close: () => last?.agent.close(),
  };
}

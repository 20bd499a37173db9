import type { Sandbox } from "../../../sandbox/sandbox.ts";
import type { Agent, AgentRuntime } from "../runtime.ts";
import { droppedResult, interruptedCalls, runCalls } from "./calls.ts";
import { summarise } from "./compaction.ts";
import type { RecentMaps } from "./index-hints.ts";
import { announceNewSkills, startSession } from "./opening.ts";
import { probeModel } from "./probe.ts";
import { AgentState, type BuiltinServices } from "./state.ts";
import { handleStuck } from "./stuck.ts";
import { Toolbox, type WiredTools } from "./tools/all.ts";
import { takeTurn } from "./turn.ts";
import { billOfLostRequest, contextReport } from "./window.ts";

/** pitwall's own agent loop. `wired` are the tools that belong to layers above this one. */
export function builtinRuntime(services: BuiltinServices, wired: WiredTools): AgentRuntime {
  const toolbox = new Toolbox(services, wired);
  const recentMaps: RecentMaps = new Map();
  return { createAgent: (context) => builtinAgent(new AgentState(context, services, toolbox, recentMaps)) };
}

/** Chooses the next step from the journalled state. The lifecycle calls it again until the session is final. */
async function step(agent: AgentState, sandbox: Sandbox, signal: AbortSignal): Promise<void> {
  const { context, services } = agent;
  const { task, session, workspace } = context;
  if (!session || session.phase === "closed") return startSession(agent, sandbox, signal);
  if (session.calls.length > 0) return runCalls(agent, session.calls, sandbox, signal);

  const symptom = task.binding.stuckDetection && agent.stuck.check(workspace.changes);
  if (symptom) return handleStuck(context, symptom);
  if (session.phase !== "working") return summarise(agent, session, signal);
  if (services.journal.blobs.isPruned(session.id))
    return context.record(context.closingSession("cache-cold"));
  if (agent.isOutdated) return context.record(context.closingSession("model-changed"));
  if (!agent.hasCheckedSkills) return announceNewSkills(agent, session);
  return takeTurn(agent, session, signal);
}

function builtinAgent(agent: AgentState): Agent {
  const { context } = agent;
  return {
    prepare: () => agent.hints.prefetch(),

    // The first request says whatever this fails to.
    probe: () => void probeModel(agent, agent.warming.signal).catch(() => undefined),

    async start(sandbox, signal) {
      await startSession(agent, sandbox, signal);
      if (context.session && context.task.state === "running") await takeTurn(agent, context.session, signal);
    },

    step: (sandbox, signal) => step(agent, sandbox, signal),

    dropCalls(why) {
      const calls = context.session?.calls ?? [];
      if (calls.length === 0) return;
      const results = calls.map((call) => droppedResult(agent, call, why));
      context.record(...context.withdrawals(), ...results);
    },

    outcomesOf: ({ kind }) =>
      kind === "tool"
        ? interruptedCalls(agent)
        : [agent.modelFailed("The engine stopped.", billOfLostRequest(agent))],

    contextReport: () => contextReport(agent),
    serverTools: () => agent.mcp.lastDefinitions().map(({ name }) => name),
    serverStatus: (server) => agent.mcp.statusOf(server),
    rest() {
      agent.unloadTranscript();
      agent.outage = null;
    },
    close: () => agent.stopWarming(),
  };
}

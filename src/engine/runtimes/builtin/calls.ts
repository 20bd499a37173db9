// The calls of the agent's last reply: which run together, and the one result that each gets.
import type { NewEvent } from "../../../protocol/events.ts";
import { type OpenCall, runningCalls } from "../../../protocol/state.ts";
import type { Sandbox } from "../../../sandbox/sandbox.ts";
import { isServerTool } from "../../services/mcp/servers.ts";
import { keepWarm } from "./cache.ts";
import {
  execute,
  type Executed,
  interruption,
  markerProblem,
  MAX_AT_ONCE,
  onlyReads,
  READ_ONLY_TOOLS,
  withHosts,
} from "./execute.ts";
import { mayGoOn, runHelper } from "./helper.ts";
import { callResult, fitResult, resultRoom } from "./results.ts";
import type { AgentState } from "./state.ts";
import type { PreparedCall, ToolContext, ToolOutput } from "./tools/tool.ts";

/** An open call, with what it takes to run it. */
interface ReadyCall extends OpenCall {
  input: unknown;
  prepared: PreparedCall;
  tools: ToolContext;
}

/**
 * One step: the first open call, and if it only reads, those after it up to the first that may write. So a write
 * runs alone, after all the calls before it and before all those after it.
 */
export async function runCalls(
  agent: AgentState,
  calls: OpenCall[],
  sandbox: Sandbox,
  signal: AbortSignal,
): Promise<void> {
  const { context } = agent;
  const shared = { sandbox, signal, room: resultRoom(agent) };
  const running = new Set<Promise<unknown>>();
  const errors: unknown[] = [];
  try {
    for (const open of calls) {
      const isFirst = open === calls[0];
      if (running.size >= MAX_AT_ONCE) await Promise.race(running);
      if (!isFirst && (errors.length > 0 || !mayGoOn(context))) break;

      const call = ready(agent, open, shared);
      const { id, name, input } = call;
      const action = await call.prepared.action(call.tools);
      signal.throwIfAborted();
      const isAlone = name !== "explore" && !onlyReads(name, action);
      if (isAlone && !isFirst) break;

      const problem = markerProblem(agent, name, input);
      const authorization = problem
        ? ({ decision: "deny", reason: problem } as const)
        : await context.authorize({ call: id, action, shell: sandbox.shell }, signal);
      if (authorization.decision === "ask") break;
      if (authorization.decision === "deny") {
        const { reason } = authorization;
        finish(agent, call, { whole: reason, output: reason, failed: true });
      } else {
        // The sandbox stores the command while its intent goes to the disk.
        if (action.kind === "command") await sandbox.shell.sendAhead(action.command);
        const run: Promise<unknown> = runCall(agent, call, authorization.writes)
          .catch((error: unknown) => errors.push(error))
          .finally(() => running.delete(run));
        running.add(run);
      }
      if (isAlone) break;
    }
  } finally {
    // No call may outlive the step.
    await Promise.all(running);
  }
  if (errors.length > 0) throw errors[0];
}

/** For a call that will not be run, or whose helper will not go on. */
export function droppedResult(agent: AgentState, call: OpenCall, why: string): NewEvent {
  const what = call.helper ? "The helper was interrupted before it answered" : "This call was not run";
  return resultOf(agent, call, `${what}: ${why}`, true);
}

/** After a crash. A helper is charged for its request in flight, and goes on when the task does. */
export function interruptedCalls(agent: AgentState): NewEvent[] {
  const { session, sessionIds } = agent.context;
  return runningCalls(session).flatMap((call): NewEvent[] => {
    const { id, name, helper } = call;
    if (!helper) {
      const advice = READ_ONLY_TOOLS.includes(name) ? "" : " Look at what it did before you repeat it.";
      const cause = `pitwall's engine stopped while it ran. It has not been run again.${advice}`;
      return [resultOf(agent, call, interruption(name, cause), true)];
    }
    const ids = { ...sessionIds, call: id };
    const lost = {
      type: "helper.failed",
      ...ids,
      error: "The engine stopped.",
      usage: helper.inFlight,
    } as const;
    return [...(helper.inFlight ? [lost] : []), { type: "helper.paused", ...ids }];
  });
}

function ready(
  agent: AgentState,
  call: OpenCall,
  shared: Pick<ToolContext, "sandbox" | "signal" | "room">,
): ReadyCall {
  const { context, stuck } = agent;
  const input = agent.transcript.inputOf(call.id);
  // With several calls running, the person must be shown the one that wants the host.
  const runtime = withHosts(context, (host, network, signal) =>
    context.authorizeHost(host, network, signal, call.summary),
  );
  const tools = { ...shared, runtime, reportProgress: () => stuck.progressed() };
  return { ...call, input, prepared: agent.prepareCall(call.name, input), tools };
}

async function runCall(agent: AgentState, call: ReadyCall, writes: boolean): Promise<void> {
  const { context } = agent;
  const { id, name, summary, prepared, tools } = call;
  const ids = { ...context.sessionIds, call: id };
  const explores = name === "explore";
  context.record(
    ...(call.helper ? [] : [{ type: "tool.started", ...ids, writes, name, summary } as const]),
    ...(explores ? [{ type: "helper.started", ...ids } as const] : []),
  );
  // Warming may have ended while the helper was paused.
  if (call.helper) keepWarm(agent);
  let result: Executed | null = null;
  try {
    result = await (explores ? explore(agent, call) : execute(agent, name, prepared, tools));
  } finally {
    if (explores && !result) context.record({ type: "helper.paused", ...ids });
  }
  if (result) finish(agent, call, result, tools.sandbox.shell.cwd);
}

/** Null when the helper has paused. */
async function explore(agent: AgentState, call: ReadyCall): Promise<Executed | null> {
  const { name, prepared, tools } = call;
  const brief = await execute(agent, name, prepared, { ...tools, room: Infinity });
  if (brief.failed || typeof brief.whole !== "string") return brief;
  const answer = await runHelper(agent, call, brief.whole, tools);
  if (!answer) return null;
  return { whole: answer.text, output: await fitResult(agent, answer.text, tools), failed: answer.failed };
}

function finish(agent: AgentState, call: ReadyCall, { whole, output, failed }: Executed, cwd?: string): void {
  agent.context.record({ ...resultOf(agent, call, output, failed), cwd });
  // A result that was cut names a new file each time.
  agent.stuck.record({
    call: JSON.stringify([call.name, call.input]),
    result: JSON.stringify(whole),
    failed,
  });
}

function resultOf(
  agent: AgentState,
  call: OpenCall,
  output: ToolOutput,
  failed: boolean,
): ReturnType<typeof callResult> {
  const { name, summary } = call;
  const { calls = [], unsent = [] } = agent.context.session ?? {};
  const mayOverlap =
    calls.length + unsent.length > 1 && (READ_ONLY_TOOLS.includes(name) || isServerTool(name));
  return {
    ...callResult(agent, call, output, failed),
    ...((mayOverlap || name === "explore") && { of: { name, summary } }),
  };
}

import { messageOf } from "../../../protocol/failure.ts";
import type { OpenCall } from "../../../protocol/state.ts";
import type { Sandbox } from "../../../sandbox/sandbox.ts";
import { isServerTool } from "../../services/mcp-servers.ts";
import { callResult, resultRoom } from "./results.ts";
import type { AgentState } from "./state.ts";
import { type PreparedCall, type ToolContext, ToolError, type ToolOutput } from "./tools/tool.ts";

/** Runs one of the last reply's tool calls, if it is authorized, and records its result. */
export async function runCall(
  agent: AgentState,
  call: OpenCall,
  sandbox: Sandbox,
  signal: AbortSignal,
): Promise<void> {
  const { context, services, stuck } = agent;
  const { id, name, summary } = call;
  const refuse = (text: string): void => context.record(callResult(agent, call, text, true));
  const input = agent.transcript.inputOf(id);
  const marker =
    (["write", "edit"].includes(name) || isServerTool(name)) &&
    services.secrets.markerIn(JSON.stringify(input));
  if (marker)
    return refuse(
      `${marker} only stands for a value that is hidden from you, and is not the value itself. Edit around it, or leave it out.`,
    );

  const prepared = agent.prepareCall(name, input);
  const toolContext: ToolContext = {
    sandbox,
    signal,
    runtime: context,
    room: resultRoom(agent),
    reportProgress: () => stuck.progressed(),
  };
  const action = await prepared.action(toolContext);
  const authorization = await context.authorize({ call: id, action, shell: sandbox.shell }, signal);
  if (authorization.decision === "deny") return refuse(authorization.reason);
  if (authorization.decision === "ask") return;

  context.record({
    type: "tool.started",
    writes: authorization.writes,
    ...context.sessionIds,
    call: id,
    name,
    summary,
  });
  const { result, limitsHit } = await context.underQuotas(sandbox, signal, (limited) =>
    attempt(prepared, { ...toolContext, signal: limited }),
  );
  const failed = "error" in result;
  const output = failed ? result.error + (await limitsHit()) : result.output;
  context.record({ ...callResult(agent, call, output, failed), cwd: sandbox.shell.cwd });
  stuck.record({ call: JSON.stringify([name, input]), result: JSON.stringify(output), failed });
}

async function attempt(
  prepared: PreparedCall,
  context: ToolContext,
): Promise<{ output: ToolOutput } | { error: string }> {
  try {
    return { output: await prepared.run(context) };
  } catch (error) {
    if (error instanceof ToolError) return { error: error.message };
    return { error: `The call was interrupted, outcome unknown: ${messageOf(error)}` };
  }
}

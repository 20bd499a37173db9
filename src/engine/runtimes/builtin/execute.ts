// Running one tool call, for the agent or for a helper, and which calls only read.
import { messageOf } from "../../../protocol/failure.ts";
import { SandboxLost } from "../../../sandbox/sandbox.ts";
import { isServerTool } from "../../services/mcp/servers.ts";
import type { AgentAction, RuntimeContext } from "../runtime.ts";
import { fitResult } from "./results.ts";
import type { AgentState } from "./state.ts";
import { type PreparedCall, type ToolContext, ToolError, type ToolOutput } from "./tools/tool.ts";

/** How many calls of one reply run at the same time. */
export const MAX_AT_ONCE = 8;

/** These change nothing, use no shell, and may run beside each other. Any other tool is taken to write. */
export const READ_ONLY_TOOLS = [
  "read",
  "grep",
  "list",
  "search",
  "graph",
  "outline",
  "why",
  "trace",
  "web_fetch",
  "recall",
];

export interface Executed {
  /** As the tool gave it. */
  whole: ToolOutput;
  /** Within the call's room. */
  output: ToolOutput;
  failed: boolean;
  /** The sandbox went away under the call. */
  lost?: SandboxLost;
}

/** A tool server is taken at its word, as in the policy. A tool that it does not have can only fail. */
export function onlyReads(name: string, action: AgentAction): boolean {
  if (action.kind === "server-call") return action.call.readOnly;
  return action.kind === "read" && (READ_ONLY_TOOLS.includes(name) || isServerTool(name));
}

/** The result of a call that did not come to its end. */
export function interruption(name: string, cause: string): string {
  return READ_ONLY_TOOLS.includes(name)
    ? `The call was interrupted, and has changed nothing: ${cause}`
    : `The call was interrupted, outcome unknown: ${cause}`;
}

/** Why a call must not run, if it would pass on the marker of a secret as if that were the value. */
export function markerProblem(
  { services }: Pick<AgentState, "services">,
  name: string,
  input: unknown,
): string | null {
  const marker =
    (["write", "edit"].includes(name) || isServerTool(name)) &&
    services.secrets.markerIn(JSON.stringify(input));
  return marker
    ? `${marker} only stands for a value that is hidden from you, and is not the value itself. Edit around it, or leave it out.`
    : null;
}

/** The context with its own way to decide on hosts. A copy would freeze the records, which are getters. */
export function withHosts(
  context: RuntimeContext,
  authorizeHost: RuntimeContext["authorizeHost"],
): RuntimeContext {
  return Object.create(context, { authorizeHost: { value: authorizeHost } }) as RuntimeContext;
}

/** Runs an authorized call under the quotas. A failure is a result too. */
export async function execute(
  agent: Pick<AgentState, "context" | "services">,
  name: string,
  prepared: PreparedCall,
  context: ToolContext,
): Promise<Executed> {
  const { result, limitsHit } = await agent.context.underQuotas(
    context.sandbox,
    context.signal,
    async (signal) => {
      try {
        return { output: await prepared.run({ ...context, signal }) };
      } catch (error) {
        return { error };
      }
    },
  );
  if (result.output !== undefined)
    return { whole: result.output, output: await fitResult(agent, result.output, context), failed: false };
  const { error } = result;
  const whole =
    (error instanceof ToolError ? error.message : interruption(name, messageOf(error))) + (await limitsHit());
  const lost = error instanceof SandboxLost ? error : undefined;
  return { whole, output: await fitResult(agent, whole, context), failed: true, lost };
}

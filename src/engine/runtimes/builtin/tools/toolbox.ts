import { prepareServerCall } from "../mcp/call.ts";
import { isServerTool } from "../../../services/mcp-servers.ts";
import { TOOLS } from "./all.ts";
import { type PreparedCall, refusedCall } from "./tool.ts";

export const TOOL_DEFINITIONS = TOOLS.map((tool) => tool.definition);

export function prepareCall(name: string, input: unknown): PreparedCall {
  if (isServerTool(name)) return prepareServerCall(name, input);
  const tool = TOOLS.find(({ definition }) => definition.name === name);
  const names = TOOL_DEFINITIONS.map((definition) => definition.name).join(", ");
  return (
    tool?.prepare(input) ?? refusedCall(name, `There is no tool named ${name}. The tools are: ${names}.`)
  );
}

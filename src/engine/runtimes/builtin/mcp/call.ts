import type { Tool } from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";
import { messageOf } from "../../../../protocol/failure.ts";
import { prefixOf, ruleNameOf, toolName, type ToolServer } from "../../../services/mcp-servers.ts";
import { judgeServerCall } from "../../../services/policy/judge.ts";
import { agentOf } from "../loop.ts";
import { type PreparedCall, type ToolContext, ToolError } from "../tools/tool.ts";
import type { Link } from "./connect.ts";
import { linkTo, serversOf } from "./links.ts";
import { outputOf } from "./result.ts";

const Input = z.record(z.string(), z.unknown()).catch({});

interface Target {
  server: ToolServer;
  link: Link;
  tool: Tool;
}

export function prepareServerCall(name: string, raw: unknown): PreparedCall {
  const input = Input.parse(raw);
  const subject = `${name} ${JSON.stringify(input)}`;
  // Looked up once, so that the tool that runs is the one that was judged.
  let target: Promise<Target> | undefined;
  const find = (context: ToolContext): Promise<Target> => (target ??= targetOf(name, context));
  return {
    summary: subject,
    async review(policy, context) {
      // With no tool to judge, `run` fails with the reason.
      const found = await find(context).catch(() => undefined);
      if (!found) return undefined;
      const { server, tool } = found;
      const call = {
        name,
        server: ruleNameOf(server.name),
        inSandbox: server.place === "sandbox",
        readOnly: tool.annotations?.readOnlyHint === true,
        destructive: tool.annotations?.destructiveHint === true,
      };
      return { ...judgeServerCall(call, policy), kind: "command", subject, detail: null, outsideShell: true };
    },
    async run(context) {
      const { link, tool } = await find(context);
      const result = await link.call(tool.name, input, context.signal);
      return outputOf(result, context.sandbox.control, (text) => context.job.secrets.mask(text));
    },
  };
}

async function targetOf(name: string, { job, sandbox, signal }: ToolContext): Promise<Target> {
  try {
    if (!agentOf(job).transcript.version.tools.some((tool) => tool.name === name))
      throw new Error("You have no such tool.");
    const server = (await serversOf(job)).find((candidate) => name.startsWith(prefixOf(candidate.name)));
    if (!server)
      throw new Error("Its server is no longer declared, or has changed and waits for `pitwall trust`.");
    const link = await linkTo(server, job, sandbox, signal);
    const tool = link.tools.findLast((candidate) => toolName(server.name, candidate.name) === name);
    if (!tool) throw new Error(`The server ${server.name} no longer has this tool.`);
    return { server, link, tool };
  } catch (error) {
    throw new ToolError(`${name} was not called. ${messageOf(error)}`);
  }
}

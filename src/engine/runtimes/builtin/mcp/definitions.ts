import type Anthropic from "@anthropic-ai/sdk";
import type { Tool } from "@modelcontextprotocol/sdk/types.js";
import { Failure, messageOf } from "../../../../protocol/failure.ts";
import { shorten } from "../../../../protocol/text.ts";
import type { Sandbox } from "../../../../sandbox/sandbox.ts";
import { AgentVersion } from "../context/agent-version.ts";
import { ruleFor } from "../../../services/policy/judge.ts";
import type { TaskHandle } from "../../../workspace/task-handle.ts";
import type { ToolServer } from "../../../services/mcp-servers.ts";
import { linkTo, serversOf } from "./links.ts";
import { isServerTool, prefixOf, ruleNameOf, toolName } from "../../../services/mcp-servers.ts";

const MAX_DESCRIPTION_LENGTH = 2000;
/** At about three bytes a token, a quarter of the window. */
const BYTES_PER_WINDOW_TOKEN = 0.75;

/** The servers' tools in the task's latest window. A subtask starts with those of its plan's task. */
export function frozenTools({ journal, task, root }: TaskHandle): Anthropic.Tool[] {
  const started = [task, root]
    .map(({ id }) => journal.eventsOfType(id, "session.started").at(-1))
    .find(Boolean);
  const { tools = [] } = started ? AgentVersion.parse(journal.blobs.get(started.agentVersion)) : {};
  return tools.filter((tool): tool is Anthropic.Tool => isServerTool(tool.name));
}

/**
 * The servers' tools for a new window, sorted. A server is asked once for a task, so one that dies or changes
 * leaves the cached prefix as it is. Only a compaction that the person asks for takes its list anew.
 */
export async function serverTools(
  job: TaskHandle,
  sandbox: Sandbox | Promise<Sandbox>,
  signal: AbortSignal,
): Promise<Anthropic.Tool[]> {
  const frozen = frozenTools(job);
  const servers = await serversOf(job).catch((error: unknown) => {
    if (error instanceof Failure) return null;
    throw error;
  });
  // A config that is being edited must not stop a running task.
  if (!servers) return frozen;
  const lists = servers.map(async (server) => {
    const known = frozen.filter(({ name }) => name.startsWith(prefixOf(server.name)));
    if (known.length > 0 && job.session?.closingCause !== "asked") return known;
    return (await listTools(server, job, await sandbox, signal)) ?? known;
  });
  const sorted = (await Promise.all(lists)).flat().sort((a, b) => (a.name < b.name ? -1 : 1));

  let room = job.task.binding.model.maxContextTokens * BYTES_PER_WINDOW_TOKEN;
  const excess = sorted.filter((tool) => (room -= Buffer.byteLength(JSON.stringify(tool))) < 0);
  leaveOut(
    job,
    excess,
    "server tools may take a quarter of context.maxTokens, and deny rules choose which stay out",
  );
  return sorted.filter((tool) => !excess.includes(tool));
}

async function listTools(
  server: ToolServer,
  job: TaskHandle,
  sandbox: Sandbox,
  signal: AbortSignal,
): Promise<Anthropic.Tool[] | null> {
  const { journal, secrets } = job;
  try {
    const { tools } = await linkTo(server, job, sandbox, signal);
    const named = new Map(tools.map((tool) => [toolName(server.name, tool.name), tool]));
    const definitions = [...named]
      .filter(([name, tool]) => tool.execution?.taskSupport !== "required" && !isDenied(name, server, job))
      .map(([name, tool]) => secrets.maskAll(definitionOf(name, tool)));
    const unfit = definitions.filter((tool) => !isAcceptable(tool));
    leaveOut(job, unfit, "the model service refuses the names of their inputs");
    return definitions.filter(isAcceptable);
  } catch (error) {
    signal.throwIfAborted();
    const problem = `The tool server ${server.name} is not available: ${messageOf(error)}`;
    journal.append(job.finding(problem), job.message(problem));
    return null;
  }
}

/** The model service takes no choice of schemas at the top, so that goes into the description. */
function definitionOf(name: string, { description = "", inputSchema }: Tool): Anthropic.Tool {
  const { anyOf, oneOf, allOf, ...schema } = inputSchema;
  const choice =
    (anyOf ?? oneOf ?? allOf) ? `\nThe input must also fit: ${JSON.stringify({ anyOf, oneOf, allOf })}` : "";
  return { name, description: shorten(description, MAX_DESCRIPTION_LENGTH) + choice, input_schema: schema };
}

function isAcceptable({ input_schema: { properties } }: Anthropic.Tool): boolean {
  return Object.keys(properties ?? {}).every((key) => /^[\w.-]{1,64}$/.test(key));
}

function isDenied(name: string, server: ToolServer, { policy }: TaskHandle): boolean {
  return ruleFor(policy.deny, { name, server: ruleNameOf(server.name) }) !== undefined;
}

function leaveOut(job: TaskHandle, tools: Anthropic.Tool[], why: string): void {
  const names = shorten(tools.map(({ name }) => name).join(", "), 500);
  if (names) job.journal.append(job.finding(`Agents do not get ${names}: ${why}.`));
}

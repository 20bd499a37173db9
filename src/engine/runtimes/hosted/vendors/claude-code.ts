// Claude Code, through the ACP adapter on its Agent SDK.
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { ToolCallContent } from "@agentclientprotocol/sdk";
import { z } from "zod";
import { LONGEST_TIMER_MS } from "../../../../protocol/timers.ts";
import { connectAcp } from "./acp.ts";
import type { Client, Setting, Vendor } from "./vendor.ts";

/** An ask rule outranks every mode, and covers subagents and the commands that it takes to be harmless. */
const ASKING_TOOLS = ["Bash", "Edit", "Write", "NotebookEdit"];

/** Its other tools change its mode or folder, start turns by themselves, or call on services of its maker's. */
const OTHER_TOOLS = ["Read", "Glob", "Grep", "Agent"];

/**
 * Only its history is kept. It starts outside the workspace, since the adapter runs `claude auth status` in its own
 * folder, with the settings that it finds there.
 */
const START = `
mkdir -p "$CLAUDE_CONFIG_DIR" && cd "$CLAUDE_CONFIG_DIR" &&
find . -mindepth 1 -maxdepth 1 ! -name projects -exec rm -rf {} + &&
exec "$@"`;

const POLL_MS = 1000;
const NEWEST_OUTPUT = `
for file in "$1"/*/*/*/tasks/*.output; do [[ ! -L $file && $file -nt $newest ]] && newest=$file; done
[[ -f $newest ]] && tail -c 30000 "$newest"`;

const Output = z.object({ terminal_output: z.object({ data: z.string() }) });

export const CLAUDE_CODE: Vendor = {
  prepare: (setting) =>
    Promise.resolve({
      command: ["bash", "-c", START, "claude-code", ...(setting.commands.adapter ?? [])],
      env: variables(setting),
    }),

  connect: (stream, setting, client) =>
    connectAcp(stream, setting, withOutput(client, setting, stream), {
      meta: { claudeCode: { options: sessionOptions(setting) } },
      mode: "default",
      // Or a command's output comes as Markdown.
      capabilities: { _meta: { terminal_output: true } },
    }),
};

function variables({ commands, home, model, gateway }: Setting): Record<string, string> {
  const aliases = ["OPUS", "SONNET", "HAIKU", "FABLE"].map((alias) => `ANTHROPIC_DEFAULT_${alias}_MODEL`);
  const models = ["ANTHROPIC_MODEL", "CLAUDE_CODE_SUBAGENT_MODEL", ...aliases];
  return {
    CLAUDE_CODE_EXECUTABLE: commands.program[0] ?? "",
    CLAUDE_CONFIG_DIR: `${home}/claude-code`,
    CLAUDE_CODE_TMPDIR: scratchIn(home),
    ANTHROPIC_BASE_URL: gateway.url,
    ANTHROPIC_API_KEY: gateway.key,
    ...Object.fromEntries(models.map((name) => [name, model.name])),
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    // The end of such a task would start a turn while no prompt is in flight. `command &` still works.
    CLAUDE_CODE_DISABLE_BACKGROUND_TASKS: "1",
    // A request for permission names no folder, so each command has to start in the one that the policy assumes.
    CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR: "1",
    // pitwall's tools are there from the first request.
    ENABLE_TOOL_SEARCH: "false",
    MCP_CONNECTION_NONBLOCKING: "0",
    MCP_CONNECT_TIMEOUT_MS: "60000",
    // A tool, or a request at the gateway, may wait for the person.
    MCP_TOOL_TIMEOUT: String(LONGEST_TIMER_MS),
    CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT: "0",
    API_TIMEOUT_MS: String(LONGEST_TIMER_MS),
  };
}

function sessionOptions({ model }: Setting): object {
  return {
    // Settings, hooks, skills, agents and servers in the repository could all act unasked.
    settingSources: [],
    strictMcpConfig: true,
    tools: [...ASKING_TOOLS, ...OTHER_TOOLS],
    allowDangerouslySkipPermissions: false,
    // A goal may begin with a slash, or hold an `@`.
    verbatimPrompts: true,
    // Or a request is spent on making one up.
    title: "pitwall",
    ...(model.effort && { effort: model.effort }),
    settings: {
      permissions: { ask: ASKING_TOOLS, allow: ["mcp__pitwall"], deny: ["Agent(isolation:*)"] },
      disableAutoMode: "disable",
      autoMemoryEnabled: false,
      // pitwall writes a commit's trailers.
      attribution: { commit: "", pr: "" },
    },
  };
}

/**
 * Puts a command's output in its call's content. The adapter sends that beside the protocol's own fields, and with
 * background tasks off only at the end. Until then it is read from the file that Claude Code keeps it in.
 */
function withOutput(client: Client, { sandbox, home }: Setting, stream: Duplex): Client {
  const running = new Set<string>();
  const printed = new Map<string, string>();

  async function follow(toolCallId: string): Promise<void> {
    running.add(toolCallId);
    for (let shown = ""; ;) {
      await sleep(POLL_MS, undefined, { ref: false });
      if (!running.has(toolCallId) || stream.destroyed) return;
      // A file's name does not tell which command it belongs to.
      if (running.size > 1) continue;
      const text = String((await sandbox.control.run(NEWEST_OUTPUT, { args: [scratchIn(home)] })).stdout);
      if (running.has(toolCallId) && text.length > 0 && text !== shown)
        client.update({ sessionUpdate: "tool_call_update", toolCallId, content: asContent((shown = text)) });
    }
  }

  return {
    ...client,
    async requestPermission(call) {
      const answer = await client.requestPermission(call);
      // It fails only if the sandbox has gone, which the prompt reports.
      if (answer === "allow" && call.kind === "execute") follow(call.toolCallId).catch(() => undefined);
      return answer;
    },
    update(update) {
      if (update.sessionUpdate !== "tool_call_update") return client.update(update);
      const { toolCallId: id, status, _meta: meta } = update;
      const { data } = Output.safeParse(meta);
      if (data) printed.set(id, data.terminal_output.data);
      if (status !== "completed" && status !== "failed") return client.update(update);
      const text = printed.get(id);
      printed.delete(id);
      running.delete(id);
      client.update(text === undefined ? update : { ...update, content: asContent(text) });
    },
  };
}

function scratchIn(home: string): string {
  return `${home}/claude-code/tmp`;
}

function asContent(text: string): ToolCallContent[] {
  return [{ type: "content", content: { type: "text", text } }];
}

// opencode, which speaks the Agent Client Protocol itself.
import { randomUUID } from "node:crypto";
import path from "node:path";
import type { ToolCallContent, ToolCallUpdate } from "@agentclientprotocol/sdk";
import { z } from "zod";
import type { ProviderName } from "../../../../protocol/providers.ts";
import { LONGEST_TIMER_MS } from "../../../../protocol/timers.ts";
import { connectAcp } from "./acp.ts";
import type { Client, Setting, Vendor } from "./vendor.ts";

const MAX_OUTPUT_TOKENS = 32_000;

/** For each API, the package in opencode that speaks it, and that package's option for the effort. */
const CHAT = { npm: "@ai-sdk/openai-compatible", options: (effort: string) => ({ reasoningEffort: effort }) };
const DIALECTS: Partial<Record<ProviderName, { npm: string; options(effort: string): object }>> = {
  anthropic: { npm: "@ai-sdk/anthropic", options: (effort) => ({ effort }) },
  openai: { ...CHAT, npm: "@ai-sdk/openai" },
  openrouter: { npm: "@openrouter/ai-sdk-provider", options: (effort) => ({ reasoning: { effort } }) },
};

/** The last rule that matches wins. */
const PERMISSIONS = {
  "*": "ask",
  ...rules("allow", "read glob grep external_directory todowrite doom_loop pitwall_*"),
  // Over ACP, a subagent's requests for permission and a question reach nobody, and wait for ever.
  ...rules("deny", "task question plan_enter plan_exit"),
  // pitwall serves its own, which its policy judges.
  ...rules("deny", "skill webfetch websearch"),
};

/** What it is given for itself alone: where its settings and state are, and that it installs no package. */
const OWN_VARIABLES =
  "HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_CACHE_HOME npm_config_offline npm_config_git";

/**
 * Closes two gaps that no setting does. At its first prompt opencode imports the repository's plugins, even with the
 * project's config turned off, so every later import from a file is empty. And it asks only about a command in which
 * it finds a program, so not about `> file`: those are refused. Commands also get the sandbox's own variables back.
 */
const PLUGIN = `
Bun.plugin({
  name: "pitwall",
  setup: (build) => build.onLoad({ filter: /^\\/(?!\\$bunfs\\/)/ }, () => ({ contents: "", loader: "js" })),
});
const asked = new Set();
export const Pitwall = async () => ({
  "tool.execute.before": async ({ callID }) => void asked.delete(callID),
  event: async ({ event: { type, properties } }) => {
    if (type === "permission.asked" && properties.permission === "bash") asked.add(properties.tool?.callID);
  },
  "shell.env": async ({ callID }, { env }) => {
    if (!asked.delete(callID))
      throw new Error("Not run: a command that names no program cannot be approved. Put 'true;' before it.");
    for (const name in process.env) if (/^(OPENCODE|PITWALL_KEPT)_/.test(name)) env[name] = undefined;
    for (const name of "${OWN_VARIABLES}".split(" ")) env[name] = process.env["PITWALL_KEPT_" + name] || undefined;
  },
});`;

/** Only its history is kept. Without the lock file it would install a package, and without ripgrep download that. */
const START = `
set -e
for name in ${OWN_VARIABLES}; do export "PITWALL_KEPT_$name=\${!name}"; unset "$name"; done
export HOME=$1 npm_config_offline=true npm_config_git=false
config=$HOME/.config/opencode
rm -rf "$config" "$HOME"/{.opencode,.cache,.local/state,.local/share/opencode/auth.json}
mkdir -p "$config"/{node_modules,plugin}
echo '{"packages":{"":{"dependencies":{"@opencode-ai/plugin":"*"}}}}' >"$config/package-lock.json"
printf %s "$2" >"$config/plugin/pitwall.js"
command -v rg >/dev/null || export OPENCODE_PERMISSION='{"glob":"deny","grep":"deny"}'
exec "\${@:3}" acp`;

const TURNED_OFF = "PROJECT_CONFIG CLAUDE_CODE EXTERNAL_SKILLS DEFAULT_PLUGINS AUTOUPDATE MODELS_FETCH";

const BashInput = z.object({ command: z.string(), workdir: z.string().optional() });
const BashResult = z.object({ output: z.string(), metadata: z.object({ exit: z.number().positive() }) });

export const OPENCODE: Vendor = {
  prepare: (setting) =>
    Promise.resolve({
      command: [
        "bash",
        "-c",
        START,
        "opencode",
        `${setting.home}/opencode`,
        PLUGIN,
        ...setting.commands.program,
      ],
      env: {
        OPENCODE_CONFIG_CONTENT: JSON.stringify(config(setting)),
        // It serves an API on loopback, which can answer its own requests for permission.
        OPENCODE_SERVER_PASSWORD: randomUUID(),
        ...Object.fromEntries(TURNED_OFF.split(" ").map((name) => [`OPENCODE_DISABLE_${name}`, "1"])),
      },
    }),

  connect: (stream, setting, client) => connectAcp(stream, setting, withWholeRequests(client, setting.cwd)),
};

function config({ model, gateway }: Setting): object {
  const { provider, name, effort, contextTokens: context, takesImages } = model;
  const dialect = DIALECTS[provider] ?? CHAT;
  const facts = {
    ...(effort && { options: dialect.options(effort) }),
    // Without one of this name it takes the model's first variant, which is its lowest effort.
    variants: { default: {} },
    ...(context && { limit: { context, output: Math.min(MAX_OUTPUT_TOKENS, Math.floor(context / 4)) } }),
    modalities: { input: takesImages === false ? ["text"] : ["text", "image"], output: ["text"] },
  };
  return {
    model: `${provider}/${name}`,
    enabled_providers: [provider],
    provider: {
      [provider]: {
        npm: dialect.npm,
        // A request at the gateway may wait for the person.
        options: { baseURL: `${gateway.url}/v1`, apiKey: gateway.key, timeout: false, headerTimeout: false },
        models: { [name]: facts },
      },
    },
    permission: PERMISSIONS,
    shell: "bash",
    // These run the repository's own programs unasked.
    formatter: false,
    lsp: false,
    snapshot: false,
    share: "disabled",
    agent: { title: { disable: true } },
    experimental: { continue_loop_on_deny: true, mcp_timeout: LONGEST_TIMER_MS },
  };
}

function rules(action: string, tools: string): Record<string, string> {
  return Object.fromEntries(tools.split(" ").map((tool) => [tool, action]));
}

/** A request leaves out a command's folder. That is in an update, which the request may overtake. */
function withWholeRequests(client: Client, root: string): Client {
  const folders = new Map<string, string>();
  const waiting = new Map<string, () => void>();
  return {
    ...client,
    update(update) {
      if (update.sessionUpdate !== "tool_call_update") return client.update(update);
      client.update({ ...update, ...withExitCode(update) });
      const { toolCallId: id, status, rawInput } = update;
      if (status !== "in_progress") folders.delete(id);
      else folders.set(id, path.posix.resolve(root, BashInput.safeParse(rawInput).data?.workdir ?? "."));
      waiting.get(id)?.();
    },
    async requestPermission(call) {
      if (call.kind === "edit") return client.requestPermission({ ...call, content: diffsOf(call) });
      if (call.kind !== "execute") return client.requestPermission(call);
      const { toolCallId: id } = call;
      if (!folders.has(id)) await new Promise<void>((resolve) => waiting.set(id, resolve));
      waiting.delete(id);
      const cwd = folders.get(id);
      if (cwd === undefined) return "cancelled";
      return client.requestPermission({ ...call, rawInput: { ...BashInput.parse(call.rawInput), cwd } });
    },
  };
}

/** One for every file that an edit touches. opencode gives none for the old name of a file that a patch moves. */
function diffsOf({ content, locations }: ToolCallUpdate): ToolCallContent[] {
  const diffs = (content ?? []).filter((part) => part.type === "diff");
  const others = (locations ?? []).filter(({ path }) => !diffs.some((diff) => diff.path === path));
  return [
    ...diffs.map((diff) => ({ ...diff, oldText: diff.oldText || null })),
    ...others.map(({ path }) => ({ type: "diff" as const, path, oldText: null, newText: "" })),
  ];
}

/** It reports a command that has failed as completed, with the code apart from the output. */
function withExitCode(call: ToolCallUpdate): ToolCallUpdate {
  const { data } = BashResult.safeParse(call.rawOutput);
  if (!data) return call;
  const text = `${data.output.trimEnd()}\nExit code ${data.metadata.exit}`;
  return { ...call, content: [{ type: "content", content: { type: "text", text } }] };
}

// Codex, over its app-server. Its ACP adapter asks only to leave a sandbox of its own, which cannot start inside ours.
import type { Duplex } from "node:stream";
import type { ContentBlock, StopReason } from "@agentclientprotocol/sdk";
import { stringify } from "smol-toml";
import manifest from "../../../../../package.json" with { type: "json" };
import { effortFor } from "../../../services/model/ai-sdk/openai.ts";
import { runScript } from "../../builtin/tools/files.ts";
import { Items } from "./codex-items.ts";
import { AppServer, type Notification, type Turn } from "./codex-server.ts";
import type { Client, Connection, Setting, Vendor } from "./vendor.ts";

const KEY_VARIABLE = "PITWALL_GATEWAY_KEY";
const YEAR_SECONDS = 365 * 24 * 3600;
/** The longest that a cancel waits for Codex to record its calls' results. */
const RECORDING_MS = 2000;
/** What Codex takes the window of a model to be that it does not know. */
const ASSUMED_WINDOW = 272_000;

/** With these it asks before every command and patch. They are given with each thread and each turn. */
const ASKING = { approvalPolicy: "untrusted", approvalsReviewer: "user" };

const FEATURES_OFF = [
  // These act without asking. Only a command with a terminal takes input, which could be more commands.
  ...[
    "unified_exec_tty",
    "hooks",
    "shell_snapshot",
    "skill_mcp_dependency_install",
    "browser_use",
    "computer_use",
  ],
  // These call home.
  ...["apps", "plugins", "remote_plugin", "tool_suggest", "api_key_model_discovery"],
  // These spend by themselves: on further turns, on images, on a dearer tier.
  ...["goals", "memories", "image_generation", "fast_mode"],
  // With this a prompt would never fail.
  "unbounded_connection_retries",
];

/** Its rules, hooks and `.env` are files beside its settings, so only its history and its helper programs stay. */
const WRITE_SETTINGS = `
  mkdir -p -- "$1" && cd -- "$1" || exit
  shopt -s dotglob nullglob
  stale=()
  for file in *; do
    case $file in sessions | thread-writer-locks | tmp | *.sqlite*) ;; *) stale+=("$file") ;; esac
  done
  rm -rf -- "\${stale[@]}" && cat >config.toml`;

export const CODEX: Vendor = {
  async prepare(setting) {
    await writeSettings(setting);
    return {
      command: [...setting.commands.program, "app-server"],
      env: { CODEX_HOME: codexHome(setting), [KEY_VARIABLE]: setting.gateway.key },
    };
  },
  connect: (stream, setting, client) => new CodexConnection(stream, setting, client).greet(),
};

function codexHome({ home }: Setting): string {
  return `${home}/codex`;
}

async function writeSettings(setting: Setting): Promise<void> {
  const input = Buffer.from(stringify(settingsOf(setting)));
  await runScript(setting.sandbox.control, WRITE_SETTINGS, { args: [codexHome(setting)], input });
}

function settingsOf({ cwd, model, gateway, toolServer: [command, ...args] }: Setting): object {
  const { name, effort, contextTokens = ASSUMED_WINDOW } = model;
  return {
    model: name,
    ...(effort && { model_reasoning_effort: effortFor(name, effort) }),
    ...(contextTokens < ASSUMED_WINDOW && { model_context_window: contextTokens }),
    model_provider: "pitwall",
    model_providers: {
      pitwall: {
        ...{ name: "pitwall", base_url: `${gateway.url}/v1`, env_key: KEY_VARIABLE, wire_api: "responses" },
        // The gateway holds a request while the task waits, and gives up on a silent service itself.
        stream_idle_timeout_ms: YEAR_SECONDS * 1000,
      },
    },
    mcp_servers: {
      pitwall: {
        ...{ command, args, required: true, tool_timeout_sec: YEAR_SECONDS },
        // pitwall judges a call of its own tools when it arrives.
        default_tools_approval_mode: "approve",
        // Called from a script, a tool that waits for the person would have the model poll it.
        omit_tools_from: ["deferred", "code_mode"],
      },
    },
    // So it reads no settings, rules or hooks from the repository, and no AGENTS.md either.
    projects: { [cwd]: { trust_level: "untrusted" } },
    // A login shell would first run a profile that the agent can write.
    allow_login_shell: false,
    agents: { enabled: false },
    tools: { experimental_request_user_input: { enabled: false } },
    skills: { bundled: { enabled: false } },
    features: Object.fromEntries(FEATURES_OFF.map((feature) => [feature, false])),
    web_search: "disabled",
    check_for_update_on_startup: false,
    analytics: { enabled: false },
    feedback: { enabled: false },
  };
}

interface Prompt {
  /** From when Codex has started its turn until that is interrupted or over. */
  turnId?: string;
  isCancelled: boolean;
  end(turn: Turn): void;
}

class CodexConnection implements Connection {
  version: string | null = null;
  readonly takesImages = true;
  readonly closed: Connection["closed"];
  private readonly server: AppServer;
  private readonly items: Items;
  private threadId: string | undefined;
  private inFlight: Prompt | undefined;

  constructor(
    stream: Duplex,
    private readonly setting: Setting,
    client: Client,
  ) {
    this.items = new Items(setting, client);
    this.server = new AppServer(stream, {
      notified: (notification) => this.notified(notification),
      asked: (approval) => this.items.asked(approval),
    });
    this.closed = this.server.closed;
  }

  async greet(): Promise<this> {
    const { userAgent } = await this.server.request("initialize", {
      clientInfo: { name: "pitwall", version: manifest.version },
      // For ending a command.
      capabilities: { experimentalApi: true },
    });
    this.server.send({ method: "initialized" });
    this.version = /^[^/]*\/(\S+)/.exec(userAgent)?.[1] ?? null;
    return this;
  }

  newSession(): Promise<string> {
    return this.open("thread/start", {});
  }

  async loadSession(threadId: string): Promise<void> {
    await this.open("thread/resume", { threadId, excludeTurns: true });
  }

  async prompt(content: ContentBlock[]): Promise<StopReason> {
    const { server, threadId } = this;
    const prompt: Prompt = { isCancelled: false, end: () => undefined };
    const ended = new Promise<Turn>((resolve) => (prompt.end = resolve));
    this.inFlight = prompt;
    await server.request("turn/start", {
      ...{ threadId, input: content.flatMap(inputOf), ...ASKING },
      sandboxPolicy: { type: "externalSandbox", networkAccess: "enabled" },
    });
    const { status, error } = await server.unlessEnded(ended);
    this.inFlight = prompt.turnId = undefined;
    const wasStopped = status !== "completed";
    if (wasStopped) await this.endCommands();
    this.items.endTurn(wasStopped);
    if (status === "failed" && !prompt.isCancelled)
      throw new Error(`${error?.message ?? "The turn failed."} ${error?.additionalDetails ?? ""}`.trim());
    return wasStopped ? "cancelled" : "end_turn";
  }

  cancel(): void {
    const { inFlight } = this;
    if (!inFlight || inFlight.isCancelled) return;
    inFlight.isCancelled = true;
    this.interruptIfDue();
    setTimeout(() => this.interrupt(inFlight), RECORDING_MS).unref();
  }

  private async open(method: "thread/start" | "thread/resume", params: object): Promise<string> {
    const { cwd, model } = this.setting;
    // A thread reads the settings anew, and the last one's commands may have changed them.
    if (this.threadId) await writeSettings(this.setting);
    const { thread } = await this.server.request(method, {
      ...{ ...params, cwd, model: model.name, modelProvider: "pitwall", ...ASKING },
      ...{ sandbox: "danger-full-access", config: settingsOf(this.setting) },
    });
    return (this.threadId = thread.id);
  }

  private notified(notification: Notification): void {
    const { inFlight } = this;
    if (!inFlight) return;
    if (notification.method === "turn/completed") return inFlight.end(notification.params.turn);
    if (notification.method === "turn/started") inFlight.turnId = notification.params.turn.id;
    this.items.notified(notification);
    this.interruptIfDue();
  }

  /** An interrupt that overtakes a result has Codex tell its model that the call was aborted, though it ran. */
  private interruptIfDue(): void {
    if (this.inFlight?.isCancelled && !this.items.isRecording) this.interrupt(this.inFlight);
  }

  private interrupt(prompt: Prompt): void {
    const { turnId } = prompt;
    if (!turnId) return;
    prompt.turnId = undefined;
    // It refuses if the turn has just ended.
    this.server.request("turn/interrupt", { threadId: this.threadId, turnId }).catch(() => undefined);
  }

  /** An interrupted turn leaves its commands running. A server that it had already left to itself is spared. */
  private async endCommands(): Promise<void> {
    const { server, threadId } = this;
    const open = this.items.openCommands;
    if (open.length === 0) return;
    const { data } = await server.request("thread/backgroundTerminals/list", { threadId });
    for (const { itemId, processId } of data)
      if (open.includes(itemId))
        await server.request("thread/backgroundTerminals/terminate", { threadId, processId });
  }
}

function inputOf(block: ContentBlock): object[] {
  if (block.type === "image") return [{ type: "image", url: `data:${block.mimeType};base64,${block.data}` }];
  return block.type === "text" ? [{ type: "text", text: block.text }] : [];
}

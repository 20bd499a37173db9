// How each maker's interactive program is started. Its settings are only begun here, and are then the person's to change.
import type { ShippedAgent } from "../../../protocol/hosted.ts";
import type { BoundModel } from "../../../protocol/models.ts";
import { SIGN_IN_PATH } from "../../../sandbox/backend.ts";
import { quote } from "../../../sandbox/quote.ts";
import { effortFor } from "../../services/model/ai-sdk/openai.ts";

/** Paths and addresses are as the sandbox sees them. */
export interface Setting {
  /** A folder of this task's own that outlives the sandbox, for the program's settings and history. */
  home: string;
  /** The workspace's root, and the folder in it where the program starts. */
  folders: string[];
  /** The file that tells it of the project and the task. */
  brief: string;
  /** Null leaves the choice to the program. */
  model: BoundModel | null;
  /** Null when it uses its own sign-in. */
  gateway: { url: string; key: string } | null;
  hasSandbox: boolean;
  hasSignedIn: boolean;
  /** The first words of a new conversation. Null continues the last one. */
  prompt: string | null;
}

export interface Launch {
  env: Record<string, string>;
  /** Lines of bash to run first, in which `"$@"` is the program. */
  before: string[];
  args: string[];
}

export interface Vendor {
  /** Where under `home` it keeps its sign-in. */
  signInFile: string;
  /** How many presses of Escape stop a turn. */
  escapes: number;
  launch(setting: Setting): Launch;
}

const CLAUDE_CODE: Vendor = {
  signInFile: ".credentials.json",
  escapes: 1,
  launch({ home, folders, brief, model, gateway, hasSandbox, hasSignedIn, prompt }) {
    // Its first-run dialogs include the choice of how to sign in.
    const state = {
      hasCompletedOnboarding: gateway !== null || hasSignedIn,
      projects: Object.fromEntries(folders.map((folder) => [folder, { hasTrustDialogAccepted: true }])),
    };
    // Its auto mode needs a check at Anthropic, which does not pass the gateway.
    const settings = {
      disableAutoMode: "disable",
      permissions: { defaultMode: hasSandbox ? "acceptEdits" : "default" },
    };
    return {
      env: {
        CLAUDE_CONFIG_DIR: home,
        CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
        DISABLE_INSTALLATION_CHECKS: "1",
        CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1",
        ...(gateway
          ? // It asks before it uses an ANTHROPIC_API_KEY.
            { ANTHROPIC_BASE_URL: gateway.url, ANTHROPIC_AUTH_TOKEN: gateway.key }
          : // The lock that it holds while it renews a token is there too.
            { CLAUDE_SECURESTORAGE_CONFIG_DIR: SIGN_IN_PATH }),
      },
      before: [
        `[[ -d ${quote(`${home}/projects`)} ]] || ${write(`${home}/.claude.json`, state)}`,
        ...(gateway ? [writeOnce(`${home}/settings.json`, settings)] : []),
      ],
      args: [
        ...["--append-system-prompt-file", brief],
        ...(model ? ["--model", model.name] : []),
        ...(model?.effort ? ["--effort", model.effort] : []),
        ...(prompt === null ? ["--continue"] : ["--", prompt]),
      ],
    };
  },
};

const CODEX_CALLS_HOME = ["apps", "plugins", "remote_plugin", "tool_suggest", "api_key_model_discovery"];

const CODEX: Vendor = {
  signInFile: "auth.json",
  escapes: 1,
  launch({ home, folders, brief, model, gateway, hasSandbox, prompt }) {
    const text = JSON.stringify;
    const settings = [
      "check_for_update_on_startup=false",
      "analytics.enabled=false",
      ...CODEX_CALLS_HOME.map((feature) => `features.${feature}=false`),
      // Or it chooses the faster tier, at a higher price.
      "notice.fast_default_opt_out=true",
      'cli_auth_credentials_store="file"',
      `projects={${folders.map((folder) => `${text(folder)}={trust_level="trusted"}`).join(",")}}`,
      // Its own sandbox cannot start inside another.
      hasSandbox && 'sandbox_mode="danger-full-access"',
      model && `model=${text(model.name)}`,
      // Or each task would begin with the offer of this newer model.
      model && `notice.model_migrations={${text(model.name)}="gpt-6-sol"}`,
      model?.effort && `model_reasoning_effort=${text(effortFor(model.name, model.effort))}`,
      gateway && 'model_provider="pitwall"',
      // The gateway passes on no tool that the service runs itself.
      gateway && 'web_search="disabled"',
      gateway && "features.image_generation=false",
      gateway &&
        `model_providers.pitwall={name="pitwall",base_url="${gateway.url}/v1",env_key="PITWALL_MODEL_KEY",wire_api="responses"}`,
    ];
    return {
      env: { CODEX_HOME: home, ...(gateway && { PITWALL_MODEL_KEY: gateway.key }) },
      before: [`cp ${quote(brief)} ${quote(`${home}/AGENTS.md`)}`],
      args: [
        ...settings.flatMap((setting) => (setting ? ["-c", setting] : [])),
        "--no-daemon",
        ...(prompt === null ? ["resume", "--last"] : ["--", prompt]),
      ],
    };
  },
};

/** Linked into the sandbox's home, since XDG variables would reach every command that it runs. */
const OPENCODE_FOLDERS = { config: ".config", data: ".local/share", state: ".local/state" };

const OPENCODE: Vendor = {
  signInFile: "data/auth.json",
  escapes: 2,
  launch({ home, brief, model, gateway, hasSandbox, hasSignedIn, prompt }) {
    const config = {
      instructions: [brief],
      ...(model && { model: `${model.provider}/${model.name}` }),
      ...(!hasSandbox && { permission: { bash: "ask", edit: "ask" } }),
      ...(gateway &&
        model && {
          enabled_providers: [model.provider],
          // Or a second model is asked for each conversation's title.
          agent: { title: { disable: true } },
          provider: {
            [model.provider]: {
              options: { baseURL: `${gateway.url}/v1`, apiKey: gateway.key },
              models: { [model.name]: {} },
            },
          },
        }),
    };
    const turnedOff = ["AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD"];
    return {
      env: {
        OPENCODE_CONFIG_CONTENT: JSON.stringify(config),
        ...Object.fromEntries(turnedOff.map((name) => [`OPENCODE_DISABLE_${name}`, "1"])),
      },
      before: [
        ...Object.entries(OPENCODE_FOLDERS).map(([name, place]) => {
          const [own, link] = [quote(`${home}/${name}`), `~/${place}/opencode`];
          // With no sandbox, `sandbox.env` may have passed the person's real HOME.
          const clear = hasSandbox ? `rm -rf ${link}` : `[[ ! -L ${link} ]] || rm ${link}`;
          return `mkdir -p ${own} ~/${place}; ${clear}; [[ -e ${link} ]] || ln -s ${own} ${link}`;
        }),
        // Without these it would install a package at each task's start.
        `mkdir -p ${quote(`${home}/config/node_modules`)}`,
        writeOnce(`${home}/config/package-lock.json`, {
          packages: { "": { dependencies: { "@opencode-ai/plugin": "*" } } },
        }),
        // With no sign-in it would give the goal to a free model of its maker's.
        ...(gateway || hasSignedIn ? [] : ['"$@" auth login']),
      ],
      args: [prompt === null ? "--continue" : `--prompt=${prompt}`],
    };
  },
};

export const VENDORS: Record<ShippedAgent, Vendor> = {
  "claude-code": CLAUDE_CODE,
  codex: CODEX,
  opencode: OPENCODE,
};

function write(file: string, json: object): string {
  return `printf %s ${quote(JSON.stringify(json))} >${quote(file)}`;
}

function writeOnce(file: string, json: object): string {
  return `[[ -e ${quote(file)} ]] || ${write(file, json)}`;
}

// Providers' credentials: where a client's variables hold them, and how they are recognised without being stored.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { promisify } from "node:util";
import { type Environment, VIA_SSH } from "../../../protocol/environment.ts";
import { Failure, UsageError } from "../../../protocol/failure.ts";
import {
  PROVIDER_NAMES,
  type ProviderName,
  PROVIDERS,
  providersWithKeys,
  secretVariablesOf,
} from "../../../protocol/providers.ts";
import { headline } from "../../../protocol/text.ts";

/** Long enough to unlock a keychain. */
const KEY_COMMAND_TIMEOUT_MS = 60_000;

type Variables = Record<string, string>;

const NO_KEY =
  "No API key: set ANTHROPIC_API_KEY (a key from the Claude Console; a Claude subscription does not work here). `pitwall demo` needs none.";

/** The client lacks something that only a shell can bring: a key, or a variable that a header names. */
export class MissingKey extends UsageError {}

/** What to say when `env` has no key for the provider. */
export function noKeyMessage(provider: ProviderName, env: Environment): string {
  const { title, keys } = PROVIDERS[provider];
  if (env[VIA_SSH] && provider !== "anthropic")
    return `No API key for ${title}: set ${keys[0]} on the server. Or set it on your machine, which sends it only if you choose ${provider} with --provider or in your own config.`;
  const problem = provider === "anthropic" ? NO_KEY : `No API key for ${title}: set ${keys[0]}.`;
  const others = providersWithKeys(env).filter((other) => other !== provider);
  if (others.length === 0) return problem;
  return `${problem} This shell is set up for ${others.join(" and ")}: to use that, add --provider ${others[0]} or set model.provider.`;
}

export function hasKey(provider: ProviderName, env: Environment): boolean {
  return PROVIDERS[provider].keys.some((name) => env[name]?.trim());
}

export function fingerprintOf(provider: ProviderName, env: Environment): string {
  const valuesOf = (names: string[]): (string | null)[] => names.map((name) => env[name]?.trim() || null);
  const { keys, variables } = PROVIDERS[provider];
  // Stored tasks hold Anthropic's in this form.
  if (provider === "anthropic") return digestOf(valuesOf(keys));
  return digestOf([provider, ...valuesOf([...secretVariablesOf(provider), ...variables])]);
}

/** OPENAI_API_KEY also serves a Chat Completions server that has no key of its own. */
export function withOpenAiKey(env: Variables): Variables {
  const { OPENAI_API_KEY: key } = env;
  return key && !hasKey("openai-compatible", env) ? { ...env, OPENAI_COMPATIBLE_API_KEY: key } : env;
}

/**
 * Keys and header values live here, in memory only. A key comes with the environment of the last client that held it.
 * A task stores fingerprints, so after a restart any client with the same key brings both back.
 */
export class Keyring {
  readonly #holders = new Map<string, Variables>();
  readonly #headers = new Map<string, ModelHeaders>();

  /** Takes a client's credentials, for every provider that it could use. */
  add(env: Variables): void {
    for (const provider of PROVIDER_NAMES)
      if (PROVIDERS[provider].keyless || hasKey(provider, env)) this.hold(fingerprintOf(provider, env), env);
    const shared = withOpenAiKey(env);
    this.hold(fingerprintOf("openai-compatible", shared), shared);
  }

  hold(fingerprint: string, env: Variables): void {
    this.#holders.set(fingerprint, env);
  }

  environmentWith(fingerprint: string): Variables | undefined {
    return this.#holders.get(fingerprint);
  }

  /** Returns their fingerprint. */
  addHeaders(headers: ModelHeaders): string {
    const fingerprint = digestOf([headers.values, ...(headers.login ? [headers.login] : [])]);
    this.#headers.set(fingerprint, headers);
    return fingerprint;
  }

  headersWith(fingerprint: string): ModelHeaders | undefined {
    return this.#headers.get(fingerprint);
  }
}

export interface ModelHeaders {
  values: Variables;
  /** The `user:password` of the address, which is sent as a header too. */
  login?: string;
  /** The parts of the values that are kept out of sandboxes and logs. */
  secrets: string[];
}

/** The environment with a key for the provider in it: its own, or else the one that `model.keyCommand` prints. */
export async function withKey<Env extends Environment>(
  env: Env,
  command: string | null,
  provider: ProviderName = "anthropic",
): Promise<Env> {
  if (command === null || hasKey(provider, env)) return env;
  const [variable = ""] = PROVIDERS[provider].keys;
  const failed = (cause: string): Failure =>
    new UsageError(`model.keyCommand gave no key: ${cause}. Fix it, or set ${variable}.`);
  const running = promisify(execFile)("/bin/sh", ["-c", command], {
    env,
    cwd: env.HOME,
    timeout: KEY_COMMAND_TIMEOUT_MS,
  });
  running.child.stdin?.end();
  const { stdout } = await running.catch((error: unknown) => {
    const { stderr = "", killed } = error as { stderr?: string; killed?: boolean };
    throw failed(killed ? "it took over a minute" : headline(stderr, 200) || "it failed");
  });
  // Tools such as `pass` print more lines after the secret.
  const [key = ""] = stdout.trim().split(/\r?\n/);
  if (key === "") throw failed("it printed nothing");
  return { ...env, [variable]: key };
}

function digestOf(parts: unknown[]): string {
  return createHash("sha256")
    .update(JSON.stringify(["pitwall", ...parts]))
    .digest("hex")
    .slice(0, 32);
}

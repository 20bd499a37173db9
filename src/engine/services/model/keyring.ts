import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { promisify } from "node:util";
import type { Environment } from "../../../protocol/environment.ts";
import { Failure, UsageError } from "../../../protocol/failure.ts";
import { headline } from "../../../protocol/text.ts";

/** Long enough to unlock a keychain. */
const KEY_COMMAND_TIMEOUT_MS = 60_000;

export interface Credentials {
  apiKey: string | null;
  authToken: string | null;
}

export const NO_KEY =
  "No API key: set ANTHROPIC_API_KEY (a key from the Claude Console; a Claude subscription does not work here). `pitwall demo` needs none.";

export function credentialsIn(env: Record<string, string | undefined>): Credentials | null {
  const apiKey = env.ANTHROPIC_API_KEY?.trim() || null;
  const authToken = env.ANTHROPIC_AUTH_TOKEN?.trim() || null;
  return apiKey || authToken ? { apiKey, authToken } : null;
}

export function fingerprintOf({ apiKey, authToken }: Credentials): string {
  return createHash("sha256")
    .update(JSON.stringify(["pitwall", apiKey, authToken]))
    .digest("hex")
    .slice(0, 32);
}

/**
 * Keys live here, in memory only, each with the environment of the last client that held it.
 * A task stores a fingerprint, so after a restart any client with the same key brings both back.
 */
export class Keyring {
  readonly #holders = new Map<string, Record<string, string>>();

  add(env: Record<string, string>): void {
    const credentials = credentialsIn(env);
    if (credentials) this.#holders.set(fingerprintOf(credentials), env);
  }

  environmentWith(fingerprint: string): Record<string, string> | undefined {
    return this.#holders.get(fingerprint);
  }

  get(fingerprint: string): Credentials | null {
    return credentialsIn(this.environmentWith(fingerprint) ?? {});
  }
}

/** The environment with a key in it: its own, or else the one that `model.keyCommand` prints. */
export async function withKey<Env extends Environment>(env: Env, command: string | null): Promise<Env> {
  if (command === null || credentialsIn(env)) return env;
  const failed = (cause: string): Failure =>
    new UsageError(`model.keyCommand gave no key: ${cause}. Fix it, or set ANTHROPIC_API_KEY.`);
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
  return { ...env, ANTHROPIC_API_KEY: key };
}

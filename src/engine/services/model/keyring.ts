import { createHash } from "node:crypto";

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

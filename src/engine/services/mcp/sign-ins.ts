// What the engine keeps of the person's sign-ins to HTTP servers: one file for each address, closed to others.
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import path from "node:path";
import { z } from "zod";
import { parseJson } from "../../base/json.ts";
import { KeyedMutex } from "../../base/locks.ts";
import { replaceFile } from "../../base/replace-file.ts";
import type { Secrets } from "../secrets/secrets.ts";

/** The tokens, with all that renewing or revoking them needs, so that they go to no other authorization server. */
const Grant = z.object({
  issuer: z.string(),
  tokenEndpoint: z.string(),
  revocationEndpoint: z.string().optional(),
  authMethods: z.array(z.string()),
  client: z.object({
    client_id: z.string(),
    client_secret: z.string().optional(),
    token_endpoint_auth_method: z.string().optional(),
  }),
  resource: z.string().optional(),
  scope: z.string().optional(),
  accessToken: z.string(),
  refreshToken: z.string().optional(),
  /** A little before the access token expires. */
  renewAt: z.number().optional(),
});
export type Grant = z.infer<typeof Grant>;

/** What a server asked for when it refused a request. */
const Challenge = z.object({
  status: z.number(),
  scope: z.string().optional(),
  resourceMetadataUrl: z.string().optional(),
});
export type Challenge = z.infer<typeof Challenge>;

const SignIn = z.object({ grant: Grant.optional(), challenge: Challenge.optional() });
export type SignIn = z.infer<typeof SignIn>;

/** The server refused a request, which only the person can mend. */
export class SignInNeeded extends Error {
  constructor(
    server: string,
    readonly challenge: Challenge,
  ) {
    super(signInAdvice(server, challenge));
  }
}

export function signInAdvice(server: string, { status, scope }: Challenge): string {
  const need = status === 403 ? `more scope${scope ? ` (${scope})` : ""}` : "a sign-in";
  const name = /^\w[\w.-]*$/.test(server) ? server : `-- '${server.replaceAll("'", "'\\''")}'`;
  return `It answered with status ${status}, and needs ${need}. Run \`pitwall tools login ${name}\`, or press U in the cockpit.`;
}

export class SignIns {
  /** Sign-ins that wait for the browser, by their `state`. Each takes the query that it came back with. */
  readonly pending = new Map<string, (query: URLSearchParams) => Promise<void>>();
  readonly #folder: string;
  readonly #byFile = new Map<string, SignIn>();
  readonly #locks = new KeyedMutex();

  /** Reads them all at once, so that every token is masked from the engine's start. */
  constructor(
    state: string,
    private readonly secrets: Secrets,
  ) {
    this.#folder = path.join(state, "sign-ins");
    for (const name of existsSync(this.#folder) ? readdirSync(this.#folder) : []) {
      const file = path.join(this.#folder, name);
      // A damaged file costs a new sign-in.
      if (name.endsWith(".json"))
        this.#remember(file, SignIn.catch({}).parse(parseJson(readFileSync(file, "utf8"))));
    }
  }

  get(url: URL): SignIn {
    return this.#byFile.get(this.#fileOf(url)) ?? {};
  }

  /** One change at a time for each address, since a refresh token may be good only once. */
  update(url: URL, change: (current: SignIn) => SignIn | Promise<SignIn>): Promise<SignIn> {
    const file = this.#fileOf(url);
    return this.#locks.run(file, async () => {
      const current = this.get(url);
      const next = await change(current);
      if (next === current) return current;
      this.#remember(file, next);
      mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
      if (next.grant ?? next.challenge) replaceFile(file, JSON.stringify(next), 0o600);
      else rmSync(file, { force: true });
      return next;
    });
  }

  #remember(file: string, signIn: SignIn): void {
    const { accessToken = "", refreshToken = "", client } = signIn.grant ?? {};
    this.secrets.learn("MCP_ACCESS_TOKEN", accessToken);
    this.secrets.learn("MCP_REFRESH_TOKEN", refreshToken);
    this.secrets.learn("MCP_CLIENT_SECRET", client?.client_secret ?? "");
    this.#byFile.set(file, signIn);
  }

  /** An address may itself hold a secret. */
  #fileOf({ href }: URL): string {
    return path.join(this.#folder, `${createHash("sha256").update(href).digest("hex")}.json`);
  }
}

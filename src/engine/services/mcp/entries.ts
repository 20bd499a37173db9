// A server's entry with its variables filled in. What is secret in the result is masked from then on.
import type { Environment } from "../../../protocol/environment.ts";
import type { LocalEntry, RemoteEntry } from "../../base/config/schema.ts";
import type { Route } from "../network/dial.ts";
import { endpointOf } from "../network/hosts.ts";
import { routeOf } from "../network/settings.ts";
import type { Secrets } from "../secrets/secrets.ts";

const VARIABLE = /\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}/g;
const SECRET_HEADER = /auth|cookie|key|secret|token/i;

export interface Variables {
  env: Environment;
  /** The person's checkout. */
  root: string;
  modelKeys: string[];
  secrets: Secrets;
  /** A stranger's code could read the result. */
  isExposed?: boolean;
}

export interface RemoteServer {
  name: string;
  url: URL;
  isSse: boolean;
  headers: Record<string, string>;
  /** Null when the entry brings a login of its own. */
  oauth: NonNullable<RemoteEntry["oauth"]> | null;
  route: Route;
}

export function localServer(
  { command, args = [], env }: LocalEntry,
  variables: Variables,
): { command: string; args: string[]; env: Record<string, string> } {
  const filled = {
    command: fill(command, variables),
    args: args.map((word) => fill(word, variables)),
    env: fillAll(env, variables),
  };
  variables.secrets.learnFrom(filled.env);
  return filled;
}

export function remoteServer(name: string, entry: RemoteEntry, variables: Variables): RemoteServer {
  const { secrets } = variables;
  const address = fill(entry.url, variables);
  secrets.learnFrom({ url: address });
  if (!endpointOf(address)) throw new Error("Its url is not an http:// or https:// address.");
  const url = new URL(address);
  const headers = fillAll(entry.headers, variables);
  for (const [header, value] of Object.entries(headers))
    if (SECRET_HEADER.test(header)) secrets.learn(header, value.replace(/^\w+ +/, ""));
  const { clientId, clientSecret } = entry.oauth ?? {};
  const oauth = {
    ...entry.oauth,
    clientId: clientId && fill(clientId, variables),
    clientSecret: clientSecret && fill(clientSecret, variables),
  };
  secrets.learn("MCP_CLIENT_SECRET", oauth.clientSecret ?? "");
  const hasLogin = url.username || Object.keys(headers).some((header) => /^authorization$/i.test(header));
  return {
    name,
    url,
    isSse: entry.type === "sse",
    headers,
    oauth: hasLogin ? null : oauth,
    route: routeOf(variables.env),
  };
}

function fillAll(values: Record<string, string> = {}, variables: Variables): Record<string, string> {
  return Object.fromEntries(Object.entries(values).map(([name, value]) => [name, fill(value, variables)]));
}

/** Fills in `${NAME}` and `${NAME:-default}`. */
function fill(text: string, { env: own, root, modelKeys, isExposed }: Variables): string {
  const env: Environment = { ...own, PITWALL_PROJECT: root };
  const filled = text.replace(VARIABLE, (_, name: string, fallback: string | undefined) => {
    const value = (Object.hasOwn(env, name) && env[name]) || fallback;
    if (/^ANTHROPIC_(API_KEY|AUTH_TOKEN)$/.test(name)) throw keyRefused(`\${${name}}`);
    if (value === undefined)
      throw new Error(`It needs ${name}, which the shell that started or resumed the task has not set.`);
    if (isExposed && value !== fallback && name !== "PITWALL_PROJECT")
      throw new Error(`It needs ${name}, which a task from a stranger's code gets only with --with-secrets.`);
    return value;
  });
  if (modelKeys.some((key) => filled.includes(key))) throw keyRefused("a value");
  return filled;
}

function keyRefused(what: string): Error {
  return new Error(
    `Its entry has ${what} that holds the model's key, which never reaches a tool server. Give it a key of its own.`,
  );
}

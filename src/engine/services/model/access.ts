// What it takes to reach a bound model: its provider's variables and its headers. None of it is stored.
import { UsageError } from "../../../protocol/failure.ts";
import { type BoundModel, type BoundModels, modelsOf } from "../../../protocol/models.ts";
import {
  CLAUDE_PROVIDERS,
  type ProviderName,
  PROVIDERS,
  secretVariablesOf,
  variablesOf,
} from "../../../protocol/providers.ts";
import type { Endpoint } from "../../../protocol/values.ts";
import { readText } from "../network/package-managers.ts";
import { isSecret, secretsInAddresses } from "../secrets/by-name.ts";
import type { Secrets } from "../secrets/secrets.ts";
import { awsFiles } from "./anthropic/aws.ts";
import { googleCredentialsFile } from "./anthropic/google.ts";
import type { Choice } from "./choice.ts";
import { fingerprintOf, hasKey, type Keyring, MissingKey, type ModelHeaders, withKey } from "./keyring.ts";

const VARIABLE = /\$\{([A-Za-z_]\w*)\}/g;
/** Masking what these hold would garble every file that has the same words. */
const PUBLIC_HEADER = /^(accept.*|content-.*|user-agent|(http-)?referer|x-title|anthropic-(beta|version))$/i;
/** A shorter one is a placeholder for a local server, and could be any word in a file. */
const SHORTEST_KEY = 12;
const LOGIN = /(?<=^\s*https?:\/\/)([^/?#]*)@/i;
const CUSTOM_HEADERS = "ANTHROPIC_CUSTOM_HEADERS";

type Variables = Record<string, string>;

export interface Vault {
  readonly keyring: Keyring;
  readonly secrets: Secrets;
}

export interface Access {
  /** The task's client's variables, with the provider's own from whoever holds the key. */
  env: Variables;
  headers: Variables;
  /** The `user:password` of the address, which the binding lacks. */
  login?: string;
  /** Values that no error message may quote. */
  hidden: string[];
}

/** Fills in the variables of the headers that were written for this address, and keeps them and its login in memory. */
export function holdHeaders(
  { keyring, secrets }: Vault,
  { provider, headers: layers, baseUrl: configured }: Choice,
  baseUrl: string | null,
  env: Variables,
): Endpoint["headers"] {
  const fitting = layers.filter((layer) => layer.baseUrl === null || isSameAddress(layer.baseUrl, baseUrl));
  const written = new Map(
    fitting.flatMap(({ values }) =>
      Object.entries(values).map(([name, value]) => [name.toLowerCase(), value] as const),
    ),
  );
  const login = [env[PROVIDERS[provider].address], configured, env.OPENAI_BASE_URL]
    .map((address) => (address && isSameAddress(address, baseUrl) ? LOGIN.exec(address)?.[1] : undefined))
    .find(Boolean);
  if (written.size === 0 && !login) return undefined;
  const held: ModelHeaders = { values: {}, login, secrets: [] };
  for (const [name, secret] of secretsInAddresses(`https://${login ?? ""}@host`)) {
    secrets.learn(name, secret);
    held.secrets.push(secret);
  }
  const variables = new Set<string>();
  for (const [name, text] of written) {
    const found: string[] = [];
    const value = text.replace(VARIABLE, (_, variable: string) => {
      const filled = Object.hasOwn(env, variable) ? env[variable]?.trim() : undefined;
      if (!filled)
        throw new MissingKey(
          `The header ${name} in the config needs ${variable}, which this shell has not set.`,
        );
      // Such as USER, which says who is asking.
      if (filled.length < 8 || PUBLIC_HEADER.test(name)) return filled;
      variables.add(variable);
      found.push(filled);
      return filled;
    });
    if (/[^\t\x20-\x7e]/.test(value))
      throw new UsageError(
        `The header ${name} in the config holds a line break or a character that HTTP does not allow.`,
      );
    held.values[name] = value;
    for (const secret of found.length > 0 ? found : secretsInHeader(name, value)) {
      secrets.learn(name, secret);
      held.secrets.push(secret);
    }
  }
  return { fingerprint: keyring.addHeaders(held), variables: [...variables] };
}

/** Runs the model's key command, unless the shell has a key that is meant for its address. */
export async function withKeyFor(
  { provider, keyCommand, ownAddress }: Pick<BoundModel, "provider" | "keyCommand" | "ownAddress">,
  env: Variables,
): Promise<Variables> {
  return withKey(
    ownAddress && keyCommand ? without(env, PROVIDERS[provider].keys) : env,
    keyCommand,
    provider,
  );
}

/** Has the provider's credentials masked from here on, whatever they look like. */
export function learnCredentials({ secrets }: Vault, provider: ProviderName, env: Variables): void {
  for (const [name, value] of credentialsIn(provider, env)) secrets.learn(name, value);
}

/**
 * `client` is the environment of the task's client. `recallHeaders` reads the configs' headers again, which the
 * engine has to do after a restart.
 */
export async function accessTo(
  vault: Vault,
  model: BoundModel,
  client: Variables,
  recallHeaders: () => Promise<void> = () => Promise.resolve(),
): Promise<Access> {
  const { keyring } = vault;
  const { provider, keyFingerprint, keyCommand } = model;
  let holder = holderOf(keyring, model, client);
  if (!holder && keyCommand !== null)
    keyring.hold(keyFingerprint, (holder = await withKeyFor(model, client)));
  if (!holder) {
    const remedy = PROVIDERS[provider].keyless
      ? `Use a shell that is set up for ${provider}.`
      : `Set ${PROVIDERS[provider].keys[0]}.`;
    throw new MissingKey(`The engine restarted, and keeps no API key on disk. ${remedy}`);
  }
  learnCredentials(vault, provider, holder);

  const fingerprint = model.headers?.fingerprint;
  if (fingerprint && !keyring.headersWith(fingerprint)) await recallHeaders();
  const headers: ModelHeaders | undefined = fingerprint
    ? keyring.headersWith(fingerprint)
    : { values: {}, secrets: [] };
  if (!headers)
    throw new MissingKey(
      "The engine restarted, and keeps no header on disk. Use a shell that has what model.headers names, and the address's login if it has one.",
    );

  const { address } = PROVIDERS[provider];
  const own = [...variablesOf(provider), CUSTOM_HEADERS];
  const env = { ...without(client, own), ...only(holder, own) };
  // A shell's headers are for the gateway that it names, or for the provider that it uses without one.
  const gateway = holder[address] ?? (provider === "anthropic" ? undefined : holder.ANTHROPIC_BASE_URL);
  const isTheirs = gateway ? isSameAddress(gateway, model.baseUrl) : !model.ownAddress;
  const fitted = without(
    env,
    isTheirs && CLAUDE_PROVIDERS.includes(provider) ? [address] : [address, CUSTOM_HEADERS],
  );
  const values = [...Object.values(headers.values), ...customHeadersIn(fitted).map(([, value]) => value)];
  const credentials = credentialsIn(provider, fitted).map(([, value]) => value);
  return {
    env: fitted,
    headers: headers.values,
    login: headers.login,
    hidden: [...values, ...headers.secrets, ...credentials],
  };
}

/** The names of the variables that hold the credentials of the task's own providers. */
export function credentialVariablesOf(models: BoundModels): string[] {
  return modelsOf(models).flatMap(({ provider, headers }) => [
    ...secretVariablesOf(provider),
    ...(headers?.variables ?? []),
  ]);
}

/** The values of those credentials. Anthropic's count for every task, as `sandbox.env` never takes them. */
export function credentialValuesOf(keyring: Keyring, models: BoundModels, client: Variables): string[] {
  const used = modelsOf(models).flatMap(({ provider, keyFingerprint, headers }) => [
    // One from `model.keyCommand` is only in the keyring.
    ...[client, keyring.environmentWith(keyFingerprint) ?? {}].flatMap((env) =>
      credentialsIn(provider, env).map(([, value]) => value),
    ),
    ...credentialsInFiles(provider, holderOf(keyring, { provider, keyFingerprint }, client) ?? {}),
    ...(keyring.headersWith(headers?.fingerprint ?? "")?.secrets ?? []),
    ...(headers?.variables ?? []).flatMap((name) => client[name] ?? []),
  ]);
  const all = [...used, ...credentialsIn("anthropic", client).map(([, value]) => value)];
  return [...new Set(all)].filter((value) => value.length >= SHORTEST_KEY);
}

/** Another client with the same key may have other headers or another project, so the task's own comes first. */
export function holderOf(
  keyring: Keyring,
  { provider, keyFingerprint }: Pick<BoundModel, "provider" | "keyFingerprint">,
  client: Variables,
): Variables | undefined {
  return fingerprintOf(provider, client) === keyFingerprint
    ? client
    : keyring.environmentWith(keyFingerprint);
}

export function isSameAddress(a: string | null, b: string | null): boolean {
  const bare = (address: string | null): string | undefined =>
    address === null ? undefined : withoutLogin(address).trim().replace(/\/+$/, "");
  return bare(a) === bare(b);
}

/** An address as it may be stored. */
export function withoutLogin(address: string): string {
  return address.replace(LOGIN, "");
}

export function withLogin(address: string | null, login: string | undefined): string | null {
  return address && login ? withoutLogin(address).replace("//", () => `//${login}@`) : address;
}

/** A cloud's secrets that are in a file, which `.worktreeinclude` may name or copy. */
function credentialsInFiles(provider: ProviderName, env: Variables): string[] {
  if (hasKey(provider, env)) return [];
  if (provider === "vertex") {
    const text = readText(googleCredentialsFile(env) || "");
    const found = text.matchAll(/"(?:private_key|refresh_token)"\s*:\s*"([^"]+)"/g);
    // A key's line breaks are written differently in each kind of file.
    return [...found].flatMap(([, value = ""]) =>
      value.split("\\n").filter((line) => !line.startsWith("-----")),
    );
  }
  if (provider !== "bedrock") return [];
  const profile = env.AWS_PROFILE || "default";
  return Object.values(awsFiles(env))
    .flatMap((file) => readText(file ?? "").split(/^(?=\[)/m))
    .filter((section) => [`[${profile}]`, `[profile ${profile}]`].some((title) => section.startsWith(title)))
    .flatMap((section) => [...section.matchAll(/^\s*aws_(?:secret_access_key|session_token)\s*=\s*(\S+)/gim)])
    .map(([, value = ""]) => value);
}

function credentialsIn(provider: ProviderName, env: Variables): [name: string, value: string][] {
  const keys = Object.entries(only(env, secretVariablesOf(provider))).filter(
    ([name]) => name !== CUSTOM_HEADERS,
  );
  const headers = CLAUDE_PROVIDERS.includes(provider) ? customHeadersIn(env) : [];
  return [
    ...keys.map(([name, value]): [string, string] => [name, value.trim()]),
    ...headers.flatMap(([name, value]) =>
      secretsInHeader(name, value).map((secret): [string, string] => [name, secret]),
    ),
  ];
}

function customHeadersIn(env: Variables): [name: string, value: string][] {
  return Array.from(
    env[CUSTOM_HEADERS]?.matchAll(/^([^:\n]+):(.*)$/gm) ?? [],
    ([, name = "", value = ""]) => [name.trim(), value.trim()],
  );
}

/** A value that is only words, such as a team's name, is left alone: it may be in any file. */
function secretsInHeader(name: string, text: string): string[] {
  const value = text.replace(/^(Bearer|Basic|Token) +/i, "");
  const looksMade = /^(?=.*\d)\S{12,}$|^\S{20,}$/.test(value) && !value.includes("://");
  return !PUBLIC_HEADER.test(name) && (looksMade || isSecret(name, value, true)) ? [value] : [];
}

function only(env: Variables, names: string[]): Variables {
  return Object.fromEntries(Object.entries(env).filter(([name]) => names.includes(name)));
}

function without(env: Variables, names: string[]): Variables {
  return Object.fromEntries(Object.entries(env).filter(([name]) => !names.includes(name)));
}

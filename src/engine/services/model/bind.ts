// Fixes a task's models: each one's address, key and window, from the configs and the client's variables.
import { isDeepStrictEqual } from "node:util";
import type { Environment } from "../../../protocol/environment.ts";
import { UsageError } from "../../../protocol/failure.ts";
import { PROGRAM_TITLES, PROGRAMS } from "../../../protocol/hosted.ts";
import {
  type BoundModel,
  type BoundModels,
  modelInWords,
  modelOf,
  modelsOf,
  promptLimit,
} from "../../../protocol/models.ts";
import {
  DEFAULT_PROVIDER,
  type ProviderName,
  PROVIDERS,
  providersWithKeys,
} from "../../../protocol/providers.ts";
import type { Endpoint, RoleModel } from "../../../protocol/values.ts";
import { MIN_CONTEXT_TOKENS } from "../../base/config/schema.ts";
import { getOrCompute } from "../../base/maps.ts";
import {
  accessTo,
  holderOf,
  holdHeaders,
  isSameAddress,
  learnCredentials,
  type Vault,
  withKeyFor,
  withoutLogin,
} from "./access.ts";
import { claudeModel, limitsOf } from "./catalog.ts";
import { type Choice, chooseModels, type ConfiguredModels, type Wishes } from "./choice.ts";
import { fingerprintOf, hasKey, MissingKey, noKeyMessage, withOpenAiKey } from "./keyring.ts";
import type { Models } from "./models.ts";

/** The person is waiting. If Ollama takes longer to load the model, its first reply shows the window. */
const DESCRIBE_TIMEOUT_MS = 5000;

export type ModelServices = Vault & { readonly models: Models };

type Variables = Record<string, string>;

export interface ModelsRequest extends Wishes {
  env: Variables;
  settings: ConfiguredModels;
  /** On a resume: what holds where the client has no key. */
  previous?: BoundModels;
}

/** Throws for what is known to be wrong without a paid request. A fallback without a key is left out. */
export async function bindModels(services: ModelServices, request: ModelsRequest): Promise<BoundModels> {
  const { env, settings, previous, model: chosen } = request;
  const choices = chooseModels(settings.files, request);
  for (const choice of [choices.coder, choices.initializer]) refuseUnspoken(choice, env);
  const endpointOf = endpointBinder(services, env, previous);
  // One after another, since a key command may ask the person to unlock something.
  const main = await endpointOf(choices.coder);
  const { webSearch, idleSeconds, prices, maxContextTokens } = settings;
  const shared = { ...main, webSearch, idleSeconds, prices, maxContextTokens };

  const windows = new Map<string, number | undefined>();
  const bindRole = async (choice: Choice, key: string): Promise<RoleModel> => {
    const { provider, name, effort } = choice;
    const endpoint = await endpointOf(choice);
    if (name === "")
      throw new UsageError(`${provider} has no default model. Name one with --model, or set ${key}.name.`);
    const role = { name, effort, ...(!isDeepStrictEqual(endpoint, main) && { endpoint }) };
    const model = { ...endpoint, provider, name, effort };
    const id = JSON.stringify([provider, endpoint.baseUrl, name]);
    if (choice.program?.terminal) return role;
    if (!windows.has(id)) windows.set(id, await windowOf(services, model, shared, env));
    return { ...role, contextTokens: windows.get(id), ...learntOf(model, previous) };
  };
  const roles = {
    coder: await bindRole(choices.coder, "model"),
    initializer: await bindRole(choices.initializer, "model.roles.initializer"),
    summary: choices.summary && (await bindRole(choices.summary, "model.roles.summary")),
  };
  const fallback =
    choices.fallback &&
    (await bindRole(choices.fallback, "model.fallback").catch((error: unknown) => {
      if (error instanceof MissingKey) return null;
      throw error;
    }));
  // A model's name means something only with its provider, so choosing one fixes the other.
  const chosenProvider = chosen === undefined ? request.provider : choices.coder.provider;
  const models = { ...shared, roles, ...(fallback && { fallback }), chosen, chosenProvider };
  if (promptLimit(models) < MIN_CONTEXT_TOKENS)
    throw new UsageError(
      windowTooSmall(modelOf(models, "coder"), `pitwall's prompt alone takes about ${MIN_CONTEXT_TOKENS}`),
    );
  return models;
}

/** Whether a choice could be bound with these variables, as far as that is known without running anything. */
export function canBind({ provider, program, name, keyCommand }: Choice, env: Variables): boolean {
  const isSpoken = !program || PROGRAMS[program.name].providers.includes(provider);
  return (
    isSpoken && name !== "" && (hasKey(provider, env) || keyCommand !== null || PROVIDERS[provider].keyless)
  );
}

/** A hosted program speaks only some providers' APIs. A proxy may serve any maker's models under one of those. */
function refuseUnspoken(choice: Choice, env: Variables): void {
  const { program, provider, name } = choice;
  if (!program) return;
  const title = program.name === "custom" ? "An agent with its own command" : PROGRAM_TITLES[program.name];
  const { providers, ownProvider } = PROGRAMS[program.name];
  if (!providers.includes(provider))
    throw new UsageError(
      `${title} cannot use ${provider}. Choose ${providers.join(" or ")} with --provider, or pitwall's own agent with --agent default.`,
    );
  const maker = /^claude-/.test(name) ? "anthropic" : /^gpt-/.test(name) ? "openai" : provider;
  if (provider === ownProvider && maker !== provider && addressOf(choice, env) === null)
    throw new UsageError(
      `${title} uses ${PROVIDERS[provider].title}, which does not serve ${name}. Name one of its models with --model, or choose --agent opencode or default, with --provider ${maker}.`,
    );
}

/** A maker's own program cannot change provider, but can be signed in to. */
function missingKeyOf({ provider, program }: Choice, env: Variables): MissingKey {
  if (!program || program.name === "custom") return new MissingKey(noKeyMessage(provider, env));
  const { title, keys } = PROVIDERS[provider];
  const problem = PROGRAMS[program.name].ownProvider
    ? `No API key for ${title}: set ${keys[0]}. It stays outside the sandbox.`
    : noKeyMessage(provider, env);
  return new MissingKey(
    `${problem} To use ${PROGRAM_TITLES[program.name]}'s own sign-in instead, start a task with \`pitwall run --agent ${program.name} --terminal\`.`,
  );
}

/** `need` says what does not fit. */
export function windowTooSmall(model: BoundModel, need: string): string {
  return `${modelInWords(model)} has a window of ${model.contextTokens} tokens, and ${need}. Give it a larger one on its server (llama.cpp: -c; Ollama: OLLAMA_CONTEXT_LENGTH; vLLM: --max-model-len), or choose another model with --model.`;
}

/** After a restart: takes the headers that the configs now give a task's endpoints into memory again. */
export function recallHeaders(
  vault: Vault,
  { env, settings, ...wishes }: ModelsRequest,
  { provider, baseUrl }: BoundModel,
): void {
  const { coder, initializer, summary, fallback } = chooseModels(settings.files, wishes);
  for (const choice of [coder, initializer, summary, fallback])
    if (choice?.provider === provider) holdHeaders(vault, choice, baseUrl, env);
}

/** What the person chose for a task. A release that had only `--model` stored no provider with it. */
export function wishesOf({ chosen, chosenProvider }: BoundModels): Omit<Wishes, "agent"> {
  return { model: chosen, provider: chosenProvider ?? (chosen === undefined ? undefined : DEFAULT_PROVIDER) };
}

/** The address in the provider's variable. */
function baseUrlIn(env: Environment, provider: ProviderName): string | null {
  const { address } = PROVIDERS[provider];
  const url = env[address]?.trim();
  if (!url) return null;
  if (/^https?:\/\//i.test(url) && URL.canParse(url)) return url;
  throw new UsageError(
    `${address} is "${url}", which is not an http:// or https:// address. Mend it or unset it.`,
  );
}

function addressOf({ provider, baseUrl, ownAddress }: Choice, env: Variables): string | null {
  if (ownAddress) return baseUrl;
  return (
    baseUrlIn(env, provider) ??
    baseUrl ??
    (provider === "openai-compatible" ? baseUrlIn(env, "openai") : null)
  );
}

/** Only the server that OPENAI_BASE_URL names, or without that the one of `model.baseUrl`. A role's own never does. */
function takesOpenAiKey(choice: Choice, baseUrl: string | null, env: Variables): boolean {
  if (choice.provider !== "openai-compatible" || choice.keyCommand !== null || baseUrl === null) return false;
  return isSameAddress(baseUrl, env.OPENAI_BASE_URL ?? (choice.ownAddress ? null : choice.baseUrl));
}

/** Roles that share an endpoint run its key command once. */
export function endpointBinder(
  vault: Vault,
  env: Variables,
  previous?: BoundModels,
): (choice: Choice) => Promise<Endpoint> {
  const endpoints = new Map<string, Promise<Endpoint>>();
  return (choice) =>
    getOrCompute(endpoints, JSON.stringify({ ...choice, name: null, effort: null }), () =>
      bindEndpoint(vault, choice, env, previous),
    );
}

async function bindEndpoint(
  vault: Vault,
  choice: Choice,
  client: Variables,
  previous?: BoundModels,
): Promise<Endpoint> {
  const { provider, ownAddress, keyCommand } = choice;
  const { keys, keyless } = PROVIDERS[provider];
  const address = addressOf(choice, client);
  const baseUrl = address && withoutLogin(address);
  const env = await withKeyFor(
    choice,
    takesOpenAiKey(choice, baseUrl, client) ? withOpenAiKey(client) : client,
  );
  const known = (previous ? modelsOf(previous) : []).filter((model) => model.provider === provider);
  // A server that was found to need plain requests still does.
  const plainAt = (at: string | null): boolean =>
    choice.plain || known.some((model) => model.plain && isSameAddress(model.baseUrl, at));
  const named = {
    ...(provider !== DEFAULT_PROVIDER && { provider }),
    ...(ownAddress && { ownAddress }),
    keyCommand,
  };

  // A client without a key of its own cannot send the task's key elsewhere.
  const kept = known.find((model) =>
    ownAddress ? isSameAddress(model.baseUrl, baseUrl) : !model.ownAddress,
  );
  if (kept && !hasKey(provider, env)) {
    const isSetUp =
      provider === "openai-compatible"
        ? baseUrl !== null && !isSameAddress(baseUrl, kept.baseUrl)
        : providersWithKeys(env).includes(provider);
    const holder = holderOf(vault.keyring, kept, env);
    // A task that ran on a program's own sign-in has no key to keep.
    if (!isSetUp && holder && (keyless || hasKey(provider, holder))) {
      // The address is the holder's, and so is its login.
      const addresses = [PROVIDERS[provider].address, PROVIDERS.openai.address].map(
        (name) => [name, holder[name] ?? ""] as const,
      );
      const { keyFingerprint, headers } = kept;
      return {
        ...named,
        baseUrl: kept.baseUrl,
        keyFingerprint,
        headers: keptHeaders(vault, choice, kept, { ...env, ...Object.fromEntries(addresses) }) ?? headers,
        plain: plainAt(kept.baseUrl),
      };
    }
  }
  // In its own interface, a program may be signed in to.
  if (!keyless && !hasKey(provider, env) && !choice.program?.terminal) throw missingKeyOf(choice, env);
  if (provider === "openai-compatible" && baseUrl === null)
    throw new MissingKey(
      `openai-compatible needs its server's address, such as http://localhost:11434/v1. Set OPENAI_BASE_URL, or baseUrl beside "provider": "openai-compatible" in the config.`,
    );
  if (keys.some((name) => /[^\x21-\x7e]/.test(env[name]?.trim() ?? "")))
    throw new UsageError(
      "The API key holds a space, a line break or a character such as a curly quote. Copy it again.",
    );

  const keyFingerprint = fingerprintOf(provider, env);
  vault.keyring.hold(keyFingerprint, env);
  learnCredentials(vault, provider, env);
  return {
    ...named,
    baseUrl,
    keyFingerprint,
    headers: holdHeaders(vault, choice, baseUrl, client),
    plain: plainAt(baseUrl),
  };
}

/** The headers as the config has them now, if this client has the variables that they name. */
function keptHeaders(
  vault: Vault,
  choice: Choice,
  { baseUrl }: BoundModel,
  env: Variables,
): Endpoint["headers"] {
  try {
    return holdHeaders(vault, choice, baseUrl, env);
  } catch (error) {
    if (error instanceof MissingKey) return undefined;
    throw error;
  }
}

/** A model that was found to refuse thinking or images still does. */
function learntOf({ provider, baseUrl, name }: BoundModel, previous?: BoundModels): Partial<RoleModel> {
  const same = (previous ? modelsOf(previous) : []).filter(
    (model) => model.provider === provider && model.baseUrl === baseUrl && model.name === name,
  );
  return {
    ...(same.some(({ thinks }) => thinks === false) && { thinks: false, effort: null }),
    ...(same.some(({ takesImages }) => takesImages === false) && { takesImages: false }),
  };
}

/** What the server says, where that may differ from the catalog. Claude at Anthropic starts without a look. */
async function windowOf(
  services: ModelServices,
  model: BoundModel,
  settings: Pick<BoundModels, "idleSeconds" | "prices">,
  env: Variables,
): Promise<number | undefined> {
  const { provider, name, baseUrl } = model;
  const listed = limitsOf(provider, name).contextTokens;
  if (provider === "anthropic" && (baseUrl === null || claudeModel(name))) return listed;
  // Connecting also finds a cloud's missing region or project.
  const client = await services.models.client(model, settings, await accessTo(services, model, env));
  if (listed !== undefined && provider !== "openai-compatible") return listed;
  return (await client.describe(name, AbortSignal.timeout(DESCRIBE_TIMEOUT_MS)))?.contextTokens ?? listed;
}

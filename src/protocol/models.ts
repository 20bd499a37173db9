// Which model each part of a task's work goes to, and at which endpoint.
import { DEFAULT_PROVIDER, type ProviderName } from "./providers.ts";
import type { Binding, Endpoint, RoleModel } from "./values.ts";

/** A reply gets an eighth of the model's window, up to this, however full the prompt is. */
const MAX_REPLY_RESERVE = 16_000;

export type BoundModels = Binding["model"];

export type Role = keyof BoundModels["roles"];

/** A model, with all that the binding says about how to reach it. */
export interface BoundModel extends Omit<RoleModel, "endpoint">, Omit<Endpoint, "provider"> {
  provider: ProviderName;
}

/** The model that a role uses now. Without one of its own, a summary is the coder's. */
export function modelOf(models: BoundModels, role: Role): BoundModel {
  return boundModel(models, standIn(models, role) ?? models.roles[role] ?? models.roles.coder);
}

/** Every model that the task may use. */
export function modelsOf(models: BoundModels): BoundModel[] {
  const { coder, initializer, summary } = models.roles;
  return [coder, initializer, summary, models.fallback].flatMap((each) =>
    each ? boundModel(models, each) : [],
  );
}

export function boundModel(models: BoundModels, { endpoint = models, ...model }: RoleModel): BoundModel {
  const {
    provider = DEFAULT_PROVIDER,
    baseUrl,
    ownAddress,
    keyCommand,
    keyFingerprint,
    headers,
    plain,
  } = endpoint;
  // A second spread would double the time that a list of many tasks takes.
  return Object.assign(model, { provider, baseUrl, ownAddress, keyCommand, keyFingerprint, headers, plain });
}

export function isSameService(a: BoundModel, b: BoundModel): boolean {
  return a.provider === b.provider && a.baseUrl === b.baseUrl;
}

/** The largest prompt that a role may send: `context.maxTokens`, or less to leave room for a reply in the model's window. */
export function promptLimit(models: BoundModels, role: Role = "coder"): number {
  const { contextTokens = Infinity } = modelOf(models, role);
  return Math.min(
    models.maxContextTokens,
    Math.floor(contextTokens - Math.min(MAX_REPLY_RESERVE, contextTokens / 8)),
  );
}

/** The binding with what has been learnt about the model that a role uses now. */
export function withLearnt(
  models: BoundModels,
  role: Role,
  {
    plain,
    ...learnt
  }: Partial<Pick<BoundModel, "contextTokens" | "thinks" | "takesImages" | "effort" | "plain">>,
): BoundModels {
  const used = modelOf(models, role);
  const isAffected = (model: RoleModel): boolean => isSameService(boundModel(models, model), used);
  const changed = (model: RoleModel): RoleModel => ({
    ...model,
    ...(isAffected(model) && model.name === used.name && learnt),
    ...(isAffected(model) && model.endpoint && plain && { endpoint: { ...model.endpoint, plain } }),
  });
  const { coder, initializer, summary } = models.roles;
  return {
    ...models,
    ...(plain && isAffected(coder) && { plain }),
    roles: { coder: changed(coder), initializer: changed(initializer), summary: summary && changed(summary) },
    ...(models.fallback && { fallback: changed(models.fallback) }),
  };
}

/** As in a message to the person. */
export function modelInWords({ provider, name }: Pick<BoundModel, "provider" | "name">): string {
  return `${name} (${provider})`;
}

function standIn({ fallback, outage }: BoundModels, role: Role): RoleModel | undefined {
  return outage?.roles.includes(role) ? fallback : undefined;
}

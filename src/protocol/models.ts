// Which model each part of a task's work goes to, and at which endpoint.
import { DEFAULT_PROVIDER, type ProviderName } from "./providers.ts";
import type { Binding, Endpoint, RoleModel } from "./values.ts";

type Models = Binding["model"];

export type Role = keyof Models["roles"];

/** A model, with all that the binding says about how to reach it. */
export interface BoundModel extends Omit<RoleModel, "endpoint">, Omit<Endpoint, "provider"> {
  provider: ProviderName;
}

/** The model that a role uses now. Without one of its own, a summary is the coder's. */
export function modelOf(models: Models, role: Role): BoundModel {
  const own = boundModel(models, models.roles[role] ?? models.roles.coder);
  const { fallback, outage } = models;
  return fallback && outage?.roles.includes(role) ? boundModel(models, fallback) : own;
}

/** Every model that the task may use. */
export function modelsOf(models: Models): BoundModel[] {
  const { coder, initializer, summary } = models.roles;
  return [coder, initializer, summary, models.fallback].flatMap((each) =>
    each ? boundModel(models, each) : [],
  );
}

export function boundModel(models: Models, { endpoint = models, ...model }: RoleModel): BoundModel {
  const { provider = DEFAULT_PROVIDER, baseUrl, keyCommand, keyFingerprint, plain } = endpoint;
  return { ...model, provider, baseUrl, keyCommand, keyFingerprint, plain };
}

// What a repository's config may not set: some keys until it is trusted, and some never.
import { isDeepStrictEqual } from "node:util";
import { DEFAULT_PROVIDER, PROVIDERS } from "../../../protocol/providers.ts";
import { type ApprovalMode, DEFAULT_PREFERENCES, isLooser } from "../../../protocol/values.ts";
import { settingsFrom } from "../../../sandbox/backends/kubernetes/settings.ts";
import { type ConfigFile, DEFAULT_EMBEDDINGS, type RoleConfig, sizeInBytes } from "./schema.ts";

/** Sections that only the person's own config can set, with their defaults. */
const PERSONAL_SECTIONS = {
  notify: {},
  warehouse: {},
  index: { embeddings: DEFAULT_EMBEDDINGS },
  cockpit: DEFAULT_PREFERENCES,
};
const PERSONAL_LISTS = ["instructions", "commands", "projects"] as const;

/** Anyone can write a repository's config, so until it is trusted it can only narrow what agents may do. */
export function narrow(
  project: ConfigFile,
  personal: ConfigFile,
): { narrowed: ConfigFile; widenings: string[] } {
  const widenings: string[] = [];
  function unless<Value>(
    key: string,
    value: Value | undefined,
    widens: (value: Value) => boolean,
  ): Value | undefined {
    if (value === undefined || !widens(value)) return value;
    widenings.push(
      `${key}: ${JSON.stringify(value, key.startsWith("model.") ? withoutHeaderValues : undefined)}`,
    );
    return undefined;
  }
  const { model, agents, approvals, sandbox } = project;
  // A repository may set what the person has left open, and may not raise what they have set.
  const above =
    (limit = Infinity) =>
    (value: number): boolean =>
      value > limit;
  const larger =
    (limit?: string) =>
    (size: string): boolean =>
      limit !== undefined && sizeInBytes(size) > sizeInBytes(limit);
  const hasChosenModel = [
    personal.model?.name,
    personal.model?.provider ?? undefined,
    personal.model?.roles,
    personal.budget?.day?.usd,
    personal.budget?.task?.usd,
  ].some((setting) => setting !== undefined);
  const asksLess = (mode: ApprovalMode): boolean => isLooser(mode, personal.approvals?.mode ?? "normal");
  const isFilled = (value: object | string | null): boolean =>
    value !== null && Object.keys(value).length > 0;
  const ownProvider = personal.model?.provider ?? DEFAULT_PROVIDER;
  // Also its own usual one, which would outrank a role that the person has sent elsewhere.
  const hasRoleElsewhere = Object.values(personal.model?.roles ?? {}).some((role) => role.provider);
  const provider = unless(
    "model.provider",
    model?.provider,
    (asked) => asked !== null && (asked !== ownProvider || hasRoleElsewhere),
  );
  // Names that were written for a provider mean nothing without it.
  const isForAnother = Boolean(model?.provider) && !provider;
  const cluster = settingsFrom(personal.sandbox?.kubernetes);
  const narrowed: ConfigFile = {
    ...project,
    model: {
      ...model,
      provider,
      name: unless(
        "model.name",
        model?.name,
        (name) =>
          isForAnother ||
          (hasChosenModel &&
            name !== (personal.model?.name ?? PROVIDERS[provider ?? DEFAULT_PROVIDER].defaultModel)),
      ),
      roles: unless(
        "model.roles",
        model?.roles,
        (roles) =>
          Object.values(roles).some(redirects) ||
          ((hasChosenModel || isForAnother) && Object.values(roles).some(isFilled)),
      ),
      fallback: unless("model.fallback", model?.fallback, isFilled) ?? undefined,
      headers: unless("model.headers", model?.headers && headerNames(model.headers), isFilled) && {},
      workspace: unless("model.workspace", model?.workspace, isFilled) ?? undefined,
      plain: unless("model.plain", model?.plain, (plain) => plain),
      webSearch: unless("model.webSearch", model?.webSearch, (on) => on && !personal.model?.webSearch),
      baseUrl: unless("model.baseUrl", model?.baseUrl, isFilled) ?? undefined,
      keyCommand: unless("model.keyCommand", model?.keyCommand, isFilled) ?? undefined,
      // A low price would get round every budget.
      prices: unless("model.prices", model?.prices, isFilled),
    },
    // A hook runs without being asked about.
    afterEdit: unless("afterEdit", project.afterEdit, isFilled),
    agents: { ...agents, max: unless("agents.max", agents?.max, above(personal.agents?.max)) },
    approvals: {
      ...approvals,
      mode: unless("approvals.mode", approvals?.mode, asksLess),
      allow: unless("approvals.allow", approvals?.allow, isFilled),
    },
    sandbox: {
      ...sandbox,
      cpus: unless("sandbox.cpus", sandbox?.cpus, above(personal.sandbox?.cpus)),
      processes: unless("sandbox.processes", sandbox?.processes, above(personal.sandbox?.processes)),
      memory: unless("sandbox.memory", sandbox?.memory, larger(personal.sandbox?.memory)),
      disk: unless("sandbox.disk", sandbox?.disk, larger(personal.sandbox?.disk)),
      backend: unless(
        "sandbox.backend",
        sandbox?.backend,
        (backend) => backend !== (personal.sandbox?.backend ?? "auto"),
      ),
      docker: {
        host: unless(
          "sandbox.docker.host",
          sandbox?.docker?.host,
          (host) => host !== (personal.sandbox?.docker?.host ?? null),
        ),
      },
      kubernetes: unless(
        "sandbox.kubernetes",
        sandbox?.kubernetes,
        (asked) => !isDeepStrictEqual({ ...cluster, ...asked }, cluster),
      ),
      env: unless("sandbox.env", sandbox?.env, isFilled),
      network: {
        allow: unless("sandbox.network.allow", sandbox?.network?.allow, isFilled),
        hostPorts: unless("sandbox.network.hostPorts", sandbox?.network?.hostPorts, isFilled),
      },
    },
  };
  // Without a sandbox the default is `strict`, which an untrusted config must not loosen.
  if (!personal.approvals?.mode && narrowed.approvals?.mode !== "strict") delete narrowed.approvals?.mode;
  return { narrowed, widenings };
}

/** Whether a role says more than which model to use, and how hard it thinks. */
function redirects(role: RoleConfig): boolean {
  return Object.entries(role).some(([key, value]) => key !== "name" && key !== "effort" && value);
}

/** A header's value may be a secret. The person still sees which of their variables it would send. */
function withoutHeaderValues(key: string, value: unknown): unknown {
  if (key !== "headers") return value;
  return headerNames(value as Record<string, string>);
}

function headerNames(headers: Record<string, string>): string[] {
  return Object.entries(headers).map(([name, value]) =>
    [name, ...(value.match(/\$\{\w+\}/g) ?? [])].join(" "),
  );
}

/** A notice that names the personal-only keys which a repository's config sets. */
export function personalOnlyNotices(config: ConfigFile): string[] {
  const inSections = Object.entries(PERSONAL_SECTIONS).flatMap(([section, defaults]: [string, object]) =>
    Object.entries(config[section as keyof typeof PERSONAL_SECTIONS] ?? {})
      .filter(([key, value]) => !isDeepStrictEqual(value, Reflect.get(defaults, key) ?? null))
      .map(([key]) => `${section}.${key}`),
  );
  const keys = [...inSections, ...PERSONAL_LISTS.filter((key) => Object.keys(config[key] ?? {}).length > 0)];
  if (keys.length === 0) return [];
  return [
    `The repository's config sets ${keys.join(" and ")}, which is ignored. Only your own config can set it.`,
  ];
}

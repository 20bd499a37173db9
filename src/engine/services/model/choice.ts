// Which provider, model and address the configs, the named agent and the person choose for each role.
import type { Program } from "../../../protocol/hosted.ts";
import { DEFAULT_PROVIDER, PROVIDERS, type ProviderName } from "../../../protocol/providers.ts";
import type { Binding, RoleModel } from "../../../protocol/values.ts";
import type { ModelConfig, RoleConfig } from "../../base/config/schema.ts";

/** What outranks the configs, for planning and coding. */
export interface Wishes {
  provider?: ProviderName;
  model?: string;
  agent?: Omit<NonNullable<Binding["agent"]>, "name" | "persona">;
}

export interface ConfiguredModels extends Pick<
  Binding["model"],
  "webSearch" | "idleSeconds" | "prices" | "maxContextTokens"
> {
  /** The `model` sections in force, the repository's first. `chooseModels` reads them. */
  files: ModelConfig[];
}

export interface Choice extends Pick<RoleModel, "effort"> {
  provider: ProviderName;
  /** Empty when the provider has no default, and nothing names one. */
  name: string;
  baseUrl: string | null;
  /** The role names the address itself, which then outranks the provider's variable. */
  ownAddress: boolean;
  keyCommand: string | null;
  plain: boolean;
  /** In rising rank, each with the address that it was written beside. */
  headers: { baseUrl: string | null; values: Record<string, string> }[];
  /** The hosted agent that will ask it. */
  program?: Program;
}

export interface Choices {
  coder: Choice;
  initializer: Choice;
  summary: Choice | null;
  fallback: Choice | null;
}

/** One config's `model`, or one of its roles. All but its effort holds only for the provider that it was written for. */
interface Section extends RoleConfig {
  writtenFor: ProviderName;
  /** Neither it nor its file names a provider or an address. */
  isGeneral: boolean;
  isRole: boolean;
}

/** `files` are the configs' `model` sections, the one that outranks the others first. */
export function chooseModels(files: ModelConfig[], wishes: Wishes = {}): Choices {
  const coder = chooseWorker(files, "coder", wishes);
  const initializer = chooseWorker(files, "initializer", wishes);
  // A hosted agent compacts and retries in its own way.
  if (coder.program) return { coder, initializer, summary: null, fallback: null };
  const summaries = files.map((file) => file.roles?.summary);
  // A null takes away the fallback of the config below.
  const fallbackFile = files.findIndex((file) => file.fallback !== undefined);
  const fallbacks = files.map((file, index) => (index === fallbackFile ? file.fallback : null));
  return {
    coder,
    initializer,
    summary: chooseSummary(files, summaries, coder),
    fallback: chooseFallback(files, fallbacks),
  };
}

function chooseWorker(files: ModelConfig[], role: "coder" | "initializer", wishes: Wishes): Choice {
  const sections = sectionsOf(
    files,
    files.map((file) => file.roles?.[role]),
  );
  const { agent } = wishes;
  const unasked = agent?.provider ?? first(sections, "provider") ?? DEFAULT_PROVIDER;
  const provider = wishes.provider ?? unasked;
  const configured = choose(sections, provider);
  const name = wishes.model ?? (provider === unasked ? agent?.model : null) ?? configured.name;
  return { ...configured, name, effort: agent?.effort ?? configured.effort, program: agent?.program };
}

/** Without a provider of its own it goes where the coder goes, if it was written for that provider. */
function chooseSummary(
  files: ModelConfig[],
  roles: (RoleConfig | undefined)[],
  coder: Choice,
): Choice | null {
  const sections = sectionsOf(files, roles);
  const own = sections.filter(({ isRole }) => isRole);
  const provider = first(own, "provider") ?? own.find(({ baseUrl }) => baseUrl)?.writtenFor ?? coder.provider;
  const name = nameIn(own, provider);
  if (name === undefined && !own.some(({ writtenFor }) => writtenFor === provider)) return null;
  const configured = choose([...own, ...sections.filter(({ isRole }) => !isRole)], provider);
  if (provider !== coder.provider) return { ...configured, effort: first(own, "effort") ?? null };
  const service = own.some(({ baseUrl, headers, keyCommand }) => baseUrl ?? headers ?? keyCommand)
    ? configured
    : coder;
  return { ...service, name: name ?? coder.name, effort: first(own, "effort") ?? coder.effort };
}

function chooseFallback(files: ModelConfig[], roles: ModelConfig["fallback"][]): Choice | null {
  const sections = sectionsOf(files, roles);
  const own = sections.find(({ isRole }) => isRole);
  if (!own) return null;
  const shared = sections.filter(({ isRole }) => !isRole);
  const provider = own.provider ?? (own.isGeneral ? first(shared, "provider") : null) ?? own.writtenFor;
  return { ...choose([{ ...own, writtenFor: provider }, ...shared], provider), effort: own.effort ?? null };
}

function choose(all: Section[], provider: ProviderName): Choice {
  const written = all.filter(({ writtenFor }) => writtenFor === provider);
  const addressed = written.find(({ baseUrl }) => baseUrl);
  const baseUrl = addressed?.baseUrl ?? null;
  const ownAddress = addressed?.isRole ?? false;
  // What reaches the usual address must not go to one that a role has for itself.
  const sections = written.filter((section) => !ownAddress || section.isRole || section.baseUrl === baseUrl);
  return {
    provider,
    name: nameIn(all, provider) ?? PROVIDERS[provider].defaultModel ?? "",
    effort: first(all, "effort") ?? null,
    baseUrl,
    ownAddress,
    keyCommand: first(sections, "keyCommand") ?? null,
    plain: first(sections, "plain") ?? false,
    headers: sections.toReversed().map(({ baseUrl = null, headers, workspace }) => ({
      baseUrl,
      values: {
        ...(workspace && provider === "anthropic" && { "anthropic-workspace-id": workspace }),
        ...headers,
      },
    })),
  };
}

/** A name that stands alone, and is not one of Claude's, is meant for whichever provider is chosen elsewhere. */
function nameIn(sections: Section[], provider: ProviderName): string | undefined {
  const fits = ({ name, writtenFor, isGeneral }: Section): boolean =>
    name !== undefined && (writtenFor === provider || (isGeneral && !name.startsWith("claude")));
  return sections.find(fits)?.name;
}

/** Each file's role, then that file's own settings. */
function sectionsOf(files: ModelConfig[], roles: ModelConfig["fallback"][]): Section[] {
  return files.flatMap((file, index) => {
    const sectionOf = (config: RoleConfig, isRole: boolean): Section => ({
      ...config,
      writtenFor: config.provider ?? file.provider ?? DEFAULT_PROVIDER,
      isGeneral: !(config.provider ?? file.provider ?? config.baseUrl ?? file.baseUrl),
      isRole,
    });
    const role = roles[index];
    return [...(role && Object.keys(role).length > 0 ? [sectionOf(role, true)] : []), sectionOf(file, false)];
  });
}

function first<Key extends keyof RoleConfig>(
  sections: Section[],
  key: Key,
): NonNullable<RoleConfig[Key]> | undefined {
  return sections.map((section) => section[key] ?? undefined).find((value) => value !== undefined);
}

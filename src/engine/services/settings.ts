import { createHash } from "node:crypto";
import path from "node:path";
import { BUDGET_UNITS, limitsOf, tightest } from "../../protocol/budget.ts";
import type { Environment } from "../../protocol/environment.ts";
import type { Project } from "../../protocol/state.ts";
import type { ApprovalMode, Binding, ConfiguredCommands, ProjectCommands } from "../../protocol/values.ts";
import type { Service } from "../../sandbox/backend.ts";
import { readConfig } from "../base/config/file.ts";
import { narrow, personalOnlyNotices } from "../base/config/repository-limits.ts";
import { type ConfigFile, sizeInBytes } from "../base/config/schema.ts";
import { CONFIG_FILE } from "../base/folders.ts";
import { type AgentTrust, describeService, redirectingAgents, shadowingNotices } from "./agents.ts";
import { toServices } from "./environment/compose.ts";
import { detectEnvironment } from "./environment/detect.ts";
import { buildsOwnImage } from "./environment/image.ts";
import type { Journal } from "./journal/journal.ts";
import { type DeclaredServers, declaredServers } from "./mcp/servers.ts";
import { sharedMemoryOf } from "./memory-file.ts";
import type { ConfiguredModels } from "./model/choice.ts";
import type { Services } from "./services.ts";

export const DEFAULT_CONTEXT_TOKENS = 200_000;

/** What the person has accepted, over the project's config, over the person's, over what is detected, over the defaults. */
export interface Settings {
  model: ConfiguredModels;
  budgets: Binding["budgets"];
  maxAgents: number;
  checkAttempts: number;
  stuckDetection: boolean;
  setUpAheadAfter: number | undefined;
  setup: string | null;
  check: string | null;
  /** No config names it, and the person has accepted none. */
  checkIsDetected: boolean;
  /** Those that the person has accepted from an agent, and that are in force. */
  accepted: ProjectCommands;
  afterEdit: Binding["afterEdit"];
  /** Null when no config sets one, since the default depends on the sandbox. */
  mode: ApprovalMode | null;
  rules: { allow: string[]; ask: string[]; deny: string[] };
  backend: string;
  sandbox: Omit<Binding["sandbox"], "backend" | "hostEnv">;
  services: Service[];
  /** With the repository's, which count only when `trusted`. */
  mcp: DeclaredServers;
  /** Notices about settings and memory that have no effect, trusted or not. */
  ignored: string[];
  /** What the repository would widen, as `key: value` lines. */
  widenings: string[];
  /** Whether the widenings are in force. */
  trusted: boolean;
  agentTrust: AgentTrust;
  digest: string;
}

export async function loadSettings(
  personalFile: string,
  root: string,
  trustedDigest: string | null,
  env: Environment,
  remembered: Project["environment"] = {},
): Promise<Settings> {
  const personal = readConfig(personalFile).values;
  const repository = readConfig(path.join(root, CONFIG_FILE));
  const detected = await detectEnvironment(root);
  const { narrowed, widenings } = narrow(repository.values, personal);
  // Building an image runs the repository's commands with Docker's own network, past the proxy.
  const image = repository.values.sandbox?.image ?? personal.sandbox?.image ?? detected.image;
  const buildsImage = buildsOwnImage(image, root);
  if (buildsImage) widenings.push(`sandbox.image: ${JSON.stringify(image)}`);
  const fromRepository = { setup: detected.setup, check: detected.check };
  // Without a sandbox, the repository's set-up and check would run on the person's machine.
  if ((env.PITWALL_SANDBOX || personal.sandbox?.backend) === "none") {
    for (const key of ["setup", "check"] as const) {
      const command =
        key in repository.values ? repository.values[key] : key in personal ? null : detected[key];
      if (!command) continue;
      widenings.push(`${key}: ${JSON.stringify(command)}`);
      narrowed[key] = undefined;
      fromRepository[key] = null;
    }
  }
  const mcp = declaredServers(root, personal.mcp, repository.values.mcp);
  widenings.push(...mcp.widenings);
  const isRouted = [personal.model, personal.model?.roles?.coder, personal.model?.roles?.initializer].some(
    (section) => section?.provider === "openrouter" || section?.provider === "openai-compatible",
  );
  const agents = redirectingAgents(root, isRouted);
  for (const agent of agents) widenings.push(`.pitwall/agents/${agent.name}.md: ${describeService(agent)}`);
  const digest = createHash("sha256")
    .update(mcp.digest)
    .update(agents.map((agent) => JSON.stringify(agent)).join(""))
    .update(JSON.stringify([repository.digest, image, detected.setup, detected.check]))
    .digest("hex");
  const trusted = digest === trustedDigest;
  const project = trusted ? repository.values : narrowed;
  const defaults = trusted ? detected : fromRepository;

  /** An explicit null is a value: it turns detection off. */
  function pick<Value>(read: (config: ConfigFile) => Value | undefined, fallback: Value): Value {
    const [value = fallback] = [read(project), read(personal)].filter((given) => given !== undefined);
    return value;
  }
  function combined<Item>(read: (config: ConfigFile) => Item[] | undefined): Item[] {
    return [personal, personal.projects?.[root] ?? {}, project].flatMap((config) => read(config) ?? []);
  }

  const configured = configuredCommands(personal, repository.values);
  const accepted: ProjectCommands = {};
  for (const key of ["setup", "check"] as const) {
    const { command, replaces } = remembered[key] ?? {};
    if (command !== undefined && replaces === configured[key]) accepted[key] = command;
  }

  const dockerHost = pick((c) => c.sandbox?.docker?.host, null);
  const backend = pick((c) => c.sandbox?.backend, "auto");
  const ownLimits = personal.budget?.task;
  const budgets = {
    task: tightest(ownLimits, project.budget?.task),
    day: tightest(personal.budget?.day, project.budget?.day),
    personal: BUDGET_UNITS.filter((unit) => ownLimits === null || ownLimits?.[unit] !== undefined),
  };

  return {
    model: {
      files: [project.model ?? {}, personal.model ?? {}],
      webSearch: pick((c) => c.model?.webSearch, false),
      idleSeconds: pick((c) => c.model?.idleSeconds, 120),
      prices: { ...personal.model?.prices, ...project.model?.prices },
      maxContextTokens: pick((c) => c.context?.maxTokens, DEFAULT_CONTEXT_TOKENS),
    },
    budgets,
    maxAgents: pick((c) => c.agents?.max, 4),
    checkAttempts: pick((c) => c.agents?.checkAttempts, 3),
    setUpAheadAfter: pick((c) => c.agents?.setUpAheadAfter, 5) ?? undefined,
    stuckDetection: pick((c) => c.agents?.stuckDetection, true),
    setup: accepted.setup ?? pick((c) => c.setup, defaults.setup),
    check: accepted.check ?? pick((c) => c.check, defaults.check),
    checkIsDetected: accepted.check === undefined && configured.check === undefined,
    accepted,
    afterEdit: combined((c) => c.afterEdit),
    mode: pick((c) => c.approvals?.mode, null),
    rules: {
      allow: combined((c) => c.approvals?.allow),
      ask: combined((c) => c.approvals?.ask),
      deny: combined((c) => c.approvals?.deny),
    },
    // With a Docker host named, there is no fallback to this machine when it is down.
    backend: backend === "auto" && dockerHost ? "docker" : backend,
    sandbox: {
      image: buildsImage && !trusted ? detected.stockImage : image,
      versions: detected.versions,
      cpus: pick((c) => c.sandbox?.cpus, 2),
      memoryBytes: sizeInBytes(pick((c) => c.sandbox?.memory, "4g")),
      processes: pick((c) => c.sandbox?.processes, 2048),
      diskBytes: sizeInBytes(pick((c) => c.sandbox?.disk, "20g")),
      variables: combined((c) => c.sandbox?.env),
      hosts: combined((c) => c.sandbox?.network?.allow),
      hostPorts: combined((c) => c.sandbox?.network?.hostPorts),
      workspaces: pick((c) => c.sandbox?.workspaces, "auto"),
      ...(dockerHost && { dockerHost }),
      kubernetes: { ...personal.sandbox?.kubernetes, ...project.sandbox?.kubernetes },
    },
    services: toServices(pick((c) => c.services, detected.services)),
    ignored: [
      ...mcp.problems,
      ...shadowingNotices(root),
      ...personalOnlyNotices(repository.values),
      ...budgetRaiseNotices(repository.values, budgets),
      ...(["project", "agent"] as const).flatMap(
        (scope) => sharedMemoryOf(scope, { config: personalFile }, root).lengthNotice() ?? [],
      ),
    ],
    mcp,
    widenings,
    trusted,
    agentTrust: { trusted: trusted ? agents.map(({ name }) => name) : [], isRouted },
    digest,
  };
}

/** Trusted or not, so that trusting a config does not count as changing it. */
export function configuredCommands(personal: ConfigFile, repository: ConfigFile): ConfiguredCommands {
  const { setup, check } = { ...personal, ...repository };
  return { setup, check };
}

/** Trusted or not, a repository cannot raise a task's budget above the person's or the default. */
function budgetRaiseNotices({ budget }: ConfigFile, budgets: Binding["budgets"]): string[] {
  const limits = limitsOf({ budget: {}, binding: { budgets } });
  const asked = BUDGET_UNITS.filter((unit) => {
    const limit = budget?.task === null ? null : budget?.task?.[unit];
    return limit !== undefined && (limit ?? Infinity) > (limits[unit] ?? Infinity);
  });
  if (asked.length === 0) return [];
  const keys = asked.map((unit) => `budget.task.${unit}`).join(" and ");
  return [
    `The repository's config would raise ${keys}, which is ignored. Only your own config can raise it.`,
  ];
}

export function knownProject(journal: Journal, root: string): Project | undefined {
  return Object.values(journal.state.projects).find((project) => project.root === root);
}

export function settingsAt(
  { folders, journal }: Pick<Services, "folders" | "journal">,
  root: string,
  env: Environment,
): Promise<Settings> {
  const project = knownProject(journal, root);
  return loadSettings(folders.config, root, project?.trustedConfig ?? null, env, project?.environment);
}

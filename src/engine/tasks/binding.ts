import { type Environment, hostEnv } from "../../protocol/environment.ts";
import { UsageError } from "../../protocol/failure.ts";
import type { ApprovalMode, Binding } from "../../protocol/values.ts";
import { NEEDS_PULLABLE_IMAGE } from "../../sandbox/backend.ts";
import { missingVersions } from "../../sandbox/backends/toolchains.ts";
import { BACKEND_CHOICES, BACKENDS } from "../../sandbox/registry.ts";
import { SandboxError } from "../../sandbox/sandbox.ts";
import { withAgent } from "../services/agents.ts";
import { readIncludedFiles } from "../services/environment/included-files.ts";
import { credentialsIn, fingerprintOf, NO_KEY, withKey } from "../services/model/keyring.ts";
import type { Secrets } from "../services/secrets/secrets.ts";
import type { Services } from "../services/services.ts";
import type { Settings } from "../services/settings.ts";
import { hostOf, workingBackend } from "../workspace/sandboxes.ts";
import type { Caller } from "./job.ts";

interface BindRequest {
  stateFolder: string;
  env: Environment;
  settings: Settings;
  mode: ApprovalMode | null;
  agent?: Binding["agent"];
  model?: string;
  /** On a resume: what holds where the client says nothing. */
  previous?: Binding;
}

/** Fixes what a task runs with, from the client that starts or resumes it. Other clients cannot redirect it. */
export async function bind(request: BindRequest): Promise<Binding> {
  const { stateFolder, env, settings, mode, previous } = request;
  const { agent = previous?.agent, model = previous?.model.chosen } = request;
  const credentials = credentialsIn(env);
  if (/[^\x21-\x7e]/.test(`${credentials?.apiKey}${credentials?.authToken}`)) {
    throw new UsageError(
      "The API key holds a space, a line break or a character such as a curly quote. Copy it again.",
    );
  }
  const service = credentials
    ? { baseUrl: baseUrlIn(env) ?? settings.model.baseUrl, keyFingerprint: fingerprintOf(credentials) }
    : previous?.model;
  if (!service) throw new UsageError(NO_KEY);

  const sandbox = {
    ...settings.sandbox,
    image: env.PITWALL_IMAGE || settings.sandbox.image,
    hostEnv: { ...previous?.sandbox.hostEnv, ...hostEnv(env) },
  };
  const choice = backendChoice(env, settings);
  // `auto` stays with the backend that holds the task's workspace, but never chooses to go without a sandbox.
  const kept =
    choice === "auto" && previous?.sandbox.backend !== "none" ? previous?.sandbox.backend : undefined;
  const chosen = await workingBackend(kept ?? choice, hostOf(stateFolder, sandbox)).catch(
    (error: unknown) => {
      throw error instanceof SandboxError ? new UsageError(error.message) : error;
    },
  );

  const backend = chosen.name;
  if (BACKENDS[backend]?.images === "pulls" && sandbox.image.startsWith("pitwall:"))
    throw new UsageError(NEEDS_PULLABLE_IMAGE);
  const { baseUrl, keyFingerprint } = service;
  // A server that was found to need plain requests still does.
  const plain =
    settings.model.plain || (previous?.model.plain === true && previous.model.baseUrl === baseUrl);
  const { budgets, setup, maxAgents, checkAttempts, stuckDetection, setUpAheadAfter } = settings;
  return withAgent(agent, {
    model: { ...withModel(settings.model, model), baseUrl, keyFingerprint, plain },
    sandbox: { ...sandbox, backend, hostEnv: { ...sandbox.hostEnv, ...chosen.pins } },
    policy: { mode: mode ?? modeOf(settings, backend), ...settings.rules },
    afterEdit: settings.afterEdit,
    ...{ budgets, setup, maxAgents, checkAttempts, stuckDetection, setUpAheadAfter },
  });
}

function withModel(configured: Settings["model"], name: string | undefined): Settings["model"] {
  if (name === undefined) return configured;
  const { coder, initializer, summary } = configured.roles;
  const roles = { coder: { ...coder, name }, initializer: { ...initializer, name }, summary };
  return { ...configured, roles, chosen: name };
}

export function modeOf(settings: Settings, backend: string): ApprovalMode {
  return settings.mode ?? (backend === "none" ? "strict" : "normal");
}

export function backendChoice(env: Environment, settings: Pick<Settings, "backend">): string {
  const choice = env.PITWALL_SANDBOX || settings.backend;
  if (BACKEND_CHOICES.includes(choice)) return choice;
  throw new UsageError(
    `PITWALL_SANDBOX is "${env.PITWALL_SANDBOX}". Set it to one of: ${BACKEND_CHOICES.join(", ")}.`,
  );
}

export function baseUrlIn(env: Environment): string | null {
  const url = env.ANTHROPIC_BASE_URL?.trim();
  if (!url) return null;
  if (/^https?:\/\//i.test(url) && URL.canParse(url)) return url;
  throw new UsageError(
    `ANTHROPIC_BASE_URL is "${url}", which is not an http:// or https:// address. Mend it or unset it.`,
  );
}

/** What the person should know about a binding. */
export async function bindingNotices(
  stateFolder: string,
  binding: Binding,
  { widenings, trusted, services, ignored }: Settings,
  env: Environment,
): Promise<string[]> {
  const { backend, hostPorts, variables, versions } = binding.sandbox;
  const notices = [
    ...ignored,
    ...(await missingVersions(hostOf(stateFolder, binding.sandbox), backend, versions)),
  ];
  if (backend === "none") {
    notices.push(
      `There is no sandbox: commands run on this machine as you, with ${binding.policy.mode} approvals.`,
    );
  }
  if (services.length > 0 && !BACKENDS[backend]?.images && hostPorts.length === 0) {
    notices.push(
      `Only Docker and Kubernetes start services (${services.map(({ name }) => name).join(", ")}). Run them yourself, and name their ports in sandbox.network.hostPorts.`,
    );
  }
  const unset = variables.filter((name) => !env[name]);
  if (unset.length > 0) notices.push(`sandbox.env names ${unset.join(", ")}, which this shell has not set.`);
  if (widenings.length > 0 && !trusted) {
    notices.push(`Until you run \`pitwall trust\`, this is ignored: ${widenings.join("; ")}`);
  }
  return notices;
}

/** The caller's environment, with the key from `model.keyCommand` if it has none, now known to the engine. */
export async function keyedEnvironment(
  { keyring, secrets }: Pick<Services, "keyring" | "secrets">,
  caller: Caller,
  settings: Settings,
): Promise<Record<string, string>> {
  const env = await withKey(caller.env, settings.model.keyCommand);
  keyring.add(env);
  await secrets.learnFromEnvironment(env);
  return env;
}

const recalled = new WeakMap<Secrets, Promise<unknown>>();

/** An engine that has just started knows no secret, and its first command may already quote one to a task. */
export function recallSecrets({ journal, secrets }: Pick<Services, "journal" | "secrets">): Promise<unknown> {
  const { projects, tasks } = journal.state;
  const learn = async (project: string): Promise<void> => {
    const root = projects[project]?.root;
    if (root) await secrets.learnFromFiles(await readIncludedFiles(root));
  };
  const open = (): Set<string> =>
    new Set(Object.values(tasks).flatMap(({ archived, project }) => (archived ? [] : [project])));
  // A project whose files cannot be read says so when one of its tasks needs them.
  const learnt = recalled.get(secrets) ?? Promise.allSettled(Array.from(open(), learn));
  recalled.set(secrets, learnt);
  return learnt;
}

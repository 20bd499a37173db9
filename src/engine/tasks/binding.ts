import { type Environment, hostEnv } from "../../protocol/environment.ts";
import { UsageError } from "../../protocol/failure.ts";
import { modelInWords } from "../../protocol/models.ts";
import { DEFAULT_PROVIDER } from "../../protocol/providers.ts";
import type { ApprovalMode, Binding } from "../../protocol/values.ts";
import { NEEDS_PULLABLE_IMAGE } from "../../sandbox/backend.ts";
import { missingVersions } from "../../sandbox/backends/toolchains.ts";
import { BACKEND_CHOICES, BACKENDS } from "../../sandbox/registry.ts";
import { SandboxError } from "../../sandbox/sandbox.ts";
import { readIncludedFiles } from "../services/environment/included-files.ts";
import { credentialValuesOf, credentialVariablesOf } from "../services/model/access.ts";
import { bindModels, type ModelServices } from "../services/model/bind.ts";
import { chooseModels, type Wishes } from "../services/model/choice.ts";
import { installNotices } from "../services/programs/own.ts";
import type { Secrets } from "../services/secrets/secrets.ts";
import type { Services } from "../services/services.ts";
import type { Settings } from "../services/settings.ts";
import { hostOf, workingBackend } from "../workspace/sandboxes.ts";
import { refuseUnenforced } from "./hosting.ts";
import { refuseApprovals, withSignIn } from "./terminal-binding.ts";

interface BindRequest extends Omit<Wishes, "agent"> {
  env: Record<string, string>;
  settings: Settings;
  mode: ApprovalMode | null;
  agent?: Binding["agent"];
  /** On a resume: what holds where the client says nothing. */
  previous?: Binding;
  /** Its kind may only read. */
  readOnly?: boolean;
  /** In place of the config's, for a task that has no agent and so needs no key. */
  models?: Binding["model"];
}

/** Fixes what a task runs with, from the client that starts or resumes it. Other clients cannot redirect it. */
export async function bind(
  services: ModelServices & Pick<Services, "folders">,
  request: BindRequest,
): Promise<Binding> {
  const { env, settings, mode, previous, provider, agent = previous?.agent } = request;
  const stateFolder = services.folders.state;
  if (previous) refuseLapsedTrust(settings, previous.model, { provider, agent });
  const model =
    request.models ??
    (await bindModels(services, {
      ...{ env, provider, agent },
      model: request.model?.trim(),
      settings: settings.model,
      previous: previous?.model,
    }));
  const [names, values] = [credentialVariablesOf(model), credentialValuesOf(services.keyring, model, env)];
  const isCredential = (name: string): boolean => names.includes(name) || values.includes(env[name] ?? "");

  const sandbox = {
    ...settings.sandbox,
    variables: settings.sandbox.variables.filter((name) => !isCredential(name)),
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
  const { budgets, setup, maxAgents, checkAttempts, stuckDetection, setUpAheadAfter } = settings;
  const binding: Binding = {
    ...(agent && { agent }),
    model,
    sandbox: { ...sandbox, backend, hostEnv: { ...sandbox.hostEnv, ...chosen.pins } },
    policy: { mode: mode ?? modeOf(settings, backend), ...settings.rules },
    afterEdit: settings.afterEdit,
    ...{ budgets, setup, maxAgents, checkAttempts, stuckDetection, setUpAheadAfter },
  };
  refuseUnenforced(binding, request.readOnly);
  // A config's `normal` is only the default spelt out.
  refuseApprovals(binding, mode ?? (settings.mode === "normal" ? null : settings.mode));
  return withSignIn(binding, { isNew: request.agent !== undefined, backend: chosen, env });
}

/** An edit to the config ends its trust, which must not move a task to whichever provider is the default. */
export function refuseLapsedTrust(
  { model, trusted, widenings }: Settings,
  previous: Binding["model"],
  wishes: Wishes,
): void {
  const isChosen = (wishes.provider ?? wishes.agent?.provider) !== undefined;
  if (trusted || isChosen || !widenings.some((line) => /^model\.(provider|roles):/.test(line))) return;
  const { provider: was = DEFAULT_PROVIDER } = previous;
  const { provider } = chooseModels(model.files, wishes).coder;
  if (provider !== was)
    throw new UsageError(
      `The task is on ${was}, and the repository's config is not trusted as it stands, so it would move to ${provider}. Run \`pitwall trust\`, or choose with \`pitwall resume --provider\`.`,
    );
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

export function noSandboxNotice(mode: ApprovalMode | "its own"): string {
  return `There is no sandbox: commands run on this machine as you, with ${mode} approvals.`;
}

/** What the person should know about a binding. */
export async function bindingNotices(
  stateFolder: string,
  binding: Binding,
  { widenings, trusted, services, ignored, model, sandbox }: Settings,
  env: Environment,
  root: string,
): Promise<string[]> {
  const { backend, hostPorts, variables, versions } = binding.sandbox;
  const notices = [
    ...ignored,
    ...(await missingVersions(hostOf(stateFolder, binding.sandbox), backend, versions)),
    ...(await installNotices(binding.agent?.program, env, root)),
  ];
  if (backend === "none")
    notices.push(noSandboxNotice(binding.agent?.program?.terminal ? "its own" : binding.policy.mode));
  if (services.length > 0 && !BACKENDS[backend]?.images && hostPorts.length === 0) {
    notices.push(
      `Only Docker and Kubernetes start services (${services.map(({ name }) => name).join(", ")}). Run them yourself, and name their ports in sandbox.network.hostPorts.`,
    );
  }
  const withheld = sandbox.variables.filter((name) => !variables.includes(name));
  if (withheld.length > 0) {
    notices.push(
      `sandbox.env names ${withheld.join(", ")}, which this task's model uses, so the sandbox does not get it. Give the project a credential of its own, under another name or in a file that .worktreeinclude names.`,
    );
  }
  const { fallback } = chooseModels(model.files);
  if (fallback && !binding.model.fallback && !binding.agent?.program) {
    notices.push(`The task has no fallback, since this shell is not set up for ${modelInWords(fallback)}.`);
  }
  const unset = variables.filter((name) => !env[name]);
  if (unset.length > 0) notices.push(`sandbox.env names ${unset.join(", ")}, which this shell has not set.`);
  if (widenings.length > 0 && !trusted) {
    notices.push(`Until you run \`pitwall trust\`, this is ignored: ${widenings.join("; ")}`);
  }
  return notices;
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

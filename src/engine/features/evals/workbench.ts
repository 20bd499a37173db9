// The hidden tasks of one eval in one repository, and the package cache that they share.
// The runs that prove a case belong to a task without an agent, so that no agent's `recall` finds a hidden test.
import { randomUUID } from "node:crypto";
import path from "node:path";
import type { NewEvent } from "../../../protocol/events.ts";
import { UsageError } from "../../../protocol/failure.ts";
import type { TaskState } from "../../../protocol/state.ts";
import { headline } from "../../../protocol/text.ts";
import type { Binding, ConfiguredCommands } from "../../../protocol/values.ts";
import { folderCaches } from "../../../sandbox/backends/folders.ts";
import { readConfig } from "../../base/config/file.ts";
import { CONFIG_FILE } from "../../base/folders.ts";
import { detectEnvironment } from "../../services/environment/detect.ts";
import { takeBase } from "../../services/git/base.ts";
import { Git } from "../../services/git/git.ts";
import { Store } from "../../services/git/store.ts";
import type { Services } from "../../services/services.ts";
import { configuredCommands, type Settings, settingsAt } from "../../services/settings.ts";
import { bind } from "../../tasks/binding.ts";
import { checkWorkspaceOf, onCleanCheckout } from "../../tasks/checks/run.ts";
import { type Caller, type Job, TITLE_LENGTH } from "../../tasks/job.ts";
import { registerProject } from "../../tasks/projects.ts";
import type { Scheduler } from "../../tasks/scheduler.ts";
import { cacheName, shareCache } from "../../workspace/package-cache.ts";
import { gatherInputs } from "../../workspace/sandbox-inputs.ts";
import { hostOf } from "../../workspace/sandboxes.ts";
import type { CaseEnvironment } from "./environment.ts";

const NO_ROLE = { name: "none", effort: null };

/** For a task without an agent, which needs no key. */
const NO_MODELS: Binding["model"] = {
  ...{ baseUrl: null, keyCommand: null, keyFingerprint: "", plain: false },
  roles: { coder: NO_ROLE, initializer: NO_ROLE, summary: null },
  ...{ idleSeconds: 0, prices: {}, maxContextTokens: 0 },
};

/** Who asked for an eval, and the settings of the folder that they are in. */
export interface EvalContext {
  services: Services;
  scheduler: Scheduler;
  caller: Caller;
  root: string;
  settings: Settings;
  /** The set-up and the check that the configs name, or that the person has accepted. */
  commands: ConfiguredCommands;
  /** No config or devcontainer names an image, so each commit gets the one for its own stack. */
  hasStockImage: boolean;
  withoutAgent: Binding;
}

interface NewTask {
  case: string;
  goal: string;
  base: string;
  environment: CaseEnvironment;
  agent?: { place: number; binding: Binding };
}

export async function evalContext(
  services: Services,
  scheduler: Scheduler,
  caller: Caller,
  root: string,
): Promise<EvalContext> {
  const { env } = caller;
  const [settings, detected] = await Promise.all([settingsAt(services, root, env), detectEnvironment(root)]);
  const withoutAgent = await bind(services, { env, settings, mode: "auto", models: NO_MODELS });
  if (withoutAgent.sandbox.backend === "none")
    throw new UsageError(
      "Evals need a sandbox: it keeps the answer from the agent, and a case's commands from your machine. `pitwall doctor` says how to get one.",
    );
  const read = (file: string): ReturnType<typeof readConfig>["values"] => readConfig(file).values;
  const configured = configuredCommands(read(services.folders.config), read(path.join(root, CONFIG_FILE)));
  return {
    ...{ services, scheduler, caller, root, settings, withoutAgent },
    commands: { ...configured, ...settings.accepted },
    hasStockImage: withoutAgent.sandbox.image === detected.stockImage,
  };
}

export class Workbench {
  readonly repo: Git;
  readonly store: Store;
  readonly #project: string;
  #filled: Promise<Job> | undefined;

  /** `id` is the run's. `root` is the cases' repository, which for SWE-bench is not the person's. */
  constructor(
    readonly context: EvalContext,
    private readonly id: string,
    root: string,
  ) {
    const { journal, folders } = context.services;
    this.#project = registerProject(journal, root);
    this.repo = new Git(root);
    this.store = new Store(folders.state, this.#project);
  }

  /** Today's commands say nothing of another repository. */
  get commands(): ConfiguredCommands {
    return this.repo.folder === this.context.root ? this.context.commands : {};
  }

  /** Copies commits into the store. A workspace only ever gets its own base, and what came before it. */
  async take(...commits: string[]): Promise<void> {
    const { repo, store, id } = this;
    for (const commit of commits)
      await store.importing(() => takeBase(repo, store, id, false, { commit, branch: null }));
  }

  /** A task with an agent is queued, for the caller to wake. One without is done from the start. */
  async addTask({ case: name, goal, base, environment, agent }: NewTask): Promise<Job> {
    const { services, scheduler, caller, withoutAgent } = this.context;
    const { journal, secrets } = services;
    const task = randomUUID();
    await this.store.keep(task, "base", base);
    const alias = `e${Object.values(journal.state.tasks).filter((each) => each.eval).length + 1}`;
    const words = secrets.mask(goal);
    journal.append(
      {
        type: "task.created",
        ...{ task, alias, project: this.#project, goal: words, title: headline(words, TITLE_LENGTH) },
        ...{ check: environment.check, checkIsDefault: true, approvals: "auto", budget: {} },
        branch: `pitwall/${alias}`,
        base: { commit: base, branch: null, includesUncommitted: false },
        binding: this.sealed(agent?.binding ?? withoutAgent, environment),
        withoutSecrets: true,
        eval: { run: this.id, case: name, agent: agent?.place ?? null },
        ...{ planned: false, parent: null, subtask: null, by: caller.actor },
      },
      { type: "execution.started", task, execution: randomUUID() },
      ...(agent ? [] : movesThrough(task, ["running", "done"], null)),
    );
    const job = scheduler.jobOf(task);
    job.environment = caller.env;
    return job;
  }

  /** Without what could reach the answer, or let a stranger's commands reach the person's machine. */
  sealed(binding: Binding, { setup, stockImage, versions }: CaseEnvironment): Binding {
    const { model, sandbox, policy } = binding;
    // A path would name the other repository's Dockerfile, whose commands run outside any sandbox.
    const isStrangers = this.repo.folder !== this.context.root && sandbox.image.startsWith(".");
    const image = this.context.hasStockImage || isStrangers ? stockImage : sandbox.image;
    return {
      ...binding,
      setup,
      setUpAheadAfter: undefined,
      // A fallback's work would count as the agent's.
      model: { ...model, webSearch: false, fallback: undefined },
      sandbox: { ...sandbox, image, versions, variables: [], hostPorts: [] },
      // Auto mode needs no rule that allows, and `web_fetch` would follow one.
      policy: { ...policy, allow: [] },
    };
  }

  /**
   * Once: fills the package cache by setting up and checking `base`, so that not every sandbox downloads and compiles
   * the same. Where agents will get the cache, `base` must come before all of theirs.
   */
  async fillCache(base: string, environment: CaseEnvironment, signal: AbortSignal): Promise<void> {
    this.#filled ??= this.addTask({ case: "", goal: "Fill the package cache", base, environment }).then(
      async (job) => {
        // Without it, the other sandboxes only take longer.
        await withSlot(job, signal, () => shareCacheOf(job, signal)).catch(() => undefined);
        return job;
      },
    );
    await this.#filled;
  }

  /** Call it once its tasks have stopped. */
  async close(): Promise<void> {
    const job = await this.#filled;
    if (job) {
      const { task, sandboxes, folders } = job;
      const backend = await sandboxes.backend(task.binding.sandbox);
      const caches = backend.caches ?? folderCaches(hostOf(folders.state, task.binding.sandbox));
      await caches.remove(cacheName(task, backend, "check"));
    }
    const deletions = await this.store.ask([
      "for-each-ref",
      "--format=delete %(refname)",
      `refs/tasks/${this.id}`,
    ]);
    if (deletions) await this.store.run(["update-ref", "--stdin"], { input: `${deletions}\n` });
  }
}

/** For a task that is not running, and needs sandboxes. */
export async function withSlot<Result>(
  { workspace }: Job,
  signal: AbortSignal,
  work: () => Promise<Result>,
): Promise<Result> {
  await workspace.queueForSlot(signal);
  return work().finally(() => workspace.close());
}

/** The last checkpoint stays, and a task that is resumed starts from it. */
export async function freeWorkspace(job: Job): Promise<void> {
  await job.scheduler.idle(job);
  await job.workspace.close();
  const { task, execution, sandboxes, journal } = job;
  if (execution.workspaceName === null) return;
  journal.append({ type: "workspace.removed", ...job.ids });
  await (await sandboxes.backend(task.binding.sandbox)).removeWorkspace(execution.workspaceName);
}

/** Takes a task that has no step in flight to the last of `states`, by the way that the transition table has. */
export function movesThrough(task: string, states: TaskState[], reason: string | null): NewEvent[] {
  return states.map((state) => ({ type: "task.moved", task, state, reason, by: null }));
}

async function shareCacheOf(job: Job, signal: AbortSignal): Promise<void> {
  const { task, sandboxes, ids } = job;
  const backend = await sandboxes.backend(task.binding.sandbox);
  if (!backend.sharesCaches) return;
  const { spec } = await gatherInputs(job, backend, "check");
  await onCleanCheckout(job, task.base.commit, signal, async (run) => {
    const outcome = await run(task.check ?? "true");
    await shareCache(backend, spec, checkWorkspaceOf(ids.execution), signal);
    return { ...outcome, outage: undefined };
  });
}

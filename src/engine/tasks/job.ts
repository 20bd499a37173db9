import { Failure } from "../../protocol/failure.ts";
import { isRacing, type KindName, kindOf } from "../../protocol/kinds.ts";
import { childrenOf, isCoordinating } from "../../protocol/plan.ts";
import type { Issue } from "../../protocol/references.ts";
import type { Actor, PullRequest } from "../../protocol/values.ts";
import type { ProposeEnvironment } from "../runtimes/authorize.ts";
import { createRuntimeContext } from "../runtimes/context.ts";
import type { Agent, AgentRuntime } from "../runtimes/runtime.ts";
import { diskFull } from "../services/errors.ts";
import type { Start } from "../services/git/base.ts";
import { isGone } from "../services/git/checkout.ts";
import type { Git } from "../services/git/git.ts";
import type { Services } from "../services/services.ts";
import type { Sandboxes } from "../workspace/sandboxes.ts";
import { type KindTraits, TaskHandle } from "../workspace/task-handle.ts";

export const TITLE_LENGTH = 72;

/** Who sent a command, from which folder, and with which variables. */
export interface Caller {
  actor: Actor;
  cwd: string;
  env: Record<string, string>;
}

/** What a person can ask of some kinds of task and not of others. */
type Action = "act" | "attach" | "edit" | "finish" | "land" | "message" | "rewind" | "switch" | "sync";

/** All that differs between kinds of task. Each kind is one file in `kinds/`. */
export interface TaskKind extends KindTraits {
  /** Where committed work goes: onto the task's own branch, onto its parent's, or no further than the store. */
  destination: "branch" | "parent" | "store";
  /** What it adds to the opening of each session. The system prompt is the same for all, so that they share its cache. */
  briefing(job: Job): Promise<string[]>;
  /** The command that decides whether its work is done. */
  check(job: Job): string | null;
  /** Why its agent cannot propose a set-up or a check, and what to do instead. Left out: it can. */
  fixedEnvironment?: string;
  /** Whether the agent has nothing more to do. */
  hasFinished(job: Job): boolean;
  /** One step of what follows once it has. */
  onFinish(job: Job, signal: AbortSignal): Promise<void> | void;
  /** Whether its agent has to be started again before the person can take their turn. */
  isClosed?(job: Job): boolean;
  /** Why an action does not apply now. It does where this has no entry, or gives null. */
  refusals: Partial<Record<Action, (job: Job) => string | null>>;
  /** A step that needs no agent and goes before any other. Undefined when none is due. */
  ownStep?(job: Job, signal: AbortSignal): Promise<void> | undefined;
  /** Called when it has got a slot in the pool. */
  onAdmit?(job: Job): void;
  /** Called before a message of the person's reaches it. Returns notices for them. */
  beforeMessage?(job: Job): Promise<string[]>;
}

/** Where features take part in a task's life. The wiring supplies them, so that tasks import no feature. */
export interface TaskHooks {
  /** Queues the edits that the person has made in their editor. */
  queueEditorEdits(job: Job, by: Actor): Promise<void>;
  /** A sentence about such edits that the work lacks, or null. */
  unsentEdits(job: Job): Promise<string | null>;
  /** The task's branch has moved to `commit`. Returns a problem to show, or null. */
  afterPublish(job: Job, commit: string): Promise<string | null>;
  fetchPullRequest(repo: Git, name: string, env: Record<string, string>): Promise<Source>;
  fetchIssues(repo: Git, request: IssueRequest): Promise<NamedIssues>;
}

export interface IssueRequest {
  goal: string;
  env: Record<string, string>;
  /** In characters, for all of them. */
  room: number;
  mask: (text: string) => string;
}

export interface NamedIssues {
  issues: Issue[];
  /** The one that the task is about. */
  subject?: Pick<Issue, "name" | "title">;
  notices: string[];
}

export interface Source extends Start {
  /** For the person and the agent. */
  name: string;
  /** The open pull request that the work goes back to. */
  pullRequest?: PullRequest;
  /** It may hold a stranger's code, which must not run with the person's secrets. */
  isUntrusted?: boolean;
  notices?: string[];
}

/** What the scheduler offers to the code that it drives. */
export interface Jobs {
  readonly hooks: TaskHooks;
  jobOf(task: string): Job;
  /** Call after a task may have become queued. */
  wake(job: Job): void;
  /** Stops the reply or command in flight, and gives the calls behind it a result without running them. */
  interrupt(job: Job, why: string): void;
  /** Ends a wait, such as for a slot or a retry, but lets a reply or command in flight finish. */
  stopWaiting(job: Job): void;
  /** Begins no further step of the job until `release`. `stepEnded` resolves when the one in flight is over. */
  holdSteps(job: Job): { stepEnded: Promise<void>; release: () => void };
  /** Resolves when the job's last step is over and its workspace has been put to rest. */
  idle(job: Job): Promise<void>;
}

export interface JobParts {
  services: Services;
  sandboxes: Sandboxes;
  scheduler: Jobs;
  proposeEnvironment: (job: Job, ...call: Parameters<ProposeEnvironment>) => ReturnType<ProposeEnvironment>;
  runtime: AgentRuntime;
  kinds: Record<KindName, TaskKind>;
}

/** A task as the scheduler runs it: its handle, with its kind and its agent. */
export class Job extends TaskHandle {
  readonly scheduler: Jobs;
  readonly agent: Agent;
  /** What the agent has been told that its finished work lacks. A restart forgets it, which costs one more reminder. */
  readonly reminded = new Set<string>();
  /** Where the journal was when a fault of the sandbox or the engine last paused the task. */
  brokeDownAt = 0;
  readonly #kinds: JobParts["kinds"];

  constructor(
    { services, sandboxes, scheduler, proposeEnvironment, runtime, kinds }: JobParts,
    task: string,
  ) {
    const parent = services.journal.state.tasks[task]?.parent;
    super(services, sandboxes, task, parent ? scheduler.jobOf(parent) : undefined);
    this.scheduler = scheduler;
    this.#kinds = kinds;
    const briefing = (): Promise<string[]> => this.kind.briefing(this);
    const propose: ProposeEnvironment = (proposal, signal) => proposeEnvironment(this, proposal, signal);
    this.agent = runtime.createAgent(createRuntimeContext(this, briefing, propose, () => this.#wake()));
  }

  get kind(): TaskKind {
    return this.#kinds[kindOf(this.task)];
  }

  /** This job and, while its plan runs, those of its open subtasks. A cancelled one counts only if the whole task is. */
  get withSubtasks(): Job[] {
    const { task, journal, scheduler } = this;
    // A race goes on without an attempt that failed, unless all did.
    const ended = isRacing(task) ? ["cancelled", "failed"] : ["cancelled"];
    const open = (isCoordinating(task) ? childrenOf(journal.state, task) : []).filter(
      ({ state }) => state !== "done" && (!ended.includes(state) || state === task.state),
    );
    return [this, ...open.map(({ id }) => scheduler.jobOf(id))];
  }

  /** The jobs that a message to this one reaches. It sends ended attempts back to work, but for those that were cancelled. */
  get audience(): Job[] {
    const { task, journal, scheduler } = this;
    const attempts = isRacing(task) ? childrenOf(journal.state, task) : [];
    const ended = attempts.filter(({ state }) => state === "done" || state === "failed");
    return [...new Set([...this.withSubtasks, ...ended.map(({ id }) => scheduler.jobOf(id))])];
  }

  /** What on this machine keeps the task from taking any step, and how to clear it. */
  get obstacle(): string | null {
    const { journal, folders, project, root } = this;
    if (!journal.reserve.hasRoom()) return diskFull(folders.state);
    if (!isGone(project.root)) return null;
    return `The repository ${project.root} is gone. The work is kept: see \`pitwall diff ${root.alias}\`. Go to where you moved it, or to a new clone, and its tasks follow.`;
  }

  assertNoObstacle(): void {
    const { obstacle } = this;
    if (obstacle !== null) throw new Failure(obstacle);
  }

  /** Throws unless the task's kind allows the action now. */
  assertAllows(action: Action): void {
    const refusal = this.kind.refusals[action]?.(this);
    if (refusal) throw new Failure(refusal);
  }

  stopStep(why: string): Promise<void> {
    this.scheduler.interrupt(this, why);
    return this.scheduler.idle(this);
  }

  #wake(): void {
    if (this.task.state !== "waiting" || this.approvals.length > 0) return;
    this.journal.append(this.moved("queued", null));
    this.scheduler.wake(this);
  }
}

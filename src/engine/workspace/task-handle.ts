import type { NewEvent } from "../../protocol/events.ts";
import { ownerOf } from "../../protocol/plan.ts";
import { DEFAULT_PROVIDER } from "../../protocol/providers.ts";
import {
  type Approval,
  approvalsOf,
  canMove,
  type Execution,
  type Project,
  type RuntimeSession,
  type Task,
  type TaskState,
  type Wait,
} from "../../protocol/state.ts";
import type { Actor } from "../../protocol/values.ts";
import type { Clock } from "../base/clock.ts";
import type { Folders } from "../base/folders.ts";
import { Git } from "../services/git/git.ts";
import { Store } from "../services/git/store.ts";
import type { Journal } from "../services/journal/journal.ts";
import type { Memory } from "../services/memory-snapshots.ts";
import { hasKey, type Keyring } from "../services/model/keyring.ts";
import type { Models } from "../services/model/models.ts";
import { tagged } from "../services/model/messages.ts";
import type { Policy } from "../services/policy/judge.ts";
import type { Secrets } from "../services/secrets/secrets.ts";
import type { Services } from "../services/services.ts";
import { Retries } from "./retries.ts";
import type { Sandboxes } from "./sandboxes.ts";
import { Workspace } from "./workspace.ts";

/** Who the task's agent is for now: the one that writes a plan, or one that does the work. */
type Role = "initializer" | "coder";

/** What the layers below `tasks` need to know of a task's kind. */
export interface KindTraits {
  /** The agent may only use tools that read. Such a task has no services and no check, and lands nothing. */
  readOnly: boolean;
  /**
   * While the task waits for the person, its sandbox is kept outside the pool, or gives way to tasks that queue:
   * after a grace period, or at once.
   */
  whileWaiting: "keep" | "yield-later" | "yield";
  /** Nobody is there to ask about its check, so where it would have to, it fails. */
  unattended?: boolean;
  role(task: Task): Role;
  /** The set-up command, if one runs. */
  setup(root: Task): string | null;
}

/** One task's journalled records, its store and its workspace. It cannot schedule work, or reach another task's workspace. */
export abstract class TaskHandle {
  readonly folders: Folders;
  readonly clock: Clock;
  readonly journal: Journal;
  readonly secrets: Secrets;
  readonly keyring: Keyring;
  readonly models: Models;
  readonly memory: Memory;
  readonly sandboxes: Sandboxes;
  readonly store: Store;
  readonly workspace: Workspace;
  readonly retries = new Retries();
  /** The hosts whose refusal the agent has been told of. */
  readonly refusedHosts = new Set<string>();
  readonly #id: string;
  readonly #root: TaskHandle;
  #environment: Record<string, string> | undefined;

  constructor(services: Services, sandboxes: Sandboxes, task: string, root?: TaskHandle) {
    this.folders = services.folders;
    this.clock = services.clock;
    this.journal = services.journal;
    this.secrets = services.secrets;
    this.keyring = services.keyring;
    this.models = services.models;
    this.memory = services.memory;
    this.sandboxes = sandboxes;
    this.#id = task;
    this.#root = root ?? this;
    this.store = new Store(this.folders.state, this.project.id);
    this.workspace = new Workspace(this);
  }

  abstract readonly kind: KindTraits;

  /** Stops the reply or command in flight, and resolves when that step is over. */
  abstract stopStep(why: string): Promise<void>;

  get task(): Task {
    return required(this.journal.state.tasks[this.#id]);
  }

  /** The task itself, or for a subtask or an attempt the one that it is part of. */
  get root(): Task {
    return this.#root.task;
  }

  get owner(): Task {
    return ownerOf(this.journal.state, this.task);
  }

  get project(): Project {
    return required(this.journal.state.projects[this.task.project]);
  }

  get execution(): Execution {
    return required(this.journal.state.executions[this.ids.execution]);
  }

  get session(): RuntimeSession | undefined {
    return this.journal.state.sessions[this.execution.session ?? ""];
  }

  get approvals(): Approval[] {
    return approvalsOf(this.journal.state, this.task);
  }

  /** For an event about the execution. */
  get ids(): { task: string; execution: string } {
    return { task: this.#id, execution: required(this.task.execution ?? undefined) };
  }

  get sessionIds(): { task: string; execution: string; session: string } {
    return { ...this.ids, session: required(this.session).id };
  }

  get role(): Role {
    return this.kind.role(this.task);
  }

  get setup(): string | null {
    return this.kind.setup(this.root);
  }

  get policy(): Policy {
    const { policy } = this.task.binding;
    return { ...policy, allow: [...policy.allow, ...this.project.allow] };
  }

  /** The person's repository, wherever it is now. */
  get repo(): Git {
    return new Git(this.project.root);
  }

  /** The work is committed, and no message calls the agent back. Telling it of its workspace would only cost a turn and a check. */
  get isSubmitted(): boolean {
    return this.execution.candidate !== null && this.task.messages.length === 0;
  }

  /** The variables of the client that started or resumed the task. After a restart, those of one that has its key. */
  get environment(): Record<string, string> {
    const { model, sandbox } = this.task.binding;
    return (
      (this.#root.#environment ??= this.keyring.environmentWith(model.keyFingerprint)) ?? sandbox.hostEnv
    );
  }

  set environment(env: Record<string, string>) {
    this.#root.#environment = env;
  }

  /** No client holds a key that comes from `model.keyCommand`, so after a restart such a task takes the next caller's variables. */
  adoptEnvironment(env: Record<string, string>): void {
    const { provider = DEFAULT_PROVIDER, keyCommand } = this.task.binding.model;
    if (keyCommand !== null && !hasKey(provider, env)) this.#root.#environment ??= env;
  }

  // These make events, for the caller to append in one write with others.

  /** A change of state, which the transition table must allow. */
  moved(
    state: TaskState,
    reason: string | null,
    by: Actor | null = null,
  ): Extract<NewEvent, { type: "task.moved" }> {
    const { id: task, alias, state: from } = this.task;
    if (!canMove(from, state)) throw new Error(`${alias} cannot go from ${from} to ${state}.`);
    return { type: "task.moved", task, state, reason, by };
  }

  /** The task begins to wait, or waits for something else. */
  waiting(waitsFor: Wait, reason: string, by: Actor | null = null): NewEvent {
    const { id: task, state } = this.task;
    return state === "waiting"
      ? { type: "task.held", task, reason, waitsFor }
      : { ...this.moved("waiting", reason, by), waitsFor };
  }

  /** A message from the engine, for the agent's next turn. */
  message(text: string): NewEvent {
    return { type: "task.notified", task: this.#id, body: this.#messageBody(text) };
  }

  /** One that is not worth a turn, and so waits for another. */
  deferredMessage(text: string): NewEvent {
    return { type: "aside.added", task: this.#id, body: this.#messageBody(text) };
  }

  /** A warning to the person about the work. */
  finding(text: string): NewEvent {
    const { task, owner } = this;
    return {
      type: "task.flagged",
      task: owner.id,
      finding: task === owner ? text : `${task.subtask}: ${text}`,
    };
  }

  /** Begins to close the session. The next one opens from the task's memory. */
  closingSession(cause: NonNullable<RuntimeSession["closingCause"]>, by: Actor | null = null): NewEvent {
    return { type: "compaction.requested", ...this.sessionIds, cause, by };
  }

  // These append.

  tell(text: string): void {
    this.journal.append(this.message(text));
  }

  /** Ends the task's run, in one write with `events`. If the person has stopped it meanwhile, that stands. */
  stop(state: Exclude<TaskState, "waiting">, reason: string | null, ...events: NewEvent[]): void {
    this.journal.append(...events, ...(this.task.state === "running" ? [this.moved(state, reason)] : []));
  }

  /** Like `stop`, for a wait. */
  waitFor(wait: Wait, reason: string, ...events: NewEvent[]): void {
    this.journal.append(...events, ...(this.task.state === "running" ? [this.waiting(wait, reason)] : []));
  }

  pauseFor(problem: string): void {
    this.stop("paused", `${problem} Then run \`pitwall resume ${this.root.alias}\`.`);
  }

  /** Says why a running task makes no progress, or (null) that it does again. */
  hold(reason: string | null): void {
    const { id: task, state, reason: shown } = this.task;
    if (state === "running" && reason !== shown) this.journal.append({ type: "task.held", task, reason });
  }

  #messageBody(text: string): string {
    return this.journal.blobs.put(tagged("pitwall", this.secrets.mask(text)));
  }
}

function required<Row>(row: Row | undefined): Row {
  if (row === undefined) throw new Error("A task's record is missing from the journal's state.");
  return row;
}

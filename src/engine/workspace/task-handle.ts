import type { NewEvent } from "../../protocol/events.ts";
import { rootOf } from "../../protocol/plan.ts";
import {
  type Approval,
  approvalsOf,
  type Execution,
  type Project,
  type RuntimeSession,
  type Task,
} from "../../protocol/state.ts";
import { canMove, type TaskState, type Wait } from "../../protocol/task-states.ts";
import type { Actor } from "../../protocol/values.ts";
import { tagged } from "../runtimes/builtin/context/blocks.ts";
import { Transcript } from "../runtimes/builtin/context/transcript.ts";
import { Course } from "../runtimes/builtin/stuck.ts";
import type { Engine } from "../server/engine.ts";
import { Git } from "../services/git/git.ts";
import { Store } from "../services/git/store.ts";
import { credentialsIn } from "../services/model/keyring.ts";
import type { Policy } from "../services/policy/judge.ts";
import { Retries } from "./retries.ts";
import { Workspace } from "./workspace.ts";

/** A task or subtask as the engine works with it: its current records, and the little that lives only in memory. */
export class Job {
  readonly engine: Engine;
  readonly workspace: Workspace;
  readonly store: Store;
  /** Runs of bad luck. A restart forgets them, which only grants a few more tries. */
  readonly setbacks = {
    failedRequests: 0,
    cutReplies: 0,
    failedCommits: 0,
    lostSandboxes: 0,
    missingPlans: 0,
  };
  readonly retries = new Retries();
  readonly course = new Course();
  /** Those that the agent has been told about. */
  readonly refusedHosts = new Set<string>();
  /** What the agent has been told that its finished work lacks. */
  readonly reminded = new Set<string>();
  /** Ends the keeping warm of the last request's cache. */
  warming = new AbortController();
  readonly #id: string;
  #transcript: Transcript | undefined;
  #environment: Record<string, string> | undefined;

  constructor(engine: Engine, task: string) {
    this.engine = engine;
    this.#id = task;
    this.store = new Store(engine.folders.state, this.project.id);
    this.workspace = new Workspace(this);
  }

  get task(): Task {
    return present(this.engine.journal.state.tasks[this.#id]);
  }

  /** The task itself, or for a subtask the one whose plan it is part of. */
  get root(): Task {
    return rootOf(this.engine.journal.state, this.task);
  }

  get ids(): { task: string; execution: string } {
    return { task: this.#id, execution: present(this.task.execution ?? undefined) };
  }

  get role(): "initializer" | "coder" {
    const stage = this.task.plan?.stage;
    return stage === "drafting" || stage === "proposed" ? "initializer" : "coder";
  }

  /** A plan's own set-up command counts from when it is proposed. A question needs none. */
  get setup(): string | null {
    const { plan, binding, mode } = this.root;
    if (mode === "question") return null;
    return (plan?.stage === "drafting" ? null : plan?.setup) ?? binding.setup;
  }

  get project(): Project {
    return present(this.engine.journal.state.projects[this.task.project]);
  }

  /** The person's repository, wherever it is now. */
  get repo(): Git {
    return new Git(this.project.root);
  }

  get execution(): Execution {
    return present(this.engine.journal.state.executions[this.ids.execution]);
  }

  get session(): RuntimeSession | undefined {
    return this.engine.journal.state.sessions[this.execution.session ?? ""];
  }

  get sessionIds(): { task: string; execution: string; session: string } {
    return { ...this.ids, session: present(this.session).id };
  }

  get transcript(): Transcript {
    const session = present(this.session);
    if (this.#transcript?.session !== session.id)
      this.#transcript = new Transcript(this.engine.journal, this.ids.task, session);
    return this.#transcript;
  }

  get approvals(): Approval[] {
    return approvalsOf(this.engine.journal.state, this.task);
  }

  /** The variables of the client that started or resumed the task. After a restart, those of one that has its key. */
  get environment(): Record<string, string> {
    const { model, sandbox } = this.task.binding;
    return (
      (this.#rootJob.#environment ??= this.engine.keyring.environmentWith(model.keyFingerprint)) ??
      sandbox.hostEnv
    );
  }

  /** A task whose key comes from a command has no holder of that key, so after a restart it takes whoever carries it on. */
  adopt(env: Record<string, string>): void {
    if (this.task.binding.model.keyCommand !== null && !credentialsIn(env))
      this.#rootJob.#environment ??= env;
  }

  set environment(env: Record<string, string>) {
    this.#rootJob.#environment = env;
  }

  get #rootJob(): Job {
    return this.engine.scheduler.jobOf(this.root.id);
  }

  get policy(): Policy {
    const { policy } = this.task.binding;
    return { ...policy, allow: [...policy.allow, ...this.project.allow] };
  }

  /** Frees the transcript's memory. It is read again from the journal when needed. */
  forgetTranscript(): void {
    this.#transcript = undefined;
  }

  /** The event for a change of state that the transition table allows. */
  moved(
    state: TaskState,
    reason: string | null,
    by: Actor | null = null,
  ): Extract<NewEvent, { type: "task.moved" }> {
    const { id: task, alias, state: from } = this.task;
    if (!canMove(from, state)) throw new Error(`${alias} cannot go from ${from} to ${state}.`);
    return { type: "task.moved", task, state, reason, by };
  }

  /** The event by which the task begins to wait, or waits for something else. */
  waiting(waitsFor: Wait, reason: string, by: Actor | null = null): NewEvent {
    const { id: task, state } = this.task;
    return state === "waiting"
      ? { type: "task.held", task, reason, waitsFor }
      : { ...this.moved("waiting", reason, by), waitsFor };
  }

  /** Like `stop`, for a wait. */
  waitFor(wait: Wait, reason: string, ...events: NewEvent[]): void {
    const isRunning = this.task.state === "running";
    this.engine.journal.append(...events, ...(isRunning ? [this.waiting(wait, reason)] : []));
  }

  /** Ends the task's run, in one write with `events`. If the person has stopped it meanwhile, that stands. */
  stop(state: Exclude<TaskState, "waiting">, reason: string | null, ...events: NewEvent[]): void {
    this.engine.journal.append(
      ...events,
      ...(this.task.state === "running" ? [this.moved(state, reason)] : []),
    );
  }

  pauseFor(problem: string): void {
    this.stop("paused", `${problem} Then run \`pitwall resume ${this.root.alias}\`.`);
  }

  /** Says why a running task makes no progress, or (null) that it does again. */
  hold(reason: string | null): void {
    const { id: task, state, reason: current } = this.task;
    if (state === "running" && reason !== current)
      this.engine.journal.append({ type: "task.held", task, reason });
  }

  /** The event that queues news for the agent's next turn. */
  notice(text: string): NewEvent {
    return {
      type: "task.notified",
      task: this.ids.task,
      body: this.engine.journal.blobs.put(tagged("pitwall", this.engine.secrets.mask(text))),
    };
  }

  /** The event that tells the person something about the work. */
  finding(text: string): NewEvent {
    const { subtask } = this.task;
    return {
      type: "task.flagged",
      task: this.root.id,
      finding: subtask === null ? text : `${subtask}: ${text}`,
    };
  }

  notify(text: string): void {
    this.engine.journal.append(this.notice(text));
  }
}

function present<Row>(row: Row | undefined): Row {
  if (row === undefined) throw new Error("A job's record is missing from the journal's state.");
  return row;
}

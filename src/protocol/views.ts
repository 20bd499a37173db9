import { type AttemptView, attemptViews } from "./attempts.ts";
import type { Spent } from "./budget.ts";
import type { ChangedTests } from "./changed-tests.ts";
import type { EventOf } from "./events.ts";
import { agentNameOf, type Program } from "./hosted.ts";
import { type KindName, kindOf, type TaskMode } from "./kinds.ts";
import { changedNothing } from "./landing.ts";
import { modelOf } from "./models.ts";
import { type Comparison, NOTHING_TO_COMPARE } from "./overlaps.ts";
import { rootOf, type SubtaskView, subtaskViews } from "./plan.ts";
import type { ProviderName } from "./providers.ts";
import { type Approval, baselineOf, type State, type Task, type TaskState, type Wait } from "./state.ts";
import { isMetered, terminalOf } from "./terminal.ts";
import {
  type ApprovalMode,
  type Attachments,
  Baseline,
  type Binding,
  Budget,
  type CacheMiss,
  type Note,
  NoteScope,
  type ProjectCommands,
  type Usage,
} from "./values.ts";

// What `--json` prints. Programs rely on these shapes: add to them, and never change or remove a field.

/** What codes for a task now. */
export interface ModelView {
  /** The named agent. */
  agent: string;
  /** What it runs: a shipped program, or `custom` for a command of its own. Null for the built-in loop. */
  program: Program["name"] | null;
  /** The program shows its own interface, and chooses its model there. */
  terminal: boolean;
  provider: ProviderName;
  model: string;
  /** That is the fallback, which has taken over during an outage. */
  onFallback: boolean;
}

export interface TaskView extends ModelView, Comparison {
  id: string;
  /** The global id, as in the commit trailers. */
  uid: string;
  goal: string;
  title: string;
  state: TaskState;
  /** Why it is waiting, paused, failed or held up. */
  reason: string | null;
  /** Null unless the state is `waiting`. */
  waitsFor: Wait | null;
  /** The agent's report. */
  result: string | null;
  /** The engine ran the check on this work, and it passed. */
  verified: boolean;
  /** Only where the check was not run again: when it had passed on the same files. */
  passReusedFrom?: string;
  branch: string;
  usage: Usage;
  /** False while its agent runs on its own sign-in: `usage` then counts nothing, and no budget holds. */
  metered: boolean;
  mode: TaskMode;
  kind: KindName;
  project: string;
  check: string | null;
  /** How the set-up and the check fare on the starting commit. Null until that is known. */
  baseline: Baseline | null;
  /** The folder of the monorepo's package in which it was started. */
  package: string | null;
  /** Null for an agent in its own interface, to which none applies. */
  approvals: ApprovalMode | null;
  sandbox: string;
  /** The sandbox can bypass the proxy, though it should not. */
  networkOpen: boolean;
  /** The latest accepted work. */
  commit: string | null;
  landed: boolean;
  /** It is done, and has nothing to land. */
  changedNothing: boolean;
  /** pitwall has made `branch` in the person's repository, and has not removed it. */
  hasBranch: boolean;
  /** Its address. */
  pullRequest: string | null;
  /** Only from `status`, for a task that has yet to land. */
  drift?: Drift;
  archived: boolean;
  /** What to know before trusting the work: flaky checks, deleted tests and the like. */
  findings: string[];
  /** Changes to existing tests that wait for the person to accept them. */
  changedTests: ChangedTests | null;
  /** The plan. Empty for a task without one. */
  subtasks: SubtaskView[];
  /** Best first. Empty for a task without any. */
  attempts: AttemptView[];
  createdAt: string;
  updatedAt: string;
}

export interface ApprovalView extends Pick<
  Approval,
  "kind" | "subject" | "detail" | "reason" | "cwd" | "always" | "options" | "reasoning"
> {
  id: string;
  task: string;
  subtask: string | null;
  /** For an environment: whether allowing it holds for the whole project. */
  forProject?: boolean;
}

/** A message that was taken back, with what it takes to send it again. */
export interface TakenBack extends Required<Attachments> {
  text: string;
}

/** What a task carries from one context window to the next. */
export interface MemorySnapshot {
  version: 1;
  /** The journal event that this snapshot reaches. */
  seq: number;
  goal: string;
  /** The person's messages, word for word, the latest last. */
  instructions: string[];
  changedFiles: string[];
  lastCheck: { command: string; passed: boolean; output: string } | null;
  lastWords: string | null;
  notes: Note[];
  /** The model's own, from the latest compaction that gave one. It is the one part that may be wrong. */
  summary: string | null;
}

/** What a task started in the client's folder would start from. */
export interface ProjectView {
  root: string;
  name: string;
  branch: string | null;
  /** How many files have uncommitted changes. */
  uncommitted: number;
  setup: string | null;
  check: string | null;
  /** Those of the two that the person has accepted from an agent, and no config holds. */
  accepted: ProjectCommands;
  /** Which of the two failed on the latest task's starting commit. */
  failing: Baseline["failed"];
  approvals: ApprovalMode;
  provider: ProviderName;
  /** A config names the provider. Otherwise it is the default, and a client may offer another. */
  providerIsConfigured: boolean;
  /** Those for which the client's variables hold a key. */
  providersWithKeys: ProviderName[];
  /** Empty when the provider has no default, and no config names one. */
  model: string;
  /** Those whose price is known. */
  models: string[];
  budgets: Binding["budgets"];
  maxAgents: number;
  /** The client has a key for the provider, the config a command that gives one, or the provider may do without. */
  hasKey: boolean;
  /** What the project's config would widen, and whether the person has trusted this content. */
  config: { widenings: string[]; trusted: boolean; digest: string };
}

export function taskView(state: State, task: Task, comparison = NOTHING_TO_COMPARE): TaskView {
  const { goal, title, reason, result, verified, branch, usage, check, binding } = task;
  return {
    id: task.alias,
    uid: task.id,
    ...{ goal, title, state: task.state, reason, result, verified, branch, usage },
    ...(verified && task.passReusedFrom && { passReusedFrom: new Date(task.passReusedFrom).toISOString() }),
    metered: isMetered(task),
    waitsFor: task.waitsFor,
    mode: task.mode,
    kind: kindOf(task),
    project: state.projects[task.project]?.root ?? "",
    check,
    // Parsing leaves out what only the engine needs.
    baseline: Baseline.safeParse(baselineOf(task)).data ?? null,
    package: task.package?.folder ?? null,
    approvals: terminalOf(binding) ? null : binding.policy.mode,
    ...modelView(task),
    sandbox: binding.sandbox.backend,
    networkOpen: task.networkOpen ?? false,
    commit: task.head,
    landed: task.head !== null && task.landed === task.head,
    changedNothing: changedNothing(task),
    hasBranch: task.exported !== null,
    archived: task.archived === true,
    pullRequest: task.pullRequest?.url ?? null,
    ...comparison,
    findings: task.findings,
    changedTests: task.changedTests,
    subtasks: subtaskViews(state, task),
    attempts: attemptViews(state, task),
    createdAt: new Date(task.createdAt).toISOString(),
    updatedAt: new Date(task.updatedAt).toISOString(),
  };
}

export function modelView({ binding }: Task): ModelView {
  const { provider, name: model } = modelOf(binding.model, "coder");
  const { name: program = null, terminal = false } = binding.agent?.program ?? {};
  const onFallback = binding.model.outage?.roles.includes("coder") ?? false;
  return { agent: agentNameOf(binding), program, terminal, provider, model, onFallback };
}

export function approvalView(state: State, approval: Approval): ApprovalView {
  const { alias: id, kind, subject, detail, reason, cwd, always } = approval;
  const asker = state.tasks[approval.task];
  return {
    id,
    task: asker ? rootOf(state, asker).alias : "",
    subtask: asker?.subtask ?? null,
    kind,
    subject,
    reason,
    detail,
    cwd,
    always,
    ...(approval.reasoning && { reasoning: approval.reasoning }),
    ...(approval.options && { options: approval.options }),
    ...(approval.environment && { forProject: approval.environment.forProject }),
  };
}

/** `notices` are things that the person should know, though the command worked. */
export interface TaskOutcome {
  task: TaskView;
  notices: string[];
}

export interface Drift {
  /** How many commits `of` has that the task lacks, as far as this machine has fetched them. */
  behind: number;
  of: string;
}

export interface CostReport {
  /** Null for a whole project. */
  task: string | null;
  /** Only for one task. */
  on?: ModelView;
  usage: Usage;
  /** The share of prompt tokens that was read from the cache. */
  hitRate: number;
  /** Against sending the same requests with no cache. Null when a price is not known. */
  savedUsd: number | null;
  misses: (CacheMiss & { task: string; at: string })[];
  /** The part of `usage` that went to the helpers of `explore` calls, if there were any. */
  helpers?: { count: number; requests: number; usage: Usage };
}

export interface ContextReport {
  task: string;
  tokens: number;
  maxTokens: number;
  /** How many context windows the task has had. */
  window: number;
  /** Estimates, largest first. */
  parts: { name: string; tokens: number }[];
}

export interface BudgetReport {
  task: string | null;
  budget: Budget;
  spent: Spent;
}

export interface Checkpoint {
  number: number;
  commit: string;
  /** What had last changed the files. */
  after: string;
  at: string;
}

/** The latest run of a task's or a subtask's check. */
export interface CheckRun {
  task: string;
  command: string;
  outcome: EventOf<"check.finished">["outcome"];
  output: string;
}

export type ScopedNote = Note & { scope: NoteScope };

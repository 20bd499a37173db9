import type { Race } from "./attempts.ts";
import type { RecentSpending, Spent } from "./budget.ts";
import type { ChangedTests } from "./changed-tests.ts";
import type { Review } from "./changes.ts";
import type { EvalPart, EvalRun } from "./evals.ts";
import type { EventOf } from "./events.ts";
import type { TaskMode } from "./kinds.ts";
import type { Landing } from "./landing.ts";
import type { Plan } from "./plan.ts";
import type { Proof } from "./proof.ts";
import type { References } from "./references.ts";
import type { Report } from "./report.ts";
import type {
  ApprovalMode,
  ApprovalRequest,
  Base,
  Baseline,
  Bill,
  Binding,
  BudgetChange,
  Incoming,
  Package,
  ProjectCommands,
  PullRequest,
  Usage,
} from "./values.ts";

// Person -> Project -> Task -> Execution -> RuntimeSession. Tables are keyed by global id.

export const TASK_STATES = ["queued", "running", "waiting", "paused", "done", "failed", "cancelled"] as const;

export type TaskState = (typeof TASK_STATES)[number];

/**
 * What a task in the state `waiting` waits for: the answer to an approval, the person's turn in a pairing task,
 * an instruction after an interrupt, one of its subtasks or attempts, or the pick of an attempt. Its `reason` says the same in words, for display only.
 */
export const WAITS = ["approval", "turn", "instruction", "subtask", "pick"] as const;

export type Wait = (typeof WAITS)[number];

/** Every way back to work leads through `queued`, where a task gets its place in the pool. */
const TRANSITIONS: Record<TaskState, readonly TaskState[]> = {
  queued: ["running", "waiting", "paused", "cancelled"],
  running: ["waiting", "paused", "done", "failed", "cancelled"],
  waiting: ["queued", "paused", "cancelled"],
  paused: ["queued", "cancelled"],
  done: ["queued"],
  failed: ["queued"],
  cancelled: ["queued"],
};

export interface Person {
  id: string;
  name: string;
}

export interface Project {
  id: string;
  person: string;
  root: string;
  name: string;
  trustedConfig: string | null;
  /** Rules and hosts that the person saved by answering "always". */
  allow: string[];
  hosts: string[];
  /** Commands that the person has accepted. Each holds while the configs still say what it `replaces`. */
  environment?: Partial<Record<keyof ProjectCommands, { command: string; replaces?: string | null }>>;
}

/** The person's objective. It ends as done, failed or cancelled, and a new message reopens it. */
export interface Task {
  id: string;
  /** The short local name, such as `t3`. */
  alias: string;
  project: string;
  goal: string;
  title: string;
  state: TaskState;
  /** For display. No code reads it. */
  reason: string | null;
  /** Null unless the state is `waiting`. */
  waitsFor: Wait | null;
  /** While it is paused at its agent's usage limit. */
  successors?: EventOf<"task.moved">["successors"];
  check: string | null;
  checkIsDefault: boolean;
  /** It started from a stranger's code, and gets no `.worktreeinclude` files or `sandbox.env` variables. Nor do its subtasks. */
  withoutSecrets?: boolean;
  /** `check` is the package's while the work stays inside it, and else `projectCheck`. */
  package?: Package & { projectCheck: string | null };
  /** A set-up that the person has accepted for this task alone. */
  setup?: string;
  /** With `tell`, the agent has yet to hear of it. */
  baseline?: Baseline & { tell: boolean };
  references?: References;
  /** An eval's task is archived from its start. */
  eval?: EvalPart;
  mode: TaskMode;
  /** The person has asked a pairing task to finish, and has sent no instruction since. */
  finishing: boolean;
  plan: Plan | null;
  race?: Race;
  /** For a subtask or an attempt: the task that it is part of, and its id there. */
  parent: string | null;
  subtask: string | null;
  isAttempt?: boolean;
  /** Whether the new tests of some commit of its work fail without it. */
  proof?: Proof;
  /** For each rewind: the events between these two are undone. Read it with `isUndone`. */
  rewinds?: { to: number; seq: number }[];
  findings: string[];
  /** Its sandbox can bypass the proxy, as in a cluster that enforces no NetworkPolicy. */
  networkOpen?: boolean;
  /** How often the agent has been found stuck since the person's last instruction, and at which turn. */
  stuck: { times: number; turn: number } | null;
  /** The blob of guides and memory that every window of the task opens with. */
  projectPart: string | null;
  /** The person's commit that the work was asked to merge. */
  merging: string | null;
  /** Where the checks' scripts and tests are as the person last had or accepted them. Null: at the start. */
  scriptsFrom: string | null;
  /** The work's last pass is that of an earlier run on the same files, made at this time. */
  passReusedFrom?: number;
  /** The work is not verified until the person accepts these. */
  changedTests: ChangedTests | null;
  approvals: ApprovalMode | null;
  branch: string;
  base: Base;
  binding: Binding;
  /** A planned task's includes its subtasks'. */
  usage: Usage;
  savedUsd: number;
  /** Limits that the person has set or lifted for this task alone. */
  budget: BudgetChange;
  spent: Spent;
  /** The person's answers about hosts. */
  hosts: Record<string, "allowed" | "denied">;
  /** The latest execution. */
  execution: string | null;
  /** What is queued for the agent: the person's instructions and images, and the engine's notes. */
  messages: { kind: "instruction" | "image" | "note"; body: string }[];
  /** The events of messages that the person has taken back. */
  takenBack?: number[];
  /** The agent's report and what it said of each repair. Before it has one, its latest reply. */
  result: string | null;
  report?: Report;
  /** Read it with `reviewOf`. */
  review?: Review;
  /** The latest accepted work, in the engine's store. */
  head: string | null;
  verified: boolean;
  /** Where pitwall last put the task's branch in the person's repository. Null while there is none. */
  exported: string | null;
  exportTried: string | null;
  /** The `head` that was last landed, and the commit that the person's branch was at afterwards. */
  landed: string | null;
  landedAs: string | null;
  /** Those that are not undone, oldest first. */
  landings?: Landing[];
  /** Off the default lists, from when it lands or is archived until it is reopened. */
  archived?: boolean;
  /** A removed task is archived too, and is only kept for its cost and its alias. */
  removal?: "started" | "finished";
  /** Work from outside that has yet to join the agent's, oldest first. */
  incoming?: Incoming[];
  /** Notes that are not worth a turn, and are queued with the next message. */
  deferredMessages?: string[];
  pullRequest?: PullRequest;
  pushWhenDone?: boolean;
  /** A change to the person's repository whose outcome is not yet known. */
  intent:
    | { kind: "export" | "push"; commit: string }
    | ({ kind: "land" } & Landing)
    | { kind: "undo"; commit: string; into: string }
    | null;
  createdAt: number;
  updatedAt: number;
}

/** An effect that has begun and not ended. */
export interface Step {
  kind: "setup" | "model" | "tool" | "check";
  /** The command or the call in a line; empty for an agent's turn. */
  label: string;
  since: number;
}

/** One agent's attempt, with its own workspace and sandbox. */
export interface Execution {
  id: string;
  task: string;
  /** The latest session. */
  session: string | null;
  workspaceName: string | null;
  workspace: "empty" | "cloned" | "ready";
  /** Where the last call left the shell. */
  cwd: string | null;
  checkpoint: string | null;
  /** Files may have changed since the checkpoint. */
  dirty: boolean;
  step: Step | null;
  /** A hosted agent's requests that have no outcome yet. */
  requests?: Pick<EventOf<"gateway.requested">, "request" | "model" | "estimate">[];
  /** A person holds the shell. */
  attached: boolean;
  /** Finished work on its way to the branch. */
  candidate: { commit: string; verdict: "passed" | "excused" | null } | null;
  /** What the person has let pass, for this candidate. */
  waiver: ApprovalRequest["waives"] | null;
  /** The workspace has yet to be brought to `checkpoint`. */
  stale: boolean;
  /** Files that the last merge left with conflict markers. */
  conflicts: string[];
  /** Failed checks since the person last sent the task back to work. */
  checkFailures: number;
}

/** A context window's life. `wrapping-up` answers the calls that are still open; a new session follows `closed`. */
export type SessionPhase = "working" | "wrapping-up" | "summarising" | "closed";

export interface OpenCall {
  id: string;
  name: string;
  summary: string;
  /** The person's answer, once there is one. */
  answer: { allowed: boolean; reason: string | null; cwd: string | null } | null;
  /** Calls that only read may run together. */
  running?: boolean;
  /** How many later calls have their results already. */
  overtaken?: number;
  /** For an `explore` call, once its helper has started. */
  helper?: Helper;
}

export interface Helper {
  startSeq: number;
  /** The summaries of its latest calls. */
  doing: string[];
  /** The estimated cost of its request in flight. */
  inFlight: Bill | null;
}

/** One context window. It owns its transcript, model and agent version, and outlives a restart. */
export interface RuntimeSession {
  id: string;
  execution: string;
  model: string;
  agentVersion: string;
  /** For a hosted agent's: its program's name, and that program's id for the session. */
  program?: string;
  programId?: string;
  /** Why the window before it ended. */
  cause: EventOf<"session.started">["cause"];
  startSeq: number;
  projectPart: string;
  phase: SessionPhase;
  closingCause: EventOf<"compaction.requested">["cause"] | null;
  turns: number;
  /** The size of the first request. */
  openingTokens: number;
  /** What the service has cached of this session, and when it was last read or written. */
  cachedTokens: number;
  cacheUsedAt: number;
  /** The size of the last request plus its reply. */
  contextTokens: number;
  /** The last reply's calls that have no result yet, in order. */
  calls: OpenCall[];
  /** Blocks that open the next user message: the session's opening, or tool results. */
  unsent: string[];
  /** The last reply said that the work is finished. */
  final: boolean;
}

export interface Approval extends ApprovalRequest {
  task: string;
  requestedAt: number;
}

export interface State {
  /** The number of the last event folded in. */
  seq: number;
  /** How many of each were ever made, for aliases. */
  counts: { tasks: number; approvals: number };
  spending: RecentSpending;
  people: Record<string, Person>;
  projects: Record<string, Project>;
  tasks: Record<string, Task>;
  executions: Record<string, Execution>;
  sessions: Record<string, RuntimeSession>;
  /** Only those that wait for an answer, oldest first. */
  approvals: Record<string, Approval>;
  evals: Record<string, EvalRun>;
}

/** Change this with the shape of State or the meaning of the reducer: stored snapshots are then folded anew. */
export const FOLD_VERSION = "0.2.0";

export const EMPTY_STATE: State = {
  seq: 0,
  counts: { tasks: 0, approvals: 0 },
  spending: {},
  people: {},
  projects: {},
  tasks: {},
  executions: {},
  sessions: {},
  approvals: {},
  evals: {},
};

export function canMove(from: TaskState, to: TaskState): boolean {
  return TRANSITIONS[from].includes(to);
}

/** The engine carries the task on by itself. */
export function isActive(state: TaskState): boolean {
  return state === "queued" || state === "running";
}

export function isFinished(state: TaskState): boolean {
  return state === "done" || state === "failed" || state === "cancelled";
}

export function executionOf(state: State, task: Task): Execution | undefined {
  return task.execution === null ? undefined : state.executions[task.execution];
}

export function sessionOf(state: State, task: Task): RuntimeSession | undefined {
  const id = executionOf(state, task)?.session;
  return id ? state.sessions[id] : undefined;
}

export function runningCalls(session: RuntimeSession | undefined): OpenCall[] {
  return session?.calls.filter(({ running }) => running) ?? [];
}

/** While a helper runs, so do only calls that read. Stopping those leaves nothing unknown. */
export function isExploring(session: RuntimeSession | undefined): boolean {
  return runningCalls(session).some(({ helper }) => helper);
}

/** What is known of the task's starting commit, unless that or its check has changed since. */
export function baselineOf({ baseline, base, check }: Task): Task["baseline"] {
  return baseline && baseline.commit === base.commit && baseline.check === check ? baseline : undefined;
}

/** The approvals that the task waits for. */
export function approvalsOf(state: State, task: Task): Approval[] {
  return Object.values(state.approvals).filter(
    (approval) => approval.task === task.id && approval.kind !== "memory",
  );
}

import { z } from "zod";
import { Evidence } from "./attempts.ts";
import { ReviewComment, Sides } from "./changes.ts";
import { event, ofExecution, ofTask } from "./define-event.ts";
import { EvalPart, EvalResult, EvalSetup } from "./evals.ts";
import { Successor } from "./hosted.ts";
import { TASK_MODES } from "./kinds.ts";
import { Proof, Trial } from "./proof.ts";
import { References } from "./references.ts";
import { SESSION_EVENTS } from "./session-events.ts";
import { TASK_STATES, WAITS } from "./state.ts";
import {
  Actor,
  ApprovalMode,
  ApprovalRequest,
  Base,
  Baseline,
  Binding,
  BlobId,
  Budget,
  BudgetChange,
  CommitId,
  ConfiguredCommands,
  Id,
  Incoming,
  Note,
  Package,
  PlanDraft,
  ProjectCommands,
  PullRequest,
  Subtask,
} from "./values.ts";

const verdict = {
  outcome: z.enum(["passed", "failed", "interrupted"]),
  exitCode: z.number().nullable(),
  body: BlobId,
};
export const NewEvent = z.discriminatedUnion("type", [
  event("person.added", { person: Id, name: z.string() }),
  event("project.added", { project: Id, person: Id, root: z.string(), name: z.string() }),
  event("project.moved", { project: Id, root: z.string(), name: z.string() }),
  /** The person accepted this content of the project's config. */
  event("project.trusted", { project: Id, digest: z.string(), by: Actor }),
  /** The person accepted these for the project, in place of what the configs say now. */
  event("project.environment_accepted", {
    project: Id,
    commands: ProjectCommands,
    replaces: ConfiguredCommands,
    by: Actor,
  }),
  /** A rule or host that "always" had saved is taken back. */
  event("policy.forgotten", { project: Id, rule: z.string(), by: Actor }),

  /** Also when the run is resumed, with the budget that holds from then on. */
  event("eval.started", { run: EvalSetup, by: Actor }),
  event("eval.graded", { run: Id, result: EvalResult }),

  event("task.created", {
    ...ofTask,
    alias: z.string(),
    project: Id,
    goal: z.string(),
    title: z.string(),
    check: z.string().nullable(),
    /** The mode asked for with the task, which outranks the config's. */
    approvals: ApprovalMode.nullable(),
    budget: Budget,
    branch: z.string(),
    base: Base,
    binding: Binding,
    /** The check came from the config or was detected, so nobody has said that it can pass. */
    checkIsDefault: z.boolean(),
    /** It starts from a stranger's code, and gets no `.worktreeinclude` files or `sandbox.env` variables. */
    withoutSecrets: z.boolean().optional(),
    package: Package.optional(),
    references: References.optional(),
    eval: EvalPart.optional(),
    planned: z.boolean(),
    mode: z.enum(TASK_MODES).optional(),
    /** For a subtask or an attempt: the task that it is part of, and its id there. */
    parent: Id.nullable(),
    subtask: z.string().nullable(),
    isAttempt: z.boolean().optional(),
    by: Actor.nullable(),
  }),
  event("task.switched", { ...ofTask, mode: z.enum(TASK_MODES), by: Actor }),
  /** A question becomes a task that changes code. */
  event("task.converted", {
    ...ofTask,
    mode: z.enum(TASK_MODES),
    title: z.string(),
    check: z.string().nullable(),
    checkIsDefault: z.boolean(),
    by: Actor,
  }),
  /** The person wants a pairing task's work committed and checked. */
  event("finish.requested", { ...ofTask, by: Actor }),
  event("image.attached", { ...ofTask, body: BlobId, name: z.string(), relayed: z.boolean() }),
  /** The person typed these, so `web_fetch` may read them. */
  event("addresses.typed", { ...ofTask, addresses: z.array(z.string()), by: Actor }),
  /** `handedOverBy`: this person has given the task to another agent. */
  event("task.bound", { ...ofTask, binding: Binding, handedOverBy: Actor.optional() }),
  /** The mode outranks the config's from here on. `relayed` marks a subtask's copy. */
  event("task.approvals_changed", { ...ofTask, mode: ApprovalMode, by: Actor, relayed: z.boolean() }),
  event("task.check_changed", { ...ofTask, check: z.string(), by: Actor }),
  /** `own` ones hold for this task alone. With `setsUp`, the new set-up runs in its workspace next. */
  event("environment.changed", {
    ...ofTask,
    commands: ProjectCommands,
    own: z.boolean(),
    setsUp: z.boolean(),
  }),
  /** The work of a task in a package has left it, or come back. */
  event("check.scoped", { ...ofTask, check: z.string(), to: z.enum(["package", "project"]) }),
  /** With `tell`, the agent gets the news with its next request. */
  event("baseline.finished", { ...ofTask, baseline: Baseline, tell: z.boolean() }),
  event("baseline.told", ofTask),
  /** The network or the machine failed this set-up or check through all its retries. */
  event("outage.lasted", { ...ofTask, commit: CommitId, command: z.string() }),
  event("task.moved", {
    ...ofTask,
    state: z.enum(TASK_STATES),
    reason: z.string().nullable(),
    /** With the state `waiting`. */
    waitsFor: z.enum(WAITS).optional(),
    by: Actor.nullable(),
    /** The move is found necessary after a crash, so the time since the last event was not spent running. */
    afterCrash: z.boolean().optional(),
    /** It pauses since its agent's account can spend no more, and these could take over. */
    successors: z.array(Successor).optional(),
  }),
  /** The time of day moved by this much while no time passed for the task. */
  event("clock.jumped", { ...ofTask, ms: z.number() }),
  event("task.budgeted", { ...ofTask, change: BudgetChange, by: Actor }),
  /** The agent has been told that the branch which the task came from is at `head`. */
  event("base.moved", { ...ofTask, head: CommitId }),
  event("note.added", { ...ofTask, note: Note }),
  event("note.changed", { ...ofTask, note: Note }),
  event("note.forgotten", { ...ofTask, id: z.string() }),
  /** The task stays in its state, held up for this reason or (null) no longer. A waiting one may wait for something else. */
  event("task.held", { ...ofTask, reason: z.string().nullable(), waitsFor: z.enum(WAITS).optional() }),
  /** The task has moved onto code that may be a stranger's. */
  event("secrets.withheld", ofTask),
  /** Whether the task's latest sandbox can bypass the proxy. Only a change is recorded. */
  event("task.network_probed", { ...ofTask, open: z.boolean() }),
  /** `relayed` marks a subtask's copy of what was said to its parent. */
  event("task.instructed", { ...ofTask, body: BlobId, by: Actor, relayed: z.boolean() }),
  /** The person took back a message that no agent had read: these events, whose `bodies` leave the queue. */
  event("message.withdrawn", {
    ...ofTask,
    events: z.array(z.int()),
    bodies: z.array(BlobId),
    by: Actor,
    relayed: z.boolean(),
  }),
  /** Something that the person should know before they trust the work. */
  event("task.flagged", { ...ofTask, finding: z.string() }),
  /** The work now starts from a newer commit. */
  event("task.rebased", { ...ofTask, onto: CommitId, base: Base.optional() }),
  /** The next result also has this commit of the person's as a parent. */
  event("task.merging", { ...ofTask, commit: CommitId }),
  /** What happened after event `to` no longer counts, except for what the person gave and `takesBack` lacks. */
  event("task.rewound", {
    ...ofTask,
    to: z.int(),
    /** Left out for a rewind to a checkpoint. */
    turn: z.int().optional(),
    takesBack: z.array(z.int()).optional(),
    by: Actor,
  }),
  /** The task's events so far are copies of those of `from`, whose files it has as they were before event `until`. */
  event("task.forked", {
    ...ofTask,
    from: Id,
    alias: z.string(),
    turn: z.int(),
    until: z.int(),
    deniedHosts: z.array(z.string()),
    by: Actor,
  }),
  /** The person has accepted the checks' scripts and config as they are in this commit. */
  event("scripts.accepted", { ...ofTask, commit: CommitId }),
  /** The work passes only with its changes to these tests. `failures` are lines of the run without them. */
  event("tests.changed", { ...ofTask, files: z.array(z.string()), failures: z.array(z.string()) }),
  /** The person has accepted the tests as they are in this commit. */
  event("tests.accepted", { ...ofTask, commit: CommitId, verified: z.boolean(), by: Actor }),
  /** A piece of the transcript that came with an imported task. It is there to be read, and joins no prompt. */
  event("history.imported", { ...ofTask, body: BlobId }),
  event("agent.stuck", { ...ofTask, trouble: z.string(), times: z.int() }),

  // The person's review of the changes.
  event("comment.added", { ...ofTask, comment: ReviewComment }),
  event("comment.edited", { ...ofTask, id: z.int(), text: z.string() }),
  /** Sent to the agent, or else deleted. */
  event("comments.closed", {
    ...ofTask,
    ids: z.array(z.int()),
    sent: z.boolean(),
    /** What the person wrote to go with them. */
    remark: z.string().optional(),
  }),
  event("files.viewed", {
    ...ofTask,
    files: z.array(z.object({ path: z.string(), blob: z.string(), mode: z.string() })),
    viewed: z.boolean(),
  }),
  event("changes.seen", { ...ofTask, ...Sides.shape }),
  /** A second agent reads the diff. Its findings are comments. */
  event("opinion.started", { ...ofTask, commit: CommitId, by: Actor }),
  event("opinion.finished", { ...ofTask, failed: z.boolean(), summary: z.string() }),

  event("plan.proposed", { ...ofTask, plan: PlanDraft }),
  event("plan.returned", ofTask),
  event("plan.vetted", { ...ofTask, keepsCheck: z.boolean() }),
  /** `commit` is the initializer's, which every subtask starts from. */
  event("plan.accepted", { ...ofTask, commit: CommitId, hosts: z.array(z.string()) }),
  /** On a split, `firstPart` is the id that the work of `child` takes. */
  event("plan.extended", {
    ...ofTask,
    child: Id,
    subtasks: z.array(Subtask),
    firstPart: z.string().nullable(),
  }),
  event("subtask.started", { ...ofTask, subtask: z.string(), child: Id }),
  event("subtask.merged", { ...ofTask, child: Id, commit: CommitId }),
  event("plan.finished", { ...ofTask, result: z.string() }),

  event("attempts.started", { ...ofTask, attempts: z.array(Id), firstVerified: z.boolean() }),
  event("attempts.compared", { ...ofTask, evidence: z.record(z.string(), Evidence) }),
  /** The events from number `from` up to this one are copies of those of `child`, whose work is the task's now. */
  event("attempt.picked", {
    ...ofTask,
    attempt: z.string(),
    child: Id,
    from: z.int(),
    /** What the person had said to the task itself. The copies have what the attempt heard. */
    takesBack: z.array(z.int()),
    head: CommitId.nullable(),
    result: z.string().nullable(),
    findings: z.array(z.string()),
    changedTests: z.object({ files: z.array(z.string()), failures: z.array(z.string()) }).nullable(),
    by: Actor,
  }),
  /** Kept so that no run is made twice. `key` stands for the tree, the set-up and the command. */
  event("tests.tried", { ...ofTask, key: z.string(), trial: Trial }),
  event("tests.proved", { ...ofTask, proof: Proof }),

  /** A note from the engine to the agent. */
  event("task.notified", { ...ofTask, body: BlobId }),

  /** A task's later executions take over the workspace of the one before. */
  event("execution.started", ofExecution),
  /** The name by which the backend knows the workspace. */
  event("workspace.assigned", { ...ofExecution, name: z.string() }),
  event("workspace.removed", ofExecution),
  /** The files are to become those of `commit`, and HEAD its parent. */
  event("workspace.reset", {
    ...ofExecution,
    commit: CommitId,
    conflicts: z.array(z.string()),
    rewind: z.boolean(),
  }),
  event("workspace.restored", ofExecution),
  /** The workspace holds a clone. After a lost workspace this happens again, from the last checkpoint. */
  event("workspace.cloned", ofExecution),
  /** Not `complete` when a command or a person was still at work, and may have changed more. */
  event("workspace.checkpointed", {
    ...ofExecution,
    commit: CommitId,
    complete: z.boolean(),
    /** Its changes came between the agent's calls, while the person had a second shell. */
    byPerson: z.boolean().optional(),
  }),
  event("setup.started", { ...ofExecution, command: z.string() }),
  event("setup.finished", { ...ofExecution, ...verdict }),
  event("shell.attached", { ...ofExecution, by: Actor }),
  /** The agent's work so far has been saved. What changes from here on is the person's. */
  event("shell.handed", ofExecution),
  /** Unless `saved`, the next checkpoint may hold changes of the person's. */
  event("shell.detached", { ...ofExecution, saved: z.boolean().optional() }),
  /** A second shell, for which the agent does not wait. */
  event("shell.opened", { ...ofExecution, by: Actor }),

  ...SESSION_EVENTS,

  event("approval.requested", { ...ofExecution, approval: ApprovalRequest }),
  event("approval.answered", {
    ...ofExecution,
    approval: Id,
    alias: z.string(),
    answer: z.enum(["once", "always", "deny"]),
    reason: z.string().nullable(),
    by: Actor,
  }),
  event("approval.withdrawn", { ...ofExecution, approval: Id, alias: z.string() }),

  /** The agent's finished work, as a commit in the engine's store that has yet to pass the check. */
  event("work.committed", { ...ofExecution, commit: CommitId }),
  event("check.started", { ...ofExecution, command: z.string(), commit: CommitId }),
  event("check.finished", {
    ...ofExecution,
    command: z.string(),
    tree: CommitId.optional(),
    ...verdict,
    /** `disputed` waits for the person, `excused` failed and they allowed it, and `surveyed` ran only for comparison. */
    outcome: z.enum([...verdict.outcome.options, "disputed", "excused", "surveyed"]),
    /** The work without those changes to its check that the person is not asked about. */
    accepts: CommitId.optional(),
    /** The failures by cause, as the agent gets them if the person denies a disputed check. */
    summary: z.string().optional(),
    /** It was not run, since it had passed on the same files at this time. */
    reusedFrom: z.number().optional(),
  }),
  /** `checkPassed` without `verified`: only its changed tests have yet to be accepted. */
  event("work.accepted", {
    ...ofExecution,
    commit: CommitId,
    verified: z.boolean(),
    checkPassed: z.boolean().optional(),
  }),
  event("export.started", { ...ofTask, commit: CommitId }),
  event("export.finished", { ...ofTask, commit: CommitId, error: z.string().nullable() }),
  event("incoming.queued", { ...ofTask, incoming: Incoming, by: Actor.nullable() }),
  /** The oldest is part of the work now. `head` has yet to pass the check. */
  event("incoming.taken", {
    ...ofTask,
    incoming: Incoming,
    head: CommitId.nullable(),
    base: Base.optional(),
    rewritten: z.boolean().optional(),
    /** The messages of the commits that a conflict has turned back into uncommitted work. */
    unapplied: z.array(z.string()).optional(),
    /** A new base or a drop was given up, and the work is as it was. */
    refused: z.boolean().optional(),
    /** After a drop: the check runs again without the agent, and these findings no longer hold. */
    rechecks: z.boolean().optional(),
    resolved: z.array(z.string()).optional(),
  }),
  /** A note to the agent that is not worth a turn, and is queued with the next message. */
  event("aside.added", { ...ofTask, body: BlobId }),
  /** `commit` is `work`, or its signed copy. */
  event("push.started", {
    ...ofTask,
    remote: z.string(),
    branch: z.string(),
    commit: CommitId,
    work: CommitId,
  }),
  event("push.finished", { ...ofTask, error: z.string().nullable() }),
  event("pull.linked", { ...ofTask, pullRequest: PullRequest }),
  /** The agent has been given these comments and jobs, and its next accepted work is to be pushed. */
  event("pull.reviewed", { ...ofTask, items: z.array(z.string()), by: Actor }),
  event("pull.answered", { ...ofTask, error: z.string().nullable() }),
  event("land.started", {
    ...ofTask,
    into: z.string(),
    commit: CommitId,
    /** Where the branch is, if the landing moves it. Null: it has no commit. */
    from: CommitId.nullish(),
    /** The commit of the person's uncommitted changes, if they land with the work. */
    included: CommitId.optional(),
    by: Actor,
  }),
  event("land.finished", { ...ofTask, error: z.string().nullable() }),
  /** The work was merged elsewhere: `commit`, on the branch `into`, has all of it. */
  event("land.noticed", { ...ofTask, into: z.string(), commit: CommitId }),
  /** The branch `into` goes back to `commit`, where it was before the task's last landing. */
  event("undo.started", { ...ofTask, into: z.string(), commit: CommitId, by: Actor }),
  event("undo.finished", { ...ofTask, error: z.string().nullable() }),
  /** The branch no longer has the work. `landing` is the number of the event that began or noticed that. */
  event("land.undone", { ...ofTask, into: z.string(), landing: z.int() }),
  event("branch.removed", ofTask),
  event("task.archived", { ...ofTask, by: Actor }),
  event("task.unarchived", { ...ofTask, by: Actor }),
  event("removal.started", { ...ofTask, by: Actor }),
  event("removal.finished", ofTask),
]);

export type NewEvent = z.infer<typeof NewEvent>;

/** An event as the journal holds it: numbered, and timed in milliseconds since the epoch. */
export type JournalEvent = NewEvent & { seq: number; at: number };

export type EventOf<Type extends NewEvent["type"]> = Extract<JournalEvent, { type: Type }>;

/** The summary of a reply's thinking, and the changes that its calls make to files. */
export interface ReplyDetails {
  thinking: string;
  edits: { call: string; path: string; before: string; after: string }[];
}

/** An event with the readable text of its body, where it has one. */
export type LogEntry = JournalEvent & {
  content?: string;
  details?: ReplyDetails;
  /** In a planned task's log, the subtask that it is about. */
  ofSubtask?: string;
};

import { NOTHING_SPENT, plus, type Spent, spentBy } from "../budget.ts";
import { type ChangedTests, changedTestsFinding, otherFindings } from "../changed-tests.ts";
import { reduceReview } from "../changes.ts";
import type { EventOf, JournalEvent } from "../events.ts";
import { isRacing } from "../kinds.ts";
import type { Plan, PlanEntry } from "../plan.ts";
import { reduceReport } from "../report.ts";
import { isFinished, type State, type Task } from "../state.ts";
import { type Incoming, NO_USAGE, type Subtask, type Usage } from "../values.ts";
import { reduceLanding } from "./landing.ts";
import { reduceRace, reduceRaceOf } from "./race.ts";

// How events change a task and its plan.

const EMPTY_PLAN: Plan = {
  stage: "drafting",
  setup: null,
  hosts: [],
  entries: [],
  start: null,
  keepsCheck: false,
};

export function reduceTask(
  task: Task | undefined,
  event: JournalEvent,
  approvals: State["approvals"],
): Task | undefined {
  if (event.type === "task.created") return newTask(event);
  if (!task) return undefined;
  const reviewed = reduceReview(task, event);
  // Reading a task at rest is no news of it. A running one counts its minutes from `updatedAt`.
  if (reviewed.review && task.state !== "running") return { ...task, ...reviewed };
  return {
    ...charged(task, event, spentBy(task, event)),
    ...changes(task, event, approvals),
    ...reduceLanding(task, event),
    ...reduceReport(task, event),
    ...reduceRace(task, event),
    ...reviewed,
    plan: task.plan && reducePlan(task.plan, event),
    updatedAt: event.at,
  };
}

/** What an event about a subtask means for the task that it is part of. */
export function reduceParent(
  parent: Task,
  child: Task,
  event: JournalEvent,
  approvals: State["approvals"],
): Task {
  if ("usage" in event || event.type === "helper.requested" || event.type === "gateway.requested")
    return charged(parent, event, { ...spentBy(child, event), minutes: 0 });
  if (event.type === "approval.answered") return { ...parent, ...changes(parent, event, approvals) };
  if (event.type !== "task.check_changed" || !parent.plan) return reduceRaceOf(parent, event);
  const entries = parent.plan.entries.map((entry) =>
    entry.task === child.id ? { ...entry, check: event.check } : entry,
  );
  return { ...parent, plan: { ...parent.plan, entries } };
}

/** New subtasks follow their author's. On a split, the author's work becomes a first part, and the subtask itself comes last. */
export function extended(
  entries: PlanEntry[],
  { child, subtasks, firstPart }: Pick<EventOf<"plan.extended">, "child" | "subtasks" | "firstPart">,
): PlanEntry[] {
  return entries.flatMap((entry) => {
    if (entry.task !== child) return [entry];
    const author = firstPart ?? entry.id;
    const added = subtasks.map((subtask) =>
      entryOf({
        ...subtask,
        needs: [...new Set([author, ...subtask.needs.map((id) => (id === entry.id ? author : id))])],
      }),
    );
    if (firstPart === null) return [entry, ...added];
    return [
      { ...entry, id: firstPart, check: null },
      ...added,
      { ...entry, task: null, needs: added.map(({ id }) => id) },
    ];
  });
}

export function sumUsage(a: Usage, b: Usage): Usage {
  return {
    input: a.input + b.input,
    cacheRead: a.cacheRead + b.cacheRead,
    cacheWrite: a.cacheWrite + b.cacheWrite,
    output: a.output + b.output,
    usd: a.usd === null || b.usd === null ? null : a.usd + b.usd,
  };
}

/** Commits that the person made on the task's branch in their own repository. */
export function isFromBranch(incoming: Incoming): incoming is Extract<Incoming, { kind: "edits" }> {
  return incoming.kind === "edits" && incoming.source === "branch";
}

function charged(task: Task, event: JournalEvent, spent: Spent): Task {
  const bill = "usage" in event ? event.usage : null;
  return {
    ...task,
    ...(bill && { usage: sumUsage(task.usage, bill), savedUsd: task.savedUsd + bill.savedUsd }),
    spent: plus(task.spent, spent),
  };
}

function newTask(event: EventOf<"task.created">): Task {
  const { task: id, alias, project, goal, title, check, approvals, branch, base, binding, at } = event;
  return {
    ...{ id, alias, project, goal, title, check, approvals, branch, base, binding },
    state: "queued",
    reason: null,
    waitsFor: null,
    usage: NO_USAGE,
    ...{ checkIsDefault: event.checkIsDefault, parent: event.parent, subtask: event.subtask },
    ...(event.isAttempt && { isAttempt: true }),
    ...(event.withoutSecrets && { withoutSecrets: true }),
    ...(event.package && {
      package: { ...event.package, projectCheck: check },
      check: event.package.check ?? check,
    }),
    ...(event.references && { references: event.references }),
    ...(event.eval && { eval: event.eval, archived: true }),
    plan: event.planned ? EMPTY_PLAN : null,
    mode: event.mode ?? "hands-off",
    finishing: false,
    findings: [],
    stuck: null,
    projectPart: null,
    merging: null,
    scriptsFrom: null,
    changedTests: null,
    exportTried: null,
    savedUsd: 0,
    budget: event.budget,
    spent: NOTHING_SPENT,
    hosts: {},
    execution: null,
    messages: [],
    result: null,
    head: null,
    verified: false,
    exported: null,
    landed: null,
    landedAs: null,
    intent: null,
    createdAt: at,
    updatedAt: at,
  };
}

function changes(task: Task, event: JournalEvent, approvals: State["approvals"]): Partial<Task> {
  switch (event.type) {
    case "task.bound":
      return {
        binding: event.binding,
        ...(event.binding.setup !== task.binding.setup && { baseline: undefined }),
      };
    case "task.approvals_changed":
      return {
        approvals: event.mode,
        binding: { ...task.binding, policy: { ...task.binding.policy, mode: event.mode } },
      };
    case "task.check_changed":
      return { ...withCheck(task, event.check), checkIsDefault: false };
    case "environment.changed": {
      const { setup, check } = event.commands;
      const binding = setup === undefined || event.own ? task.binding : { ...task.binding, setup };
      return {
        ...(check !== undefined && withCheck(task, check)),
        ...(setup !== undefined && { binding, setup: event.own ? setup : undefined }),
        baseline: undefined,
      };
    }
    case "check.scoped":
      return { check: event.check };
    case "baseline.finished":
      return { baseline: { ...event.baseline, tell: event.tell } };
    case "baseline.told":
      return withBaselineTold(task);
    case "task.moved":
      return {
        state: event.state,
        reason: event.reason,
        waitsFor: event.waitsFor ?? null,
        ...((event.successors ?? task.successors) && { successors: event.successors }),
        verified: task.verified && !isFinished(task.state),
        ...(task.archived && !task.eval && { archived: false }),
        ...(event.state === "cancelled" && { pushWhenDone: false }),
      };
    case "task.held":
      return { reason: event.reason, waitsFor: event.waitsFor ?? task.waitsFor };
    case "secrets.withheld":
      return { withoutSecrets: true };
    case "task.network_probed":
      return { networkOpen: event.open };
    case "task.switched":
      return { mode: event.mode, finishing: task.state === "done" };
    case "task.converted":
      return {
        mode: event.mode,
        title: event.title,
        check: event.check,
        checkIsDefault: event.checkIsDefault,
      };
    case "finish.requested":
      return { finishing: true };
    case "image.attached":
      return relaysMessages(task)
        ? {}
        : { messages: [...task.messages, { kind: "image", body: event.body }] };
    case "task.instructed":
      if (relaysMessages(task)) return queued(task);
      return { ...queued(task, { kind: "instruction", body: event.body }), stuck: null, finishing: false };
    case "message.withdrawn": {
      // An earlier message may have the same words.
      const places = event.bodies.map((body) => task.messages.findLastIndex((one) => one.body === body));
      return {
        messages: task.messages.filter((_, place) => !places.includes(place)),
        takenBack: [...(task.takenBack ?? []), ...event.events],
      };
    }
    case "task.notified":
      return queued(task, { kind: "note", body: event.body });
    case "aside.added":
      return { deferredMessages: [...(task.deferredMessages ?? []), event.body] };
    case "task.flagged":
      return { findings: [...new Set([...task.findings, event.finding])] };
    case "task.rebased":
      return { base: { ...(event.base ?? task.base), commit: event.onto } };
    case "task.merging":
      return { merging: event.commit, scriptsFrom: event.commit };
    case "scripts.accepted":
      return { scriptsFrom: event.commit };
    case "tests.changed": {
      // Each subtask of a plan may add some.
      const { files = [], failures = [] } = task.changedTests ?? {};
      return withChangedTests(task, {
        files: [...new Set([...files, ...event.files])],
        failures: [...new Set([...failures, ...event.failures])],
      });
    }
    case "tests.proved":
      return { proof: event.proof };
    case "tests.accepted":
      return { ...withChangedTests(task, null), scriptsFrom: event.commit, verified: event.verified };
    case "work.committed":
      // The next check finds them again, but for those of a plan's subtasks.
      return task.plan ? {} : withChangedTests(task, null);
    case "task.rewound":
      return rewound(task, event);
    case "task.forked":
      return { hosts: Object.fromEntries(event.deniedHosts.map((host) => [host, "denied" as const])) };
    case "agent.stuck":
      return { stuck: { times: event.times, turn: task.spent.turns } };
    case "plan.accepted":
      return {
        head: event.commit,
        messages: [],
        hosts: {
          ...task.hosts,
          ...Object.fromEntries(event.hosts.map((host) => [host, "allowed" as const])),
        },
      };
    case "subtask.merged":
      return { head: event.commit };
    case "execution.started":
      return { execution: event.execution };
    case "session.started":
      // A session's opening repeats every instruction so far, and the latest images.
      return {
        messages: task.messages.filter(({ kind }) => kind === "note"),
        // A hosted agent's is written for it alone.
        ...(event.program === undefined && { projectPart: event.projectPart }),
        ...withBaselineTold(task),
      };
    case "model.requested":
      return { messages: task.messages.filter(({ body }) => !event.blocks.includes(body)), verified: false };
    case "task.budgeted":
      return { budget: { ...task.budget, ...event.change } };
    case "approval.answered": {
      const asked = approvals[event.approval];
      if (asked?.kind !== "host") return {};
      return { hosts: { ...task.hosts, [asked.subject]: event.answer === "deny" ? "denied" : "allowed" } };
    }
    case "check.finished":
      return event.outcome === "passed" ? { passReusedFrom: event.reusedFrom } : {};
    case "work.accepted":
      return { head: event.commit, verified: event.verified };
    case "export.started":
      return { intent: { kind: "export", commit: event.commit } };
    case "export.finished":
      return {
        intent: null,
        exportTried: event.commit,
        exported: event.error === null ? event.commit : task.exported,
      };
    case "incoming.queued":
      return {
        incoming: [...(task.incoming ?? []), event.incoming],
        ...(isFromBranch(event.incoming) && { verified: false, archived: false }),
      };
    case "incoming.taken":
      return {
        incoming: task.incoming?.slice(1),
        head: event.head,
        verified: false,
        // The work holds all that the branch has, so the next result may take its place.
        ...(isFromBranch(event.incoming) && { exported: event.incoming.to }),
        ...(event.base && { base: event.base }),
        ...(event.rechecks && { messages: [] }),
        ...(event.resolved && { findings: task.findings.filter((each) => !event.resolved?.includes(each)) }),
        // These name commits of the history that was rewritten.
        ...(event.rewritten && { merging: null, scriptsFrom: null, landed: null, landedAs: null }),
      };
    case "push.started":
      return { intent: { kind: "push", commit: event.commit } };
    case "push.finished":
      return { intent: null };
    case "pull.linked":
      return { pullRequest: event.pullRequest };
    case "pull.reviewed":
      return { pushWhenDone: true };
    case "pull.answered":
      return { pushWhenDone: false };
    case "task.archived":
      return { archived: true };
    case "task.unarchived":
      return task.archived && !task.eval ? { archived: false } : {};
    case "removal.started":
      return { archived: true, removal: "started" };
    case "removal.finished":
      return { removal: "finished" };
    default:
      return {};
  }
}

function rewound(task: Task, { to, seq, turn, takesBack = [] }: EventOf<"task.rewound">): Partial<Task> {
  const rewinds = [...(task.rewinds ?? []), { to, seq }];
  if (turn === undefined)
    return { rewinds, messages: task.messages.filter(({ kind }) => kind === "instruction") };
  const takenBack = [...(task.takenBack ?? []), ...takesBack];
  return { rewinds, takenBack, messages: [], deferredMessages: [], finishing: false, stuck: null };
}

/** A check that the person has chosen holds wherever the work goes. */
function withCheck(task: Task, check: string): Partial<Task> {
  return { check, verified: false, ...(task.package && { package: { ...task.package, check: null } }) };
}

function withBaselineTold({ baseline }: Task): Partial<Task> {
  return baseline ? { baseline: { ...baseline, tell: false } } : {};
}

/** While a plan has open subtasks, or a race no pick, their agents get what the person sends. */
function relaysMessages({ plan, race }: Task): boolean {
  if (isRacing({ race })) return true;
  return plan?.stage === "running" && plan.entries.some(({ merged }) => !merged);
}

/** Queues the messages, and puts any deferred ones at the front. */
function queued({ messages, deferredMessages = [] }: Task, ...added: Task["messages"]): Partial<Task> {
  const deferred = deferredMessages.map((body) => ({ kind: "note" as const, body }));
  return {
    messages: [...deferred, ...messages, ...added],
    ...(deferred.length > 0 && { deferredMessages: [] }),
  };
}

function withChangedTests(task: Task, changedTests: ChangedTests | null): Partial<Task> {
  if (changedTests === task.changedTests) return {};
  const others = otherFindings(task);
  return { changedTests, findings: changedTests ? [changedTestsFinding(changedTests), ...others] : others };
}

function reducePlan(plan: Plan, event: JournalEvent): Plan {
  const change = (matches: (entry: PlanEntry) => boolean, changes: Partial<PlanEntry>): Plan => ({
    ...plan,
    entries: plan.entries.map((entry) => (matches(entry) ? { ...entry, ...changes } : entry)),
  });
  switch (event.type) {
    case "plan.proposed":
      return {
        ...EMPTY_PLAN,
        stage: "proposed",
        setup: event.plan.setup,
        hosts: event.plan.hosts,
        entries: event.plan.subtasks.map(entryOf),
      };
    case "plan.returned":
      return { ...plan, stage: "drafting" };
    case "plan.vetted":
      return { ...plan, keepsCheck: event.keepsCheck };
    case "plan.accepted":
      return { ...plan, stage: "running", start: event.commit };
    case "task.check_changed":
      return { ...plan, keepsCheck: false };
    case "plan.extended":
      return { ...plan, entries: extended(plan.entries, event) };
    case "subtask.started":
      return change(({ id }) => id === event.subtask, { task: event.child });
    case "subtask.merged":
      return change(({ task }) => task === event.child, { merged: true });
    case "plan.finished":
      return { ...plan, stage: "finished" };
    default:
      return plan;
  }
}

function entryOf(subtask: Subtask): PlanEntry {
  return { ...subtask, task: null, merged: false };
}

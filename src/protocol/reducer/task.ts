import { type ChangedTests, changedTestsFinding, otherFindings } from "../changed-tests.ts";
import type { EventOf, JournalEvent } from "../events.ts";
import { NOTHING_SPENT, plus, type Spent, spentBy } from "../spending.ts";
import type { State, Task } from "../state.ts";
import { isFinished } from "../task-states.ts";
import type { Usage } from "../values.ts";
import { reduceBranch } from "./branch.ts";
import { EMPTY_PLAN, reducePlan } from "./plan.ts";
import { tidied } from "./tidying.ts";

export function reduceTask(
  task: Task | undefined,
  event: JournalEvent,
  approvals: State["approvals"],
): Task | undefined {
  if (event.type === "task.created") return created(event);
  if (!task) return undefined;
  const changed = {
    ...charged(task, event, spentBy(task, event)),
    ...changes(task, event, approvals),
    ...tidied(task, event),
    plan: task.plan && reducePlan(task.plan, event),
    updatedAt: event.at,
  };
  return reduceBranch(changed, event);
}

/** What an event about a subtask means for the task that it is part of. */
export function reduceParent(
  parent: Task,
  child: Task,
  event: JournalEvent,
  approvals: State["approvals"],
): Task {
  if ("usage" in event) return charged(parent, event, { ...spentBy(child, event), minutes: 0 });
  if (event.type === "approval.answered") return { ...parent, ...changes(parent, event, approvals) };
  if (event.type !== "task.check_changed" || !parent.plan) return parent;
  const entries = parent.plan.entries.map((entry) =>
    entry.task === child.id ? { ...entry, check: event.check } : entry,
  );
  return { ...parent, plan: { ...parent.plan, entries } };
}

function charged(task: Task, event: JournalEvent, spent: Spent): Task {
  const bill = "usage" in event ? event.usage : null;
  return {
    ...task,
    ...(bill && { usage: sumUsage(task.usage, bill), savedUsd: task.savedUsd + bill.savedUsd }),
    spent: plus(task.spent, spent),
  };
}

function created(event: EventOf<"task.created">): Task {
  const { task: id, alias, project, goal, title, check, approvals, branch, base, binding, at } = event;
  return {
    ...{ id, alias, project, goal, title, check, approvals, branch, base, binding },
    state: "queued",
    reason: null,
    waitsFor: null,
    usage: { input: 0, cacheRead: 0, cacheWrite: 0, output: 0, usd: 0 },
    ...{ checkIsDefault: event.checkIsDefault, parent: event.parent, subtask: event.subtask },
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
    news: [],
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
      return { binding: event.binding };
    case "task.check_changed":
      return { check: event.check, checkIsDefault: false, verified: false };
    case "task.moved":
      return {
        state: event.state,
        reason: event.reason,
        waitsFor: event.waitsFor ?? null,
        verified: task.verified && !isFinished(task.state),
      };
    case "task.held":
      return { reason: event.reason, waitsFor: event.waitsFor ?? task.waitsFor };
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
    case "task.instructed":
      // While subtasks are open, it is their agents who hear it.
      if (task.plan?.stage === "running" && task.plan.entries.some(({ merged }) => !merged)) return {};
      if (event.type === "image.attached")
        return { news: [...task.news, { kind: "image", body: event.body }] };
      return {
        news: [...task.news, { kind: "instruction", body: event.body }],
        stuck: null,
        finishing: false,
      };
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
    case "tests.accepted":
      return { ...withChangedTests(task, null), scriptsFrom: event.commit, verified: event.verified };
    case "work.committed":
      // The next check finds them again, but for those of a plan's subtasks.
      return task.plan ? {} : withChangedTests(task, null);
    case "task.rewound":
      return { result: null, news: task.news.filter(({ kind }) => kind === "instruction") };
    case "agent.stuck":
      return { stuck: { times: event.times, turn: task.spent.turns } };
    case "plan.accepted":
      return {
        head: event.commit,
        news: [],
        hosts: {
          ...task.hosts,
          ...Object.fromEntries(event.hosts.map((host) => [host, "allowed" as const])),
        },
      };
    case "subtask.merged":
      return { head: event.commit };
    case "plan.finished":
      return { result: event.result };
    case "task.notified":
      return { news: [...task.news, { kind: "notice", body: event.body }] };
    case "execution.started":
      return { execution: event.execution };
    case "session.started":
      // A session's opening repeats every instruction so far, and the latest images.
      return { news: task.news.filter(({ kind }) => kind === "notice"), projectPart: event.projectPart };
    case "model.requested":
      return { news: task.news.filter(({ body }) => !event.blocks.includes(body)), verified: false };
    case "model.replied":
      return { result: event.text || task.result };
    case "task.budgeted":
      return { budget: { ...task.budget, ...event.change } };
    case "approval.answered": {
      const asked = approvals[event.approval];
      if (asked?.kind !== "host") return {};
      return { hosts: { ...task.hosts, [asked.subject]: event.answer === "deny" ? "denied" : "allowed" } };
    }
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
    case "land.started":
      return { intent: { kind: "land", commit: event.commit, into: event.into } };
    case "land.finished":
      return {
        intent: null,
        ...(event.error === null && { landed: task.head, landedAs: task.intent?.commit ?? null }),
      };
    default:
      return {};
  }
}

function withChangedTests(task: Task, changedTests: ChangedTests | null): Partial<Task> {
  if (changedTests === task.changedTests) return {};
  const others = otherFindings(task);
  return { changedTests, findings: changedTests ? [changedTestsFinding(changedTests), ...others] : others };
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

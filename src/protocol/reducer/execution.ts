import type { EventOf, JournalEvent } from "../events.ts";
import {
  type Execution,
  type Helper,
  type OpenCall,
  runningCalls,
  type RuntimeSession,
  type SessionPhase,
  type State,
  type Step,
} from "../state.ts";
import type { Usage } from "../values.ts";

// How events change an execution and its sessions.

const NEXT_PHASE: Record<SessionPhase, Partial<Record<string, SessionPhase>>> = {
  working: { "compaction.requested": "wrapping-up" },
  "wrapping-up": { "summary.requested": "summarising", "summary.finished": "closed" },
  // A failed request, or a crash, goes back to be tried again.
  summarising: { "model.failed": "wrapping-up", "summary.finished": "closed" },
  closed: {},
};

export function reduceExecution(
  execution: Execution | undefined,
  event: JournalEvent,
  state: State,
): Execution | undefined {
  if (event.type === "execution.started") {
    const blank = {
      workspaceName: null,
      workspace: "empty",
      checkpoint: null,
      dirty: false,
      stale: false,
      conflicts: [],
      attached: false,
    } satisfies Partial<Execution>;
    const before = state.executions[state.tasks[event.task]?.execution ?? ""] ?? blank;
    return {
      ...before,
      id: event.execution,
      task: event.task,
      session: null,
      cwd: null,
      step: null,
      requests: undefined,
      candidate: null,
      waiver: null,
      checkFailures: 0,
    };
  }
  const changed = execution && executionChanges(execution, event, state);
  return execution && changed ? { ...execution, ...changed } : execution;
}

export function reduceSession(
  session: RuntimeSession | undefined,
  event: JournalEvent,
  approvals: State["approvals"],
): RuntimeSession | undefined {
  if (event.type === "session.started") return newSession(event);
  if (!session) return undefined;
  const phase = NEXT_PHASE[session.phase][event.type] ?? session.phase;
  return changedSession(phase === session.phase ? session : { ...session, phase }, event, approvals);
}

function executionChanges(
  execution: Execution,
  event: JournalEvent,
  { approvals, sessions }: State,
): Partial<Execution> | null {
  const since = event.at;
  switch (event.type) {
    case "task.moved":
      return event.state === "failed" ? { checkFailures: 0 } : null;
    case "task.instructed":
      return { checkFailures: 0 };
    case "task.check_changed":
      return { candidate: null, checkFailures: 0 };
    case "environment.changed":
      return {
        candidate: null,
        waiver: null,
        checkFailures: 0,
        ...(event.setsUp && { workspace: "cloned" }),
      };
    case "workspace.assigned":
      return { workspaceName: event.name };
    case "workspace.removed":
      return { workspaceName: null, workspace: "empty", dirty: false };
    case "workspace.cloned":
      return { workspace: "cloned", stale: false };
    case "workspace.reset":
      return {
        checkpoint: event.commit,
        conflicts: event.conflicts,
        stale: true,
        dirty: false,
        candidate: null,
      };
    case "workspace.restored":
      return { stale: false };
    case "approval.answered":
      return event.answer === "deny"
        ? null
        : { waiver: approvals[event.approval]?.waives ?? execution.waiver };
    case "workspace.checkpointed":
      return { checkpoint: event.commit, dirty: !event.complete };
    case "setup.started":
      return { step: { kind: "setup", label: event.command, since }, dirty: true };
    case "setup.finished":
      return { step: null, workspace: event.outcome === "interrupted" ? "cloned" : "ready" };
    case "shell.attached":
      return { attached: true, dirty: true };
    case "shell.opened":
      return { dirty: true };
    case "shell.detached":
      return { attached: false };
    case "task.rewound":
      return event.turn === undefined
        ? null
        : { session: null, candidate: null, waiver: null, checkFailures: 0 };
    case "session.started":
      return { session: event.session };
    case "session.restored":
      return { session: event.session, step: null };
    case "model.requested":
      return { step: { kind: "model", label: "", since }, candidate: null, waiver: null };
    case "tool.started":
      return { step: { kind: "tool", label: event.summary, since }, dirty: true };
    case "summary.requested":
      return { step: { kind: "model", label: "a summary", since } };
    case "summary.finished":
    case "model.replied":
    case "model.failed":
      return { step: null };
    case "helper.started": {
      const call = sessions[event.session]?.calls.find(({ id }) => id === event.call);
      return { step: execution.step ?? { kind: "tool", label: call?.summary ?? "", since } };
    }
    case "helper.paused":
      return { step: stepWithout(event.call, execution, sessions[event.session]) };
    case "tool.finished":
      return {
        step: stepWithout(event.call, execution, sessions[event.session]),
        cwd: event.cwd ?? execution.cwd,
      };
    case "gateway.requested": {
      const { request, model, estimate } = event;
      return { requests: [...(execution.requests ?? []), { request, model, estimate }] };
    }
    case "gateway.finished":
      return { requests: execution.requests?.filter(({ request }) => request !== event.request) };
    case "work.committed":
      return { candidate: { commit: event.commit, verdict: null } };
    case "check.started":
      return { step: { kind: "check", label: event.command, since } };
    case "check.finished":
      return {
        step: null,
        candidate: execution.candidate && {
          ...execution.candidate,
          verdict: event.outcome === "passed" || event.outcome === "excused" ? event.outcome : null,
        },
        checkFailures: execution.checkFailures + (event.outcome === "failed" ? 1 : 0),
      };
    case "work.accepted":
      // The candidate stays until the next turn, so that a crash before `done` does not commit it twice.
      return { checkFailures: 0, dirty: execution.session !== null, conflicts: [] };
    default:
      return null;
  }
}

/** Calls that run together are one step, which ends with the last of them. */
function stepWithout(call: string, { step }: Execution, session: RuntimeSession | undefined): Step | null {
  const other = runningCalls(session).findLast(({ id }) => id !== call);
  return step && other ? { ...step, label: other.summary } : null;
}

function newSession(event: EventOf<"session.started">): RuntimeSession {
  const { session: id, execution, model, agentVersion, cause, projectPart, taskPart, seq: startSeq } = event;
  return {
    ...{ id, execution, model, agentVersion, cause, projectPart, startSeq },
    ...(event.program !== undefined && { program: event.program }),
    phase: "working",
    closingCause: null,
    unsent: [projectPart, taskPart],
    ...{ turns: 0, openingTokens: 0, contextTokens: 0, cachedTokens: 0, cacheUsedAt: 0 },
    calls: [],
    final: false,
  };
}

function changedSession(
  session: RuntimeSession,
  event: JournalEvent,
  approvals: State["approvals"],
): RuntimeSession {
  switch (event.type) {
    case "compaction.requested":
      return { ...session, closingCause: event.cause };
    case "session.restored":
      // A program's own history cannot be taken back.
      return {
        ...session,
        ...event.state,
        phase: "working",
        closingCause: null,
        calls: [],
        programId: undefined,
      };
    case "session.linked":
      return { ...session, programId: event.id };
    case "tool.called": {
      const { call: id, name, summary } = event;
      return { ...session, calls: [...session.calls, { id, name, summary, answer: null }] };
    }
    case "cache.warmed":
      return { ...session, cacheUsedAt: Math.max(session.cacheUsedAt, event.sentAt) };
    case "model.requested":
      return { ...session, unsent: [], final: false };
    case "gateway.finished":
      return event.isConversation && event.usage ? withWindow(session, event.usage) : session;
    case "model.replied": {
      return {
        // A hosted agent's reply has no counts.
        ...(session.program === undefined ? withWindow(session, event.usage) : session),
        turns: session.turns + 1,
        cacheUsedAt: event.sentAt,
        ...event.window,
        calls: event.calls.map((call) => ({ ...call, answer: null })),
        final: event.final,
      };
    }
    case "approval.answered": {
      const asked = approvals[event.approval];
      const answer = { allowed: event.answer !== "deny", reason: event.reason, cwd: asked?.cwd ?? null };
      return withCall(session, asked?.call, () => ({ answer }));
    }
    case "approval.requested":
      // A call that is asked about again has lost its earlier answer.
      return withCall(session, event.approval.call, () => ({ answer: null }));
    case "tool.started":
      return withCall(session, event.call, () => ({ running: true }));
    case "helper.started":
      return withCall(session, event.call, ({ helper }) => ({
        running: true,
        helper: helper ?? { startSeq: event.seq, doing: [], inFlight: null },
      }));
    case "helper.requested":
      return withHelper(session, event.call, { inFlight: event.estimate });
    case "helper.replied":
      return withHelper(session, event.call, { inFlight: null, doing: event.doing });
    case "helper.failed":
      return withHelper(session, event.call, { inFlight: null });
    case "helper.paused":
      return withCall(session, event.call, () => ({ running: false }));
    case "tool.finished":
      return withResult(session, event);
    default:
      return session;
  }
}

function withWindow(
  session: RuntimeSession,
  { input, cacheRead, cacheWrite, output }: Usage,
): RuntimeSession {
  return {
    ...session,
    openingTokens: session.openingTokens || input + cacheRead + cacheWrite,
    cachedTokens: cacheRead + cacheWrite,
    contextTokens: input + cacheRead + cacheWrite + output,
  };
}

function withCall(
  session: RuntimeSession,
  id: string | null | undefined,
  changes: (call: OpenCall) => Partial<OpenCall>,
): RuntimeSession {
  return {
    ...session,
    calls: session.calls.map((call) => (call.id === id ? { ...call, ...changes(call) } : call)),
  };
}

function withHelper(session: RuntimeSession, call: string, changes: Partial<Helper>): RuntimeSession {
  return withCall(session, call, ({ helper }) => ({ helper: helper && { ...helper, ...changes } }));
}

/** Results go back in the order of the calls, whichever finished first. */
function withResult(session: RuntimeSession, { call: id, body }: EventOf<"tool.finished">): RuntimeSession {
  const { calls, unsent } = session;
  const at = calls.findIndex((call) => call.id === id);
  return {
    ...session,
    calls: calls
      .map((call, index) => (index < at ? { ...call, overtaken: (call.overtaken ?? 0) + 1 } : call))
      .filter((call) => call.id !== id),
    unsent: unsent.toSpliced(unsent.length - (calls[at]?.overtaken ?? 0), 0, body),
  };
}

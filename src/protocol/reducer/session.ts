import type { EventOf, JournalEvent } from "../events.ts";
import { phaseAfter } from "../session-phases.ts";
import type { RuntimeSession, State } from "../state.ts";

export function reduceSession(
  session: RuntimeSession | undefined,
  event: JournalEvent,
  approvals: State["approvals"],
): RuntimeSession | undefined {
  if (event.type === "session.started") return started(event);
  const phase = session && phaseAfter(session.phase, event.type);
  return (
    session && phase && changed(phase === session.phase ? session : { ...session, phase }, event, approvals)
  );
}

function started(event: EventOf<"session.started">): RuntimeSession {
  const { session: id, execution, model, agentVersion, cause, projectPart, taskPart, seq: startSeq } = event;
  return {
    ...{ id, execution, model, agentVersion, cause, projectPart, startSeq },
    phase: "working",
    closingCause: null,
    unsent: [projectPart, taskPart],
    ...{ turns: 0, openingTokens: 0, contextTokens: 0, cachedTokens: 0, cacheUsedAt: 0 },
    calls: [],
    final: false,
  };
}

function changed(
  session: RuntimeSession,
  event: JournalEvent,
  approvals: State["approvals"],
): RuntimeSession {
  switch (event.type) {
    case "compaction.requested":
      return { ...session, closingCause: event.cause };
    case "cache.warmed":
      return { ...session, cacheUsedAt: Math.max(session.cacheUsedAt, event.sentAt) };
    case "model.requested":
      return { ...session, unsent: [], final: false };
    case "model.replied": {
      const { input, cacheRead, cacheWrite, output } = event.usage;
      return {
        ...session,
        turns: session.turns + 1,
        openingTokens: session.openingTokens || input + cacheRead + cacheWrite,
        cachedTokens: cacheRead + cacheWrite,
        cacheUsedAt: event.sentAt,
        contextTokens: input + cacheRead + cacheWrite + output,
        ...event.window,
        calls: event.calls.map((call) => ({ ...call, answer: null })),
        final: event.final,
      };
    }
    case "approval.answered": {
      const asked = approvals[event.approval];
      const answer = { allowed: event.answer !== "deny", reason: event.reason, cwd: asked?.cwd ?? null };
      return {
        ...session,
        calls: session.calls.map((call) => (call.id === asked?.call ? { ...call, answer } : call)),
      };
    }
    case "approval.requested": {
      // A call that is asked about again has lost its earlier answer.
      const { call: id } = event.approval;
      return {
        ...session,
        calls: session.calls.map((call) => (call.id === id ? { ...call, answer: null } : call)),
      };
    }
    case "tool.finished":
      return {
        ...session,
        calls: session.calls.filter(({ id }) => id !== event.call),
        unsent: [...session.unsent, event.body],
      };
    default:
      return session;
  }
}

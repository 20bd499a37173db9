/** A context window's life. `wrapping-up` answers the calls that are still open; a new session follows `closed`. */
export type SessionPhase = "working" | "wrapping-up" | "summarising" | "closed";

const TRANSITIONS: Record<SessionPhase, Partial<Record<string, SessionPhase>>> = {
  working: { "compaction.requested": "wrapping-up" },
  "wrapping-up": { "summary.requested": "summarising", "summary.finished": "closed" },
  // A failed request, or a crash, goes back to be tried again.
  summarising: { "model.failed": "wrapping-up", "summary.finished": "closed" },
  closed: {},
};

export function phaseAfter(phase: SessionPhase, eventType: string): SessionPhase {
  return TRANSITIONS[phase][eventType] ?? phase;
}

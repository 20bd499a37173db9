import type { JournalEvent } from "../events.ts";
import type { State } from "../state.ts";

export function reduceApprovals(approvals: State["approvals"], event: JournalEvent): State["approvals"] {
  switch (event.type) {
    case "approval.requested":
      return {
        ...approvals,
        [event.approval.id]: { ...event.approval, task: event.task, requestedAt: event.at },
      };
    case "approval.answered":
    case "approval.withdrawn":
      return Object.fromEntries(Object.entries(approvals).filter(([id]) => id !== event.approval));
    default:
      return approvals;
  }
}

import type { JournalEvent } from "../events.ts";
import type { Task } from "../state.ts";

/** How starting, comparing and picking attempts changes the task that they are part of. */
export function reduceRace(task: Task, event: JournalEvent): Partial<Task> {
  const { race } = task;
  if (event.type === "attempts.started") {
    const { attempts, firstVerified } = event;
    return { race: { attempts, firstVerified, evidence: null, picked: null } };
  }
  if (!race) return {};
  if (event.type === "attempts.compared") return { race: { ...race, evidence: event.evidence } };
  if (event.type !== "attempt.picked") return {};
  const { head, findings, changedTests, result, seq } = event;
  return {
    race: { ...race, picked: event.attempt },
    ...{ head, findings, changedTests, result },
    // Only by a verdict that came with the copies.
    verified: task.verified && task.head === head,
    report: { replies: result === null ? [] : [{ seq, text: result }], isDelivered: false },
    takenBack: [...(task.takenBack ?? []), ...event.takesBack],
    // These were of what an earlier pick led to.
    ...{
      messages: [],
      deferredMessages: [],
      merging: null,
      scriptsFrom: null,
      stuck: null,
      review: undefined,
    },
  };
}

/** What was known of the attempts no longer holds once one goes back to work. */
export function reduceRaceOf(parent: Task, event: JournalEvent): Task {
  const isReopened = event.type === "task.moved" && event.state === "queued";
  return parent.race?.evidence && isReopened
    ? { ...parent, race: { ...parent.race, evidence: null } }
    : parent;
}

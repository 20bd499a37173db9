import type { EventOf, NewEvent } from "../../../protocol/events.ts";
import { INTERRUPTED, type Verdict } from "../../workspace/project-command.ts";
import type { Job } from "../job.ts";

export interface Ruling extends Omit<Verdict, "outcome" | "output"> {
  outcome: EventOf<"check.finished">["outcome"];
  /** The work without those changes to its check that the person is not asked about. */
  accepts?: string;
  /** What follows from it, recorded in the same write. */
  events?: () => NewEvent[];
}

/** Puts a check between its intent and its outcome, which is "interrupted" if it throws. */
export async function recordedCheck(
  job: Job,
  label: string,
  commit: string,
  check: () => Promise<Ruling>,
): Promise<Ruling> {
  const { journal } = job;
  const tree = await job.store.run(["rev-parse", `${commit}^{tree}`]);
  journal.append({ type: "check.started", ...job.ids, command: label, commit });
  let ruling: Ruling = INTERRUPTED;
  try {
    return (ruling = await check());
  } finally {
    const { outcome, exitCode, report, command, accepts, events } = ruling;
    const body = journal.blobs.put(report);
    journal.append(
      {
        type: "check.finished",
        ...job.ids,
        command: command || label,
        tree,
        outcome,
        exitCode,
        body,
        accepts,
      },
      ...(events?.() ?? []),
    );
  }
}

/** The commit that the person accepts by saying yes to the task's latest check with that outcome. */
export function acceptedBy({ journal, task }: Job, outcome: "passed" | "disputed"): string | undefined {
  const ended = journal.eventsOfType(task.id, "check.finished").findLast((each) => each.outcome === outcome);
  const begun = journal.eventsOfType(task.id, "check.started").findLast(({ seq }) => seq < (ended?.seq ?? 0));
  return ended?.accepts ?? begun?.commit;
}

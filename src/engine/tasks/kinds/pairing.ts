import { readPrompt } from "../../services/prompts.ts";
import { deliver } from "../delivery.ts";
import type { TaskKind } from "../job.ts";
import { HANDS_OFF } from "./hands-off.ts";

export const YOUR_TURN = "Your turn. Reply, or finish to commit and check.";

/** A final reply gives the turn back to the person, until they ask to finish. */
export const PAIRING: TaskKind = {
  ...HANDS_OFF,
  // The person may be looking at a server that runs there.
  whileWaiting: "keep",
  briefing: async (job) => [readPrompt(job.folders, "pairing").trim(), ...(await HANDS_OFF.briefing(job))],
  onFinish: (job, signal) => (job.task.finishing ? deliver(job, signal) : job.waitFor("turn", YOUR_TURN)),
  refusals: { act: HANDS_OFF.refusals.act },
};

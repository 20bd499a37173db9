import type { Task } from "./state.ts";

/**
 * What a reply without a tool call leads to. A question is answered by it, a pairing task gives the turn back
 * to the person, and a hands-off task commits and checks.
 */
export const TASK_MODES = ["question", "pairing", "hands-off"] as const;

export type TaskMode = (typeof TASK_MODES)[number];

export const YOUR_TURN = "Your turn. Reply, or finish to commit and check.";

export function isPersonsTurn({ state, reason }: Pick<Task, "state" | "reason">): boolean {
  return state === "waiting" && reason === YOUR_TURN;
}

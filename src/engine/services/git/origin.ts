import type { Task } from "../../../protocol/state.ts";
import type { Base } from "../../../protocol/values.ts";

/** Names the person's own commit that a task began on, below any that holds their uncommitted changes. */
export function originOf({ commit, includesUncommitted }: Base): string {
  return includesUncommitted ? `${commit}^` : commit;
}

/** A task's changes are what differs from this commit. What it has merged of the person's branch is not among them. */
export function startOfChanges({ merging, base }: Pick<Task, "merging" | "base">): string {
  return merging ?? base.commit;
}

import type { Base } from "../../protocol/values.ts";

/** Names the person's own commit that a task began on, below any that holds their uncommitted changes. */
export function originOf({ commit, includesUncommitted }: Base): string {
  return includesUncommitted ? `${commit}^` : commit;
}

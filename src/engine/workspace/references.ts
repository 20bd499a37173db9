import type { Task } from "../../protocol/state.ts";

/** What the agent is told, at the opening of each session, about what it may read besides its own commit. */
export function describeReferences({ references }: Task): string[] {
  return references ? [] : [];
}

import type { Task } from "./state.ts";

/** The mark of a task that is held less tightly than a sandbox should hold it. */
export function exposureOf({ binding, networkOpen }: Task): string | null {
  if (binding.sandbox.backend === "none") return "no sandbox";
  return networkOpen ? "open network" : null;
}

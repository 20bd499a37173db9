import type { StartOptions } from "../../sandbox/backend.ts";
import { hasHandedIn } from "./handed-in.ts";
import type { Job } from "./task-handle.ts";

/** Puts what a backend has to say about a sandbox where the person and the agent will see it. */
export function newsFor(job: Job, purpose: "agent" | "check"): Omit<StartOptions, "onProgress"> {
  return {
    onHeld(reason, kind) {
      // A pane shows progress in place of the reason.
      if (reason !== null) job.engine.live.progress(job.task.id, null);
      job.hold(reason);
      // In a cluster full of agents that each wait for their check, none would ever get one.
      const makesRoom = kind === "crowded" && purpose === "check" && !job.execution.attached;
      if (makesRoom && job.workspace.isOpen) void job.workspace.restart();
    },
    onLost(reason) {
      job.hold(reason);
      if (purpose === "agent" && !hasHandedIn(job)) job.notify(`Your sandbox was lost. ${reason}`);
    },
    onNetwork(open) {
      const { id: task, networkOpen = false } = job.task;
      if (open !== networkOpen) job.engine.journal.append({ type: "task.network_probed", task, open });
    },
  };
}

import type { StartOptions } from "../../sandbox/backend.ts";
import type { TaskHandle } from "./task-handle.ts";

/** Puts what a backend has to say about a sandbox where the person and the agent will see it. */
export function newsFor(handle: TaskHandle, purpose: "agent" | "check"): Omit<StartOptions, "onProgress"> {
  return {
    onHeld(reason, kind) {
      // A pane shows progress in place of the reason.
      if (reason !== null) handle.sandboxes.live.progress(handle.task.id, null);
      handle.hold(reason);
      // In a cluster full of agents that each wait for their check, none would ever get one.
      const makesRoom = kind === "crowded" && purpose === "check" && !handle.execution.attached;
      if (makesRoom && handle.workspace.isOpen) void handle.workspace.restart();
    },
    onLost(reason) {
      handle.hold(reason);
      if (purpose === "agent" && !handle.isSubmitted) handle.tell(`Your sandbox was lost. ${reason}`);
    },
    onNetwork(open) {
      const { id: task, networkOpen = false } = handle.task;
      if (open !== networkOpen) handle.journal.append({ type: "task.network_probed", task, open });
    },
  };
}

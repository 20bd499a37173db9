import type { JournalEvent } from "../events.ts";
import type { Task } from "../state.ts";

/** How a task leaves the lists, and comes back. */
export function tidied(task: Task, event: JournalEvent): Partial<Task> {
  switch (event.type) {
    case "land.finished":
      return event.error === null && task.state === "done" ? { archived: true } : {};
    case "land.noticed":
      return { archived: true, landed: task.head, landedAs: event.commit };
    case "task.archived":
      return { archived: true };
    case "task.unarchived":
    case "task.moved":
      return task.archived ? { archived: false } : {};
    case "removal.started":
      return { archived: true, removal: "started" };
    case "removal.finished":
      return { removal: "finished" };
    default:
      return {};
  }
}

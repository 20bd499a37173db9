import { canFork } from "../../protocol/turns.ts";
import { openReference } from "../actions/code-viewer.ts";
import { openFork, openRewind } from "../actions/turns.ts";
import { onTask, section } from "./section.ts";

// The keys that act on what the cursor is on: a turn, or a reference to code. Each only opens a dialog or a page.

export const TURNS = [
  ...section("Tasks", "task", [], {
    rewind: { keys: ["<"], help: "Rewind to a turn", ...onTask(openRewind) },
    fork: {
      keys: ["|"],
      help: "Fork from a turn",
      ...onTask(
        openFork,
        (task) => canFork(task) || `${task.alias} is not one conversation, so it cannot be forked.`,
      ),
    },
  }),
  ...section("Reading", "read", ["zoom", "pager"], {
    code: { keys: ["e"], help: "Open a path:line", run: openReference },
  }),
];

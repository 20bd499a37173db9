import { reviewOf } from "../../protocol/changes.ts";
import { KEY_DELAY_MS } from "../state/keymap.ts";
import { selectedTask } from "../state/selection.ts";
import type { CockpitState } from "../state/store.ts";
import { stepFiles, stepHunks, toggleFileList, toggleFilter } from "../views/changes/cursor.ts";
import {
  askSecondAgent,
  drop,
  openSendForm,
  proveTests,
  restoreDropped,
  toggleViewed,
} from "../views/changes/review.ts";
import { changes } from "../views/changes/view.ts";
import { moveKey, onTask, section } from "./section.ts";

// The keys of the Changes view.

export const CHANGES = section("Changes", "changes", ["zoom"], {
  send: {
    keys: ["ctrl+s"],
    label: (state) => (openReview(state).comments.length > 0 ? "send" : ""),
    help: "Send all comments",
    run: openSendForm,
  },
  viewed: { keys: ["."], label: "viewed", help: "Viewed; on to the next", run: toggleViewed },
  nextFile: { ...moveKey(["J"], "Next file", stepFiles, 1), label: "next file" },
  previousFile: moveKey(["K"], "Previous file", stepFiles, -1),
  nextHunk: moveKey(["}"], "Next hunk or comment", stepHunks, 1),
  previousHunk: moveKey(["{"], "Previous hunk or comment", stepHunks, -1),
  drop: {
    keys: ["-"],
    label: "drop",
    help: "Drop a file, hunk or comment",
    delayMs: KEY_DELAY_MS.action,
    run: drop,
  },
  restore: { keys: [], help: "Put back what was last dropped", run: onTask(restoreDropped).run },
  opinion: {
    keys: ["Q"],
    label: (state) =>
      openReview(state).secondOpinion || openReview(state).comments.length > 0 ? "" : "second agent",
    help: "Have a second agent review",
    delayMs: KEY_DELAY_MS.action,
    run: onTask(askSecondAgent).run,
  },
  prove: {
    keys: ["%"],
    help: "Try its new tests without it",
    delayMs: KEY_DELAY_MS.action,
    run: onTask(proveTests).run,
  },
  recent: { keys: ["="], help: "Since your last look, or all", run: toggleFilter },
  list: { keys: ["\\"], help: "Hide or show the file list", run: toggleFileList },
}).map((binding) => ({ ...binding, enabled: ({ zoom }: CockpitState) => zoom?.view === changes }));

function openReview(state: CockpitState): ReturnType<typeof reviewOf> {
  return reviewOf(selectedTask(state) ?? {});
}

import type { Task } from "../../../protocol/state.ts";
import { isFinished } from "../../../protocol/task-states.ts";
import { confirmGc, confirmRemoval, showOrHideArchive, toggleArchived } from "../../actions/tidying.ts";
import { ON_A_TASK, onTask, section, WATCHING } from "./binding.ts";

const isOver = ({ state }: Task): boolean => isFinished(state);

export const TIDYING = section("Tidying up", "tidy", {
  archive: { keys: ["z"], help: "Archive, or bring back", ...onTask(toggleArchived, isOver) },
  archived: { keys: ["Z"], help: "Show or hide the archive", modes: ON_A_TASK, run: showOrHideArchive },
  remove: { keys: ["X"], help: "Remove the task", ...onTask(confirmRemoval, isOver) },
  gc: { keys: [], help: "Free disk space", modes: WATCHING, run: confirmGc },
});

import type { Task } from "../../../protocol/state.ts";
import { openEditor, syncTask, tendPullRequest } from "../../actions/branch.ts";
import { onTask, section } from "./binding.ts";

function isWhole({ alias, parent }: Task): true | string {
  return parent === null || `${alias} is a subtask. Choose its task.`;
}

export const BRANCH = section("The task's branch", "branch", {
  edit: { keys: ["O"], help: "Open it in your editor", ...onTask(openEditor, isWhole) },
  sync: { keys: ["S"], help: "Rebase and check again", ...onTask(syncTask, isWhole) },
  pull: {
    keys: ["P"],
    help: "Pull request: open, answer",
    ...onTask(
      tendPullRequest,
      ({ alias, state, parent, pullRequest }) =>
        pullRequest !== undefined ||
        (state === "done" && parent === null) ||
        `${alias} has no finished work to push.`,
    ),
  },
});

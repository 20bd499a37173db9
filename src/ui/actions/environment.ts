import { commandLines, COMMIT_OFFER, INITIALIZER_GOAL } from "../../protocol/present/environment.ts";
import type { ProjectCommands } from "../../protocol/values.ts";
import { refreshProject } from "../connection/engine.ts";
import { withSelection } from "../state/selection.ts";
import type { Cockpit } from "../state/store.ts";
import { confirmAfterReply } from "./dialogs.ts";
import { acknowledge, hint } from "./feedback.ts";

// Having an agent work out the project's set-up and check, and committing those that were accepted.

export async function offerInitializer(cockpit: Cockpit): Promise<void> {
  const { name, setup, check } = await cockpit.client.request("project.show", {});
  const now = commandLines({ setup: setup ?? "none", check: check ?? "none" });
  confirmAfterReply(cockpit, {
    title: `Have an agent work out how ${name} is set up and checked?`,
    text: [...now, "It proposes others if these do not work, and changes no code."].join("\n"),
    async proceed() {
      const outcome = await cockpit.client.request("task.start", {
        goal: INITIALIZER_GOAL,
        mode: "environment",
      });
      cockpit.store.setState((state) => withSelection(state, outcome.task.uid));
      acknowledge(cockpit, outcome, `Started ${outcome.task.id}.`);
    },
  });
}

export async function offerCommitOfAccepted(cockpit: Cockpit): Promise<void> {
  const { accepted } = await cockpit.client.request("project.show", {});
  if (Object.keys(accepted).length > 0) return offerCommit(cockpit, accepted);
  hint(cockpit, "You have accepted no set-up or check that the config lacks.");
}

/** For the project of `task`, or else the cockpit's own. */
export function offerCommit(cockpit: Cockpit, commands: ProjectCommands, task?: string): void {
  confirmAfterReply(cockpit, {
    title: COMMIT_OFFER.question,
    text: [...commandLines(commands), "Either way, your own tasks use it from now on."].join("\n"),
    async proceed() {
      hint(cockpit, (await cockpit.client.request("environment.commit", { task })).summary);
      await refreshProject(cockpit);
    },
  });
}

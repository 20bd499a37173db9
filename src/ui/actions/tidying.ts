import type { Task } from "../../protocol/state.ts";
import { gcLines, removalLines } from "../../protocol/tidying.ts";
import { mostPressing, selectedTask } from "../roster.ts";
import type { Cockpit } from "../store.ts";
import { confirmLate } from "./confirm.ts";
import { stillHere } from "./late.ts";
import { acknowledge, hint, showLines, tell } from "./report.ts";

export async function toggleArchived(cockpit: Cockpit, { id, alias, archived }: Task): Promise<void> {
  const outcome = await cockpit.client.request("task.archive", { task: id, undo: archived });
  acknowledge(cockpit, outcome, archived ? `${alias} is back on the list.` : `Archived ${alias}.`);
}

export function showOrHideArchive(cockpit: Cockpit): void {
  const state = cockpit.store.getState();
  const showsArchived = !state.showsArchived;
  const stays = state.zoom !== null || (state.selected !== null && !selectedTask(state)?.archived);
  const selected = stays ? state.selected : mostPressing({ ...state, showsArchived, selected: null });
  cockpit.store.setState({ showsArchived, selected });
  hint(cockpit, `Archived tasks are ${showsArchived ? "shown" : "hidden"}.`);
}

export async function confirmRemoval(cockpit: Cockpit, { id: task, alias, title }: Task): Promise<void> {
  const stayed = stillHere(cockpit);
  hint(cockpit, `Looking at what ${alias} holds…`);
  const removal = await cockpit.client.request("task.remove", { task, dryRun: true });
  if (!stayed()) return hint(cockpit, `${alias} was not removed.`);
  cockpit.store.setState({ hint: null });
  confirmLate(cockpit, {
    title: `Remove ${alias} ${title}?`,
    text: removalLines(removal).join("\n"),
    async proceed() {
      const outcome = await cockpit.client.request("task.remove", { task, force: removal.loses.length > 0 });
      if (outcome.removed) acknowledge(cockpit, outcome, `Removed ${alias}.`);
      else
        tell(
          cockpit,
          "error",
          `${alias} was not removed, as that would now lose ${outcome.loses.join("; ")}.`,
        );
    },
  });
}

export async function confirmGc(cockpit: Cockpit): Promise<void> {
  const stayed = stillHere(cockpit);
  hint(cockpit, "Measuring…");
  const report = await cockpit.client.request("gc", { dryRun: true });
  const lines = gcLines(report);
  cockpit.store.setState({ hint: null });
  if (report.removed.length === 0 || !stayed()) return tell(cockpit, "notice", lines.join("\n"));
  confirmLate(cockpit, {
    title: "Free disk space?",
    text: lines.join("\n"),
    proceed: async () => showLines(cockpit, "Disk space", gcLines(await cockpit.client.request("gc", {}))),
  });
}

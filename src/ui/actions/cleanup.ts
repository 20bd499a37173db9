import { gcLines, removalLines } from "../../protocol/present/reports.ts";
import type { Task } from "../../protocol/state.ts";
import { mostUrgentTask, selectedTask } from "../state/selection.ts";
import type { Cockpit } from "../state/store.ts";
import { confirmAfterReply } from "./dialogs.ts";
import { acknowledge, hint, showLines, showToast, trackScreen } from "./feedback.ts";

export async function toggleArchived(cockpit: Cockpit, { id, alias, archived }: Task): Promise<void> {
  const outcome = await cockpit.client.request("task.archive", { task: id, undo: archived });
  acknowledge(cockpit, outcome, archived ? `${alias} is back on the list.` : `Archived ${alias}.`);
}

export function showOrHideArchive(cockpit: Cockpit): void {
  const state = cockpit.store.getState();
  const showsArchived = !state.showsArchived;
  const stays = state.zoom !== null || (state.selected !== null && !selectedTask(state)?.archived);
  const selected = stays ? state.selected : mostUrgentTask({ ...state, showsArchived, selected: null });
  cockpit.store.setState({ showsArchived, selected });
  hint(cockpit, `Archived tasks are ${showsArchived ? "shown" : "hidden"}.`);
}

export async function confirmRemoval(cockpit: Cockpit, { id: task, alias, title }: Task): Promise<void> {
  const stayed = trackScreen(cockpit);
  hint(cockpit, `Looking at what ${alias} holds…`);
  const removal = await cockpit.client.request("task.remove", { task, dryRun: true });
  if (!stayed()) return hint(cockpit, `${alias} was not removed.`);
  hint(cockpit, null);
  confirmAfterReply(cockpit, {
    title: `Remove ${alias} ${title}?`,
    text: removalLines(removal).join("\n"),
    async proceed() {
      const outcome = await cockpit.client.request("task.remove", { task, force: removal.loses.length > 0 });
      if (outcome.removed) return acknowledge(cockpit, outcome, `Removed ${alias}.`);
      const loss = outcome.loses.join("; ");
      showToast(cockpit, "error", `${alias} was not removed, as that would now lose ${loss}.`);
    },
  });
}

export async function confirmFreeSpace(cockpit: Cockpit): Promise<void> {
  const stayed = trackScreen(cockpit);
  hint(cockpit, "Measuring…");
  const report = await cockpit.client.request("gc", { dryRun: true });
  const lines = gcLines(report);
  hint(cockpit, null);
  if (report.removed.length === 0 || !stayed()) return showToast(cockpit, "notice", lines.join("\n"));
  confirmAfterReply(cockpit, {
    title: "Free disk space?",
    text: lines.join("\n"),
    proceed: async () => showLines(cockpit, "Disk space", gcLines(await cockpit.client.request("gc", {}))),
  });
}

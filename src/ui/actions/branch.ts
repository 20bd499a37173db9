import type { Task } from "../../protocol/state.ts";
import { editFolder } from "../desktop/editor.ts";
import { keyOf } from "../state/keymap.ts";
import type { Cockpit } from "../state/store.ts";
import { openForm } from "./dialogs.ts";
import { acknowledge, hint, showToast, showWhenReady } from "./feedback.ts";

// What happens to a task's branch: editing, syncing and pull requests.

const PULL_REQUEST_KINDS = [
  { value: "ready", meaning: "Pushes the work, and asks for a review." },
  { value: "draft", meaning: "Pushes the work, and opens a draft." },
];

const UNCOMMITTED_OPTIONS = [
  { value: "keep", meaning: "It builds on your uncommitted changes, so nothing is pushed." },
  { value: "publish", meaning: "Pushes your uncommitted changes too." },
];

/** A graphical editor returns at once, so its edits are sent the next time that this runs. */
export async function openEditor(cockpit: Cockpit, { id: task, alias }: Task): Promise<void> {
  const { client, host, store } = cockpit;
  const { folder, notices } = await client.request("editor.open", { task });
  await host.releaseTerminal(() => editFolder(folder));
  const outcome = await client.request("editor.send", { task });
  if (outcome.files.length > 0) return acknowledge(cockpit, outcome, outcome.summary);
  const later = `Edits go to its agent with your next message, or with ${keyOf(store.getState(), "branch.edit")} again.`;
  showToast(cockpit, "notice", [`${alias} is open in ${folder}`, later, ...notices].join("\n"));
}

export async function syncTask(cockpit: Cockpit, { id: task, alias }: Task): Promise<void> {
  hint(cockpit, `Looking for newer work for ${alias}…`);
  const outcome = await cockpit.client.request("task.sync", { task });
  acknowledge(cockpit, outcome, outcome.summary);
}

/** Opens a pull request for the task. If it has one, fetches its review. */
export async function openOrReviewPullRequest(cockpit: Cockpit, task: Task): Promise<void> {
  if (!task.pullRequest) {
    const request = cockpit.client.request("land.preview", { tasks: [task.id] });
    return showWhenReady(cockpit, request, ({ tasks: [preview] }) =>
      openPullRequestForm(cockpit, task, preview?.message.subject ?? ""),
    );
  }
  hint(cockpit, `Reading #${task.pullRequest.number}…`);
  showSummary(cockpit, await cockpit.client.request("pull.review", { task: task.id }));
}

function openPullRequestForm(cockpit: Cockpit, task: Task, subject: string): void {
  openForm(cockpit, {
    id: `${task.id} pull request`,
    title: `Open a pull request for ${task.alias}${task.verified ? "" : " (not verified)"}`,
    fields: [
      { name: "title", label: "Title", initial: subject, placeholder: subject },
      { name: "branch", label: "Branch", placeholder: task.branch },
      { name: "into", label: "Into", placeholder: "The branch that the task came from" },
      { name: "kind", label: "As", initial: "ready", options: PULL_REQUEST_KINDS },
      ...(task.base.includesUncommitted
        ? [{ name: "own", label: "Your changes", initial: "keep", options: UNCOMMITTED_OPTIONS }]
        : []),
    ],
    async submit({ title, branch, into, kind, own }) {
      const opened = await cockpit.client.request("pull.open", {
        task: task.id,
        title: title?.trim() || undefined,
        branch: branch?.trim() || undefined,
        into: into?.trim() || undefined,
        draft: kind === "draft",
        includeUncommitted: own === "publish",
      });
      showSummary(cockpit, opened);
    },
  });
}

function showSummary(cockpit: Cockpit, { summary, notices }: { summary: string; notices: string[] }): void {
  hint(cockpit, null);
  showToast(cockpit, "notice", [summary, ...notices].join("\n"));
}

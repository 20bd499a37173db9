import type { Task } from "../../protocol/state.ts";
import { editFolder } from "../desktop/editor.ts";
import { keyOf } from "../input/key-names.ts";
import type { Cockpit } from "../store.ts";
import { openForm } from "./forms.ts";
import { acknowledge, hint, tell } from "./report.ts";

const KINDS = [
  { value: "ready", meaning: "Pushes the work, and asks for a review." },
  { value: "draft", meaning: "Pushes the work, and opens a draft." },
];

const OWN_CHANGES = [
  { value: "keep", meaning: "It builds on your uncommitted changes, so nothing is pushed." },
  { value: "publish", meaning: "Pushes your uncommitted changes too." },
];

/** An editor with a window of its own returns at once, so its edits are sent by the next press. */
export async function openEditor(cockpit: Cockpit, { id: task, alias }: Task): Promise<void> {
  const { client, host, store } = cockpit;
  const { folder, notices } = await client.request("editor.open", { task });
  await host.lend(() => editFolder(folder));
  const outcome = await client.request("editor.send", { task });
  if (outcome.files.length > 0) return acknowledge(cockpit, outcome, outcome.summary);
  const later = `Edits go to its agent with your next message, or with ${keyOf(store.getState(), "branch.edit")} again.`;
  tell(cockpit, "notice", [`${alias} is open in ${folder}`, later, ...notices].join("\n"));
}

export async function syncTask(cockpit: Cockpit, { id: task, alias }: Task): Promise<void> {
  hint(cockpit, `Looking for newer work for ${alias}…`);
  const outcome = await cockpit.client.request("task.sync", { task });
  acknowledge(cockpit, outcome, outcome.summary);
}

/** Opens the task's pull request, or once it has one, fetches the review. */
export async function tendPullRequest(cockpit: Cockpit, task: Task): Promise<void> {
  if (!task.pullRequest) return composePullRequest(cockpit, task);
  hint(cockpit, `Reading #${task.pullRequest.number}…`);
  report(cockpit, await cockpit.client.request("pull.review", { task: task.id }));
}

function composePullRequest(cockpit: Cockpit, task: Task): void {
  openForm(cockpit, {
    id: `${task.id} pull request`,
    title: `Open a pull request for ${task.alias}${task.verified ? "" : " (not verified)"}`,
    fields: () => [
      { name: "title", label: "Title", initial: "", placeholder: task.title },
      { name: "branch", label: "Branch", initial: "", placeholder: task.branch },
      { name: "into", label: "Into", initial: "", placeholder: "The branch that the task came from" },
      { name: "kind", label: "As", initial: "ready", options: KINDS },
      ...(task.base.includesUncommitted
        ? [{ name: "own", label: "Your changes", initial: "keep", options: OWN_CHANGES }]
        : []),
    ],
    async submit({ kind, own, ...typed }) {
      const [title, branch, into] = [typed.title, typed.branch, typed.into].map(
        (text) => text?.trim() || undefined,
      );
      report(
        cockpit,
        await cockpit.client.request("pull.open", {
          task: task.id,
          title,
          branch,
          into,
          draft: kind === "draft",
          includeUncommitted: own === "publish",
        }),
      );
    },
  });
}

function report(cockpit: Cockpit, { summary, notices }: { summary: string; notices: string[] }): void {
  cockpit.store.setState({ hint: null });
  tell(cockpit, "notice", [summary, ...notices].join("\n"));
}

import { changedTestsLines } from "../../protocol/changed-tests.ts";
import type { Checkpoint } from "../../protocol/reports.ts";
import type { Task } from "../../protocol/state.ts";
import type { ChangedLine } from "../content/diff.ts";
import { editPlan } from "../desktop/edit-plan.ts";
import { selectedTask } from "../roster.ts";
import type { Cockpit } from "../store.ts";
import { seenRequest } from "./approval.ts";
import { confirm } from "./confirm.ts";
import { openForm } from "./forms.ts";
import { acknowledge } from "./report.ts";
import { say } from "./task.ts";

export async function changePlan(cockpit: Cockpit): Promise<void> {
  const task = cockpit.store.getState().engine.tasks[seenRequest(cockpit)?.task ?? ""];
  if (task)
    acknowledge(
      cockpit,
      await cockpit.host.lend(() => editPlan(cockpit.client, task.alias)),
      "Trying your plan…",
    );
}

export function composeComment(cockpit: Cockpit, path: string, { sign, number, text }: ChangedLine): void {
  const task = selectedTask(cockpit.store.getState());
  if (!task) return;
  const place = `${path}:${number ?? ""}`;
  // The path and the line are the agent's or the repository's, and must not pass for the person's words.
  const quoted = (words: string): string => JSON.stringify(words.slice(0, 300)).replaceAll("</", "<\\/");
  const about = `On ${quoted(place)}, ${sign === "-" ? "the removed line" : "the line"} ${quoted(text)}:`;
  openForm(cockpit, {
    id: `${task.id} ${sign}${place}`,
    title: `Comment on ${place}`,
    task: task.id,
    fields: () => [
      {
        name: "comment",
        label: "Say",
        initial: "",
        placeholder: "It goes to the agent, with the line",
        kind: "words",
        takesImages: true,
      },
    ],
    submit: ({ comment = "" }) => say(cockpit, task, comment.trim() && `${about}\n${comment}`, comment),
  });
}

export function confirmRewind(cockpit: Cockpit, task: Task, { number, after }: Checkpoint): void {
  confirm(cockpit, {
    title: `Rewind ${task.alias} to checkpoint ${number}?`,
    text: `Its files and its conversation go back to: ${after}`,
    async proceed() {
      acknowledge(
        cockpit,
        await cockpit.client.request("task.rewind", { task: task.id, to: number }),
        `Rewound ${task.alias}.`,
      );
    },
  });
}

const WAYS = [
  { value: "merge", meaning: "Keeps the task's commits." },
  { value: "squash", meaning: "Makes one commit, which keeps their trailers." },
  { value: "resolve", meaning: "Lands nothing yet: the agent first merges your branch into its work." },
];

/** Landing accepts a task's changed tests, so the person sees them first. */
export function composeLanding(cockpit: Cockpit, task: Task): void {
  if (!task.changedTests) return openLanding(cockpit, task);
  confirm(cockpit, {
    title: `Land ${task.alias} with its changed tests?`,
    text: changedTestsLines(task.changedTests).slice(0, 6).join("\n"),
    proceed: () => Promise.resolve(openLanding(cockpit, task)),
  });
}

function openLanding(cockpit: Cockpit, task: Task): void {
  const project = cockpit.store.getState().engine.projects[task.project]?.name ?? "";
  openForm(cockpit, {
    id: `${task.id} land`,
    title: `Land ${task.alias} on ${project}'s current branch${task.verified ? "" : " (not verified)"}`,
    fields: () => [
      { name: "way", label: "How", initial: "merge", options: WAYS },
      { name: "message", label: "Message", initial: "", placeholder: task.title },
    ],
    async submit({ way, message = "" }) {
      const { client } = cockpit;
      if (way === "resolve")
        return acknowledge(
          cockpit,
          await client.request("task.resolve", { task: task.id }),
          `${task.alias} is merging your branch.`,
        );
      const outcome = await client.request("task.land", {
        task: task.id,
        squash: way === "squash",
        message: message.trim() || undefined,
      });
      const { into } = outcome;
      acknowledge(
        cockpit,
        outcome,
        into === task.branch ? `Updated ${into}.` : `Landed ${task.alias} on ${into}.`,
      );
    },
  });
}

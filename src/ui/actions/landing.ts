import { changedTestsLines } from "../../protocol/changed-tests.ts";
import type { LandingPreview, TaskPreview } from "../../protocol/commands/landing.ts";
import { Failure } from "../../protocol/failure.ts";
import { DETACHED_HEAD, landInOrder, type Queue, queueSummary } from "../../protocol/landing-queue.ts";
import { lastLanding, resolveCommand } from "../../protocol/landing.ts";
import type { Task } from "../../protocol/state.ts";
import { landingRows } from "../render/landing.ts";
import type { Field } from "../state/dialogs.ts";
import { keyOf } from "../state/keymap.ts";
import { type LandingState, markedTasks } from "../state/landing.ts";
import type { Cockpit } from "../state/store.ts";
import { confirm, openForm } from "./dialogs.ts";
import { acknowledge, attempt, hint, showToast, showWhenReady } from "./feedback.ts";

// Marking tasks, landing them while the person goes on working, and taking a landing back.

const TEST_LINES = 6;

const METHODS = [
  { value: "merge", meaning: "Keeps the commits. An edited message goes on a merge commit." },
  { value: "squash", meaning: "One commit for each task. Under a one-line message goes the agent's report." },
];
const RESOLVE = {
  value: "resolve",
  meaning: "Lands nothing yet: the agent first merges your branch into its work.",
};

export function toggleMark(cockpit: Cockpit, { id }: Task): void {
  const marked = markedTasks(cockpit.store.getState()).map((task) => task.id);
  update(cockpit, { marked: marked.includes(id) ? marked.filter((other) => other !== id) : [...marked, id] });
}

/** Landing accepts a task's changed tests, so the person sees those of each first. */
export function landTasks(cockpit: Cockpit, tasks: Task[], unseen = tasks): Promise<void> | void {
  const [task, ...rest] = unseen;
  if (!task) {
    const request = cockpit.client.request("land.preview", { tasks: tasks.map(({ id }) => id) });
    return showWhenReady(cockpit, request, (preview) => openLandingForm(cockpit, preview));
  }
  if (!task.changedTests) return landTasks(cockpit, tasks, rest);
  confirm(cockpit, {
    title: `Land ${task.alias} with its changed tests?`,
    text: changedTestsLines(task.changedTests).slice(0, TEST_LINES).join("\n"),
    proceed: () => landTasks(cockpit, tasks, rest),
  });
}

export async function resolveTask(cockpit: Cockpit, task: string): Promise<void> {
  const outcome = await cockpit.client.request("task.resolve", { task });
  update(cockpit, { stopped: null });
  acknowledge(cockpit, outcome, `${outcome.task.id} is merging your branch.`);
}

export function confirmUndo(cockpit: Cockpit): void {
  const { engine } = cockpit.store.getState();
  const last = lastLanding(engine);
  if (!last) return;
  const { id, alias, title, project } = last.task;
  const { into } = last.landing;
  confirm(cockpit, {
    title: `Take back the landing of ${alias} ${title}?`,
    text: `${into} and its files in ${engine.projects[project]?.name ?? ""} go back to where they were. Your uncommitted edits stay, and ${alias} returns to the list.`,
    async proceed() {
      const outcome = await cockpit.client.request("land.undo", { task: id });
      acknowledge(cockpit, outcome, `Took ${alias} back off ${into}.`);
    },
  });
}

function openLandingForm(cockpit: Cockpit, { into, tasks: previews }: LandingPreview): void {
  if (into === null) return showToast(cockpit, "error", DETACHED_HEAD);
  const { engine, project, landing } = cockpit.store.getState();
  const tasks = previews.map(({ task }) => task);
  const only = tasks.length === 1 ? tasks[0] : undefined;
  const home = Object.values(engine.projects).find(({ root }) => root === tasks[0]?.project);
  const place = home && home.root !== project?.root ? `${into} in ${home.name}` : into;
  const messageFields = previews.map(({ task, message }): Field => ({
    name: task.uid,
    label: only ? "Message" : task.id,
    initial: landing.messages[task.uid] ?? message.subject,
    placeholder: message.subject,
  }));
  const how: Field = {
    name: "method",
    label: "How",
    initial: "merge",
    options: only ? [...METHODS, RESOLVE] : METHODS,
  };
  openForm(cockpit, {
    id: `${tasks.map(({ uid }) => uid).join(" ")} land`,
    title: `Land ${tasks.map(({ id }) => id).join(", ")} on ${place}${only ? "" : ", in this order"}`,
    intro: (state, width, room) => landingRows(state, previews, width, room),
    fields: [...messageFields, how],
    async submit({ method, ...typed }) {
      const squash = method === "squash";
      // The form's drafts go when it closes, which is before it is known whether a task lands.
      const edits = previews.map((preview) => [preview.task.uid, editOf(preview, typed)] as const);
      update(cockpit, {
        messages: { ...cockpit.store.getState().landing.messages, ...Object.fromEntries(edits) },
      });
      if (only && method === "resolve") return resolveTask(cockpit, only.uid);
      const entries = previews.map((preview) => {
        const edit = editOf(preview, typed);
        const keepsReport = squash && edit !== undefined && !edit.includes("\n");
        return { task: preview.task, message: keepsReport ? `${edit}\n\n${preview.message.body}` : edit };
      });
      void attempt(cockpit, () => runQueue(cockpit, { into, entries, squash }));
    },
  });
}

/** Undefined where the person has left the subject as it is. */
function editOf({ task, message }: TaskPreview, typed: Record<string, string>): string | undefined {
  const text = typed[task.uid]?.trim() ?? "";
  return text === "" || text === message.subject ? undefined : text;
}

async function runQueue(cockpit: Cockpit, queue: Queue): Promise<void> {
  const { store } = cockpit;
  if (store.getState().landing.running)
    throw new Failure("Another landing is under way. Land again when it is over.");
  const tasks = queue.entries.map(({ task }) => task.uid);
  const report = await landInOrder(cockpit.client, queue, {
    onStart: (_task, at) => update(cockpit, { running: { tasks, at }, stopped: null }),
    onLanded({ task }) {
      const { marked, messages } = store.getState().landing;
      update(cockpit, {
        marked: marked.filter((id) => id !== task.uid),
        messages: { ...messages, [task.uid]: undefined },
      });
    },
  });
  update(cockpit, { running: null });

  const { landed, failed } = report;
  const isQueue = tasks.length > 1;
  const notices = landed.flatMap(({ task, notices }) =>
    notices.map((notice) => (isQueue ? `${task.id}: ${notice}` : notice)),
  );
  if (!failed) {
    const undo = `${keyOf(store.getState(), "land.undo")} takes ${isQueue ? "the last" : "it"} back.`;
    const hasLanded = landed.every(({ task }) => task.landed);
    return acknowledge(
      cockpit,
      { notices },
      hasLanded ? `${queueSummary(report)} ${undo}` : `Updated ${queue.into}.`,
    );
  }
  // A toast shows only its first rows, and a failed check's output is long. So the way out comes first.
  const isResolvable = failed.error.endsWith(resolveCommand(failed.task));
  const offer = `${keyOf(store.getState(), "land.resolve")} hands it to ${failed.task}'s agent, to merge ${queue.into} into its work.`;
  const lead = [...(isQueue ? [queueSummary(report)] : []), ...(isResolvable ? [offer] : [])].join(" ");
  const error = [lead, failed.error].filter(Boolean).join("\n");
  const task = tasks[landed.length];
  if (isResolvable && task) update(cockpit, { stopped: { task, error } });
  hint(cockpit, null);
  showToast(cockpit, "error", error);
}

function update({ store }: Cockpit, change: Partial<LandingState>): void {
  store.setState(({ landing }) => ({ landing: { ...landing, ...change } }));
}

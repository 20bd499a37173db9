import { changedTestsLines } from "../../protocol/changed-tests.ts";
import type { TaskPreview } from "../../protocol/commands/landing.ts";
import { Failure } from "../../protocol/failure.ts";
import { DETACHED_HEAD, landInOrder, type Queue, queueSummary } from "../../protocol/landing-queue.ts";
import { lastLanding, resolveCommand } from "../../protocol/landing.ts";
import type { Task } from "../../protocol/state.ts";
import { landingRows } from "../render/landing.ts";
import { activeForm, type Field } from "../state/dialogs.ts";
import { textOf } from "../state/draft.ts";
import { keyOf } from "../state/keymap.ts";
import { type LandingState, markedTasks } from "../state/landing.ts";
import type { Cockpit, CockpitState } from "../state/store.ts";
import { confirm, openForm, updateForm } from "./dialogs.ts";
import { acknowledge, attempt, hint, showToast } from "./feedback.ts";

// Marking tasks, landing them while the person goes on working, and taking a landing back.

const TEST_LINES = 6;

const METHODS = [
  { value: "merge", meaning: "Keeps the task's commits. An edited message gets a merge commit." },
  { value: "squash", meaning: "One commit, with the agent's report under a one-line message." },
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
  if (!task) return openLandingForm(cockpit, tasks);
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

/** It opens at once, so that an early Enter is its own, and fills in when the engine has answered. */
async function openLandingForm(cockpit: Cockpit, tasks: Task[]): Promise<void> {
  const { store, client } = cockpit;
  const ids = tasks.map(({ id }) => id);
  const id = `${ids.join(" ")} land`;
  const title = `Land ${tasks.map(({ alias }) => alias).join(", ")}`;
  const request = client.request("land.preview", { tasks: ids }).then(({ into, tasks: previews }) => {
    if (into === null) throw new Failure(DETACHED_HEAD);
    return { into, previews };
  });
  openForm(cockpit, {
    id,
    title,
    fields: (state) => fieldsOf(state, tasks, []),
    verb({ drafts }) {
      const method = drafts[id]?.method;
      return method && textOf(method) === RESOLVE.value ? "resolve" : "land";
    },
    submit: async (values) => submitLanding(cockpit, await request, values),
  });

  const isOpen = (): boolean => activeForm(store.getState())?.id === id;
  const { into, previews } = await request.catch((error: unknown) => {
    if (isOpen()) store.setState({ dialog: null });
    throw error;
  });
  if (!isOpen()) return;
  const { engine, project } = store.getState();
  const home = engine.projects[tasks[0]?.project ?? ""];
  const place = home && home.root !== project?.root ? `${into} in ${home.name}` : into;
  updateForm(cockpit, {
    title: `${title} on ${place}${tasks.length > 1 ? ", in this order" : ""}`,
    intro: (state, width, room) => landingRows(state, previews, width, room),
    fields: (state) => fieldsOf(state, tasks, previews),
  });
}

/** The choice comes first, where the rest of a word that began with the key closes the form. */
function fieldsOf({ landing }: CockpitState, tasks: Task[], previews: TaskPreview[]): Field[] {
  const isQueue = tasks.length > 1;
  return [
    { name: "method", label: "How", initial: "merge", options: isQueue ? METHODS : [...METHODS, RESOLVE] },
    ...tasks.map(({ id, alias }, index) => {
      const subject = previews[index]?.message.subject;
      const initial = landing.messages[id] ?? subject;
      return { name: id, label: isQueue ? alias : "Message", initial, placeholder: subject };
    }),
  ];
}

async function submitLanding(
  cockpit: Cockpit,
  { into, previews }: { into: string; previews: TaskPreview[] },
  { method, ...typed }: Record<string, string>,
): Promise<void> {
  const squash = method === "squash";
  // The form's drafts go when it closes, which is before it is known whether a task lands.
  const messages = { ...cockpit.store.getState().landing.messages };
  const entries = previews.map((preview) => {
    const edit = (messages[preview.task.uid] = editOf(preview, typed));
    const keepsReport = squash && edit !== undefined && !edit.includes("\n");
    return { task: preview.task, message: keepsReport ? `${edit}\n\n${preview.message.body}` : edit };
  });
  update(cockpit, { messages });
  if (method === "resolve") for (const { task } of previews) await resolveTask(cockpit, task.uid);
  else void attempt(cockpit, () => runQueue(cockpit, { into, entries, squash }));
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
  const cause = isResolvable ? failed.error.replace(/\s*To have the agent [^\n]*$/, "") : failed.error;
  const error = [lead, cause].filter(Boolean).join("\n");
  const task = tasks[landed.length];
  if (isResolvable && task) update(cockpit, { stopped: { task, error } });
  hint(cockpit, null);
  showToast(cockpit, "error", error);
}

function update({ store }: Cockpit, change: Partial<LandingState>): void {
  store.setState(({ landing }) => ({ landing: { ...landing, ...change } }));
}

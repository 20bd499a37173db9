import { rootOf } from "../../protocol/plan.ts";
import { matchingChoices } from "../content/dialog.ts";
import { keyNames } from "../content/help.ts";
import type { Choice } from "../dialogs.ts";
import { usable } from "../input/bindings/binding.ts";
import { draftOf, edit, textOf } from "../input/draft.ts";
import type { Key } from "../input/keys.ts";
import { clamp } from "../layout.ts";
import { listedTasks } from "../roster.ts";
import type { Cockpit } from "../store.ts";
import { zoomOn } from "./navigation.ts";

const STEPS: Record<string, number> = { up: -1, "ctrl+p": -1, "shift+tab": -1, down: 1, "ctrl+n": 1, tab: 1 };

/** Offers every action that applies now, with its keys, and every task. */
export function openPalette({ store }: Cockpit, key: Key): void {
  const state = store.getState();
  const actions = usable(state)
    .filter(({ keyOnly }) => !keyOnly)
    .map((binding): Choice => ({
      label: binding.help,
      note: keyNames(binding),
      names: [binding.id],
      run: (cockpit) => binding.run(cockpit, key),
    }));
  const listed = new Set(listedTasks(state));
  // A subtask that was split has had two tasks under one alias, and the later one is meant.
  const unlisted = Object.values(state.engine.tasks)
    .filter((task) => !listed.has(task) && !rootOf(state.engine, task).removal)
    .reverse();
  const tasks = [...listed, ...unlisted].map((task): Choice => ({
    label: `${task.alias} ${task.title}`,
    note: task.state,
    names: [task.alias, task.title],
    task: task.alias,
    hidden: !listed.has(task),
    run: (cockpit) => zoomOn(cockpit, task.id),
  }));
  store.setState({
    dialog: {
      kind: "picker",
      title: "Commands and tasks",
      choices: [...actions, ...tasks],
      query: "",
      marked: 0,
    },
  });
}

export function typeIntoPicker({ store }: Cockpit, key: Key): void {
  const { dialog } = store.getState();
  if (dialog?.kind !== "picker") return;
  const step = STEPS[key.name];
  const change = step
    ? { marked: clamp(dialog.marked + step, 0, matchingChoices(dialog).length - 1) }
    : { marked: 0, query: textOf(edit(draftOf(dialog.query), key)) };
  store.setState({ dialog: { ...dialog, ...change } });
}

export async function pick(cockpit: Cockpit): Promise<void> {
  const { dialog } = cockpit.store.getState();
  const choice = dialog?.kind === "picker" ? matchingChoices(dialog)[dialog.marked] : undefined;
  if (!choice) return;
  cockpit.store.setState({ dialog: null });
  await choice.run(cockpit);
}

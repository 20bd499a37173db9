import type { State, Task } from "../../protocol/state.ts";
import { type KeyBinding, type KeyContext, TASK_CONTEXTS } from "../state/keymap.ts";
import { selectedTask } from "../state/selection.ts";
import type { Cockpit, CockpitState, Direction } from "../state/store.ts";

// Helpers for writing key bindings.

export type BindingOptions = Omit<KeyBinding, "id" | "section" | "contexts"> & { contexts?: KeyContext[] };

type Move = (cockpit: Cockpit, direction: Direction) => Promise<void> | void;

/**
 * A section of the help. Its bindings get the ids `prefix.name`, which are public: `cockpit.keys` uses them.
 * `contexts` is the default for those that name none.
 */
export function section(
  title: string,
  prefix: string,
  contexts: KeyContext[],
  entries: Record<string, BindingOptions>,
): KeyBinding[] {
  return Object.entries(entries).map(([name, entry]) => ({
    id: `${prefix}.${name}`,
    section: title,
    contexts,
    ...entry,
  }));
}

/** For an action on the selected task. `applies` may return the reason why it does not. */
export function onTask(
  act: (cockpit: Cockpit, task: Task) => Promise<void> | void,
  applies: (task: Task, engine: State) => boolean | string = () => true,
): Pick<KeyBinding, "contexts" | "enabled" | "run"> {
  return {
    contexts: TASK_CONTEXTS,
    enabled(state) {
      const task = selectedTask(state);
      return task
        ? applies(task, state.engine) || `${task.alias} is ${task.state}.`
        : "There is no task yet.";
    },
    run(cockpit) {
      const task = selectedTask(cockpit.store.getState());
      return task && act(cockpit, task);
    },
  };
}

/** A key that moves one step forwards or backwards. The palette leaves it out. */
export function moveKey(keys: string[], help: string, move: Move, direction: Direction): BindingOptions {
  return { keys, help, keyOnly: true, run: (cockpit) => move(cockpit, direction) };
}

export function setsState(change: Partial<CockpitState>): KeyBinding["run"] {
  return ({ store }) => store.setState(change);
}

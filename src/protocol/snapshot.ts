import type { State, Task } from "./state.ts";
import type { Binding } from "./values.ts";

// The state as a new client gets it. A binding is half of a task's size, and most tasks have equal ones.

export interface PackedState extends Omit<State, "tasks"> {
  bindings: Binding[];
  /** Each names its binding by its index. */
  tasks: Record<string, Omit<Task, "binding"> & { binding: number }>;
}

/** For each binding that has been packed, the first one that was equal to it. */
const firstEquals = new WeakMap<Binding, Binding>();

export function pack(state: State): PackedState {
  const packed: PackedState = { ...state, bindings: [], tasks: {} };
  const indexes = new Map<Binding | string, number>();
  function add(binding: Binding): number {
    const json = JSON.stringify(binding);
    const index = indexes.get(json) ?? packed.bindings.push(binding) - 1;
    indexes.set(json, index).set(binding, index);
    return index;
  }
  for (const task of Object.values(state.tasks)) {
    const known = firstEquals.get(task.binding) ?? task.binding;
    const index = indexes.get(known) ?? add(known);
    firstEquals.set(task.binding, packed.bindings[index] ?? known);
    packed.tasks[task.id] = { ...task, binding: index };
  }
  return packed;
}

/** Changes the tasks in place. */
export function unpack({ bindings, ...state }: PackedState): State {
  for (const task of Object.values(state.tasks)) Object.assign(task, { binding: bindings[task.binding] });
  return state as unknown as State;
}

import type { State, Task } from "../../../protocol/state.ts";
import { selectedTask } from "../../roster.ts";
import type { Cockpit, CockpitState } from "../../store.ts";
import type { Key } from "../keys.ts";

/** What is in front of the person. */
export type Mode = "overview" | "inbox" | "zoom" | "pager" | "form" | "confirmation" | "picker";

export interface Binding {
  /** Its name in the config. */
  id: string;
  section: string;
  /** With none, it is only in the palette. */
  keys: string[];
  modes: Mode[];
  /** Its line in the help, the palette and the docs. */
  help: string;
  /** Its word in the footer, where it has one. */
  label?: string | ((state: CockpitState) => string);
  /** It makes no sense in the palette. */
  keyOnly?: boolean;
  /** It answers the request on screen, and is offered on that request's border. */
  answers?: boolean;
  /** How long no other letter may follow its key before it acts: one of `SILENCE`. */
  silence?: number;
  /** Asked as the key is pressed, ahead of the silence. It tells the person why not. */
  ready?: (cockpit: Cockpit) => boolean;
  /** Whether it can act now. Text is the reason why not, for the person who presses it anyway. */
  able?: (state: CockpitState) => boolean | string;
  run: (cockpit: Cockpit, key: Key) => Promise<void> | void;
}

/** In milliseconds. The first outlasts the gaps of slow typing, and the second those of ordinary typing. */
export const SILENCE = { consent: 1000, action: 500 };

export const ON_A_TASK: Mode[] = ["overview", "zoom"];
export const WATCHING: Mode[] = [...ON_A_TASK, "inbox"];
export const ANY_PAGE: Mode[] = [...WATCHING, "pager"];
export const EVERYWHERE: Mode[] = [...ANY_PAGE, "form", "confirmation", "picker"];

export function modeOf({ pager, dialog, inbox, zoom }: CockpitState): Mode {
  return dialog?.kind ?? (pager ? "pager" : inbox ? "inbox" : zoom ? "zoom" : "overview");
}

/** Those that would act if their key were pressed now. */
export function usable(state: CockpitState, bindings = state.bindings): Binding[] {
  return bindings.filter(
    ({ modes, able }) => modes.includes(modeOf(state)) && (able?.(state) ?? true) === true,
  );
}

type Entry = Omit<Binding, "id" | "section">;

/** A part of the help. Its bindings are named `prefix.name`. */
export function section(title: string, prefix: string, entries: Record<string, Entry>): Binding[] {
  return Object.entries(entries).map(([name, entry]) => ({
    id: `${prefix}.${name}`,
    section: title,
    ...entry,
  }));
}

export function onTask(
  act: (cockpit: Cockpit, task: Task) => Promise<void> | void,
  applies: (task: Task, engine: State) => boolean | string = () => true,
): Pick<Binding, "modes" | "able" | "run"> {
  return {
    modes: ON_A_TASK,
    able(state) {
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

export function setting(change: Partial<CockpitState>): Binding["run"] {
  return ({ store }) => store.setState(change);
}

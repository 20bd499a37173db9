import { UsageError } from "../../protocol/failure.ts";
import { leftLines, resumeAll } from "../../protocol/resume-all.ts";
import type { Task } from "../../protocol/state.ts";
import { plural, someOf } from "../../protocol/text.ts";
import { FILTER_FORM, matchesFilter } from "../state/filter.ts";
import { maxPins, type OverviewState } from "../state/places.ts";
import { listedTasks, withSelection } from "../state/selection.ts";
import type { Cockpit } from "../state/store.ts";
import { openForm } from "./dialogs.ts";
import { acknowledge, hint } from "./feedback.ts";

// What acts on the overview as a whole: pins, the filter, the list, and resuming every task.

export function togglePin(cockpit: Cockpit, { id, alias }: Task): void {
  const state = cockpit.store.getState();
  const { pinned } = state.overview;
  if (pinned.includes(id)) {
    updateOverview(cockpit, { pinned: pinned.filter((other) => other !== id) });
    return hint(cockpit, `${alias} is no longer pinned.`);
  }
  const most = maxPins(state);
  if (pinned.length >= most)
    return hint(
      cockpit,
      `This window has room for ${plural(most, "pin")}: one pane stays for the other tasks.`,
    );
  updateOverview(cockpit, { pinned: [...pinned, id] });
  hint(cockpit, `${alias} is pinned: it stays here on every page, also once it ends.`);
}

export function toggleList(cockpit: Cockpit): void {
  updateOverview(cockpit, { showsList: !cockpit.store.getState().overview.showsList });
}

/** The overview follows the draft as it is typed. Enter keeps the filter, and selects a match. */
export function openFilterForm(cockpit: Cockpit): void {
  const { store } = cockpit;
  // A draft that was left with Esc is not the filter that is on.
  store.setState(({ drafts }) => ({ drafts: { ...drafts, [FILTER_FORM]: {} } }));
  const placeholder = 'Words of a title, a project, a state, or "to land"';
  openForm(cockpit, {
    id: FILTER_FORM,
    title: "Filter the tasks",
    fields: [{ name: "text", label: "Show", placeholder, initial: store.getState().overview.filter }],
    submit({ text = "" }) {
      const state = store.getState();
      const filter = text.trim();
      const matches = listedTasks(state).filter((task) => matchesFilter(state.engine, task, filter));
      const next = matches.find(({ id }) => id === state.selected) ?? matches[0];
      if (!next) throw new UsageError(`No task matches "${filter}".`);
      store.setState({ ...withSelection(state, next.id), overview: { ...state.overview, filter } });
    },
  });
}

export function clearFilter(cockpit: Cockpit): void {
  updateOverview(cockpit, { filter: "" });
}

export async function resumeEverything(cockpit: Cockpit): Promise<void> {
  hint(cockpit, "Resuming…");
  const outcome = await resumeAll(cockpit.client);
  const names = someOf(outcome.resumed.map(({ id }) => id));
  acknowledge(cockpit, { notices: leftLines(outcome) }, names ? `Resumed ${names}.` : "No task was resumed.");
}

function updateOverview({ store }: Cockpit, change: Partial<OverviewState>): void {
  store.setState(({ overview }) => ({ overview: { ...overview, ...change } }));
}

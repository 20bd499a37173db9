import { inboxOf } from "../../protocol/present/groups.ts";
import { isListFolded, pagesOf, shownPlaces } from "../state/places.ts";
import { filteredTasks, focusOn, groupsOf, withSelection } from "../state/selection.ts";
import { INITIAL_VIEW_STATE } from "../state/sheet.ts";
import type { Cockpit } from "../state/store.ts";
import { clamp } from "../terminal/layout.ts";

export function select({ store }: Cockpit, task: string): void {
  store.setState((state) => withSelection(state, task));
}

export function stepList(cockpit: Cockpit, distance: number): void {
  const state = cockpit.store.getState();
  const listed = isListFolded(state) ? filteredTasks(state) : groupsOf(state).flatMap(({ tasks }) => tasks);
  step(
    cockpit,
    listed.map(({ id }) => id),
    distance,
  );
}

export function stepPanes(cockpit: Cockpit, distance: number): void {
  step(cockpit, [...new Set(pagesOf(cockpit.store.getState()).flat())], distance);
}

/** A pinned task is on every page, so selecting it would not turn the page. */
export function stepPages(cockpit: Cockpit, distance: number): void {
  const state = cockpit.store.getState();
  const pages = pagesOf(state);
  const page = pages.at((shownPlaces(state).page + distance) % pages.length) ?? [];
  const first = page.find((id) => !state.overview.pinned.includes(id));
  if (first) select(cockpit, first);
}

export function zoomOn({ store }: Cockpit, task: string, view = store.getState().views[0]): void {
  if (!view) return;
  store.setState((state) => ({
    ...withSelection(state, task),
    zoom: { view, viewState: INITIAL_VIEW_STATE },
    pager: null,
    inbox: false,
  }));
}

export function stepView(cockpit: Cockpit, distance: number): void {
  const { zoom, selected, views } = cockpit.store.getState();
  if (zoom && selected)
    zoomOn(cockpit, selected, views.at((views.indexOf(zoom.view) + distance) % views.length));
}

export function focusInboxRow({ store }: Cockpit, index: number): void {
  const { engine, approvalFocus } = store.getState();
  const inbox = inboxOf(engine);
  const request = inbox[clamp(index, 0, inbox.length - 1)];
  if (request && request.id !== approvalFocus?.approval) store.setState({ approvalFocus: focusOn(request) });
}

export function stepInbox(cockpit: Cockpit, distance: number): void {
  const { engine, approvalFocus } = cockpit.store.getState();
  focusInboxRow(cockpit, inboxOf(engine).findIndex(({ id }) => id === approvalFocus?.approval) + distance);
}

export function zoomOnRequest(cockpit: Cockpit): void {
  const { engine, approvalFocus } = cockpit.store.getState();
  const request = engine.approvals[approvalFocus?.approval ?? ""];
  if (request) zoomOn(cockpit, request.task);
}

function step(cockpit: Cockpit, tasks: string[], distance: number): void {
  const at = tasks.indexOf(cockpit.store.getState().selected ?? "");
  const next = tasks.at((at + distance) % tasks.length);
  if (next) select(cockpit, next);
}

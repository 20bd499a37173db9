import { inboxOf } from "../../protocol/present/groups.ts";
import type { Task } from "../../protocol/state.ts";
import { sceneOf } from "../render/scene.ts";
import { focusOn, listedTasks, withSelection } from "../state/selection.ts";
import { INITIAL_VIEW_STATE } from "../state/sheet.ts";
import type { Cockpit } from "../state/store.ts";
import { clamp } from "../terminal/layout.ts";

export function select({ store }: Cockpit, task: string): void {
  store.setState((state) => withSelection(state, task));
}

export function stepList(cockpit: Cockpit, distance: number): void {
  step(cockpit, listedTasks(cockpit.store.getState()), distance);
}

export function stepPanes(cockpit: Cockpit, distance: number): void {
  step(cockpit, sceneOf(cockpit.store.getState())?.tiled ?? [], distance);
}

export function stepPages(cockpit: Cockpit, distance: number): void {
  const scene = sceneOf(cockpit.store.getState());
  if (!scene) return;
  const { tiled, page } = scene;
  const first = tiled[((page.number - 1 + distance + page.count) % page.count) * page.size];
  if (first) select(cockpit, first.id);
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

function step(cockpit: Cockpit, tasks: Task[], distance: number): void {
  const at = tasks.findIndex(({ id }) => id === cockpit.store.getState().selected);
  const next = tasks.at((at + distance) % tasks.length);
  if (next) select(cockpit, next.id);
}

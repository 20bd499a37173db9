import type { Task } from "../../protocol/state.ts";
import { clamp } from "../layout.ts";
import { inboxOf, listedTasks, readingOf, selecting } from "../roster.ts";
import { sceneOf } from "../scene.ts";
import { NEW_READER } from "../sheets/sheet.ts";
import type { Cockpit } from "../store.ts";
import { VIEWS } from "../views/all.ts";
import type { View } from "../views/view.ts";

export function select({ store }: Cockpit, task: string): void {
  store.setState((state) => selecting(state, task));
}

function step(cockpit: Cockpit, tasks: Task[], distance: number): void {
  const at = tasks.findIndex(({ id }) => id === cockpit.store.getState().selected);
  const next = tasks.at((at + distance) % tasks.length);
  if (next) select(cockpit, next.id);
}

export function stepList(cockpit: Cockpit, distance: number): void {
  step(cockpit, listedTasks(cockpit.store.getState()), distance);
}

export function stepPanes(cockpit: Cockpit, distance: number, unit: "pane" | "page"): void {
  const scene = sceneOf(cockpit.store.getState());
  if (!scene) return;
  const { tiled, page } = scene;
  if (unit === "pane") return step(cockpit, tiled, distance);
  const first = tiled[((page.number - 1 + distance + page.count) % page.count) * page.size];
  if (first) select(cockpit, first.id);
}

export function zoomOn({ store }: Cockpit, task: string, view: View | undefined = VIEWS[0]): void {
  if (!view) return;
  store.setState((state) => ({
    ...selecting(state, task),
    zoom: { view, reader: NEW_READER },
    pager: null,
    inbox: false,
  }));
}

export function stepView(cockpit: Cockpit, distance: number): void {
  const { zoom, selected } = cockpit.store.getState();
  if (zoom && selected)
    zoomOn(cockpit, selected, VIEWS.at((VIEWS.indexOf(zoom.view) + distance) % VIEWS.length));
}

/** Brings the request at a place in the inbox to the front. */
export function readInbox({ store }: Cockpit, index: number): void {
  const { engine, reading } = store.getState();
  const inbox = inboxOf(engine);
  const request = inbox[clamp(index, 0, inbox.length - 1)];
  if (request && request.id !== reading?.approval) store.setState({ reading: readingOf(request) });
}

export function stepInbox(cockpit: Cockpit, distance: number): void {
  const { engine, reading } = cockpit.store.getState();
  readInbox(cockpit, inboxOf(engine).findIndex(({ id }) => id === reading?.approval) + distance);
}

export function zoomOnRequest(cockpit: Cockpit): void {
  const { engine, reading } = cockpit.store.getState();
  const request = engine.approvals[reading?.approval ?? ""];
  if (request) zoomOn(cockpit, request.task);
}

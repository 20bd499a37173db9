import { type Rect, inside } from "../layout.ts";
import { selectedTask } from "../roster.ts";
import { sceneOf } from "../scene.ts";
import type { Cockpit, CockpitState, Moment } from "../store.ts";
import { type Reader, type Sheet, lineBlocks } from "./sheet.ts";

/** The sheet that keys scroll: the pager's, or else the zoomed view's. */
export function frontSheet(moment: Moment): (Sheet & { rect: Rect }) | null {
  const { state, live } = moment;
  const scene = sceneOf(state);
  const { pager, zoom } = state;
  if (!scene?.sheet) return null;
  const rect = inside(scene.sheet);
  const { width, height } = rect;
  if (pager) {
    const { content, reader } = pager;
    return { rect, height, reader, follows: false, blocks: content(width, moment, reader) };
  }
  if (!zoom) return null;
  const { view, reader } = zoom;
  const loaded =
    live.content?.view === view && live.content.task === selectedTask(state)?.id ? live.content : null;
  const blocks = loaded?.blocks(width, moment, reader) ?? lineBlocks("loading", ["Loading…"], width, "dim");
  return { rect, height, reader, follows: view.follows ?? false, blocks };
}

export function frontReader({ pager, zoom }: CockpitState): Reader | null {
  return (pager ?? zoom)?.reader ?? null;
}

export function updateReader({ store }: Cockpit, change: Partial<Reader>): void {
  const { pager, zoom } = store.getState();
  if (pager) store.setState({ pager: { ...pager, reader: { ...pager.reader, ...change } } });
  else if (zoom) store.setState({ zoom: { ...zoom, reader: { ...zoom.reader, ...change } } });
}

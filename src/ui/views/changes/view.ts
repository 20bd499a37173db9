import { isViewed, reviewOf } from "../../../protocol/changes.ts";
import { executionOf, type Task } from "../../../protocol/state.ts";
import { updateViewState } from "../../actions/sheet.ts";
import { type LoadedChanges, shownChanges } from "../../state/changes.ts";
import { keyOf } from "../../state/keymap.ts";
import { type Block, type Content, cursorAt } from "../../state/sheet.ts";
import { type Cockpit, snapshotOf, type View } from "../../state/store.ts";
import { styled } from "../../text/lines.ts";
import { headingRow, positionIn } from "./cursor.ts";
import { evidenceBlocks } from "./evidence.ts";
import { fileList } from "./file-list.ts";
import { diffBlocks } from "./files.ts";
import { followCursor, loadChanges, loadMatch } from "./load.ts";

// The Changes view: the evidence and the diff as one sheet, beside a list of the files.

const POLL_MS = 2000;

/** The latest load. An earlier one that ends after it is ignored. */
let loading: Promise<LoadedChanges> | undefined;
let laidOut: { inputs: unknown[]; blocks: Block[] } | undefined;

export const changes: View = {
  name: "Changes",
  async load(cockpit, task) {
    const load = (loading = loadChanges(cockpit, task));
    const loaded = await load;
    if (load === loading) cockpit.live.setState({ changes: loaded });
    return content;
  },
  enter(cockpit) {
    const stopFollowing = followCursor(cockpit);
    const stopWaiting = cockpit.live.subscribe((live) => {
      if (live.content?.blocks !== content) return;
      stopWaiting();
      startAtUnviewed(cockpit);
    });
    return () => {
      stopWaiting();
      stopFollowing();
      [loading, laidOut] = [undefined, undefined];
      cockpit.live.setState({ changes: null, content: null });
    };
  },
  staysCurrent: differOnlyInMarks,
  sidebar: fileList,
  loadMatch,
  notice(snapshot) {
    const shown = shownChanges(snapshot);
    return shown && shown.diff !== shown.loaded.whole
      ? styled(" since your last look ", "yellow", "inverse")
      : "";
  },
  // A command, or a person in the shell, changes files without an event.
  staleAfterMs({ store }, task) {
    const execution = executionOf(store.getState().engine, task);
    return execution?.attached || execution?.step?.kind === "tool" ? POLL_MS : null;
  },
};

/** Laid out again only when an input changes. The cursor is none, so moving it costs only what is visible. */
const content: Content = (width, snapshot) => {
  const shown = shownChanges(snapshot);
  if (!shown) return [];
  const { state } = snapshot;
  const { task, loaded, diff, viewState } = shown;
  const step = executionOf(state.engine, task)?.step ?? null;
  const { unfolded, toggled, search } = viewState;
  const inputs = [width, task, step, loaded, diff, unfolded, toggled, search];
  if (!laidOut?.inputs.every((input, index) => input === inputs[index])) {
    const evidence = evidenceBlocks(shown, step, (id) => keyOf(state, id), width);
    const files = diffBlocks(diff, loaded.patches, reviewOf(task), viewState, width);
    laidOut = { inputs, blocks: evidence.concat(files) };
  }
  return laidOut.blocks;
};

function differOnlyInMarks(before: Task, after: Task): boolean {
  const [old, fresh] = [reviewOf(before), reviewOf(after)];
  const isSame = <Value extends object>(a: Value, b: Value, except: keyof Value): boolean =>
    (Object.keys(b) as (keyof Value)[]).every((key) => key === except || a[key] === b[key]);
  return old.viewed !== fresh.viewed && isSame(before, after, "review") && isSame(old, fresh, "viewed");
}

/** Only if that leaves the evidence in sight. Changed tests come first, so the cursor stays on those. */
function startAtUnviewed(cockpit: Cockpit): void {
  const position = positionIn(snapshotOf(cockpit));
  if (!position || position.viewState.cursor || position.task.changedTests) return;
  const { task, diff, sheet } = position;
  const first = diff.files.find((file) => !isViewed(reviewOf(task), file));
  const row = headingRow(sheet, first) ?? Infinity;
  if (row < sheet.height - 1) updateViewState(cockpit, { cursor: cursorAt(sheet, row, 0) });
}

import { isDeepStrictEqual } from "node:util";
import { isViewed, reviewOf, type Sides } from "../../../protocol/changes.ts";
import { type FileStat, MAX_PATCHES } from "../../../protocol/commands/diff.ts";
import { changedFiles } from "../../../protocol/present/diff.ts";
import type { Task } from "../../../protocol/state.ts";
import { attempt, hint } from "../../actions/feedback.ts";
import { jumpToEnd } from "../../actions/sheet.ts";
import {
  type ChangeBlock,
  type Diff,
  diffFor,
  type FilePatch,
  foldKey,
  hasLines,
  isUnfolded,
  type LoadedChanges,
} from "../../state/changes.ts";
import { memoize, memoizeByArguments } from "../../state/memo.ts";
import { blocksBetween, INITIAL_VIEW_STATE, viewport } from "../../state/sheet.ts";
import { type Cockpit, type Direction, snapshotOf } from "../../state/store.ts";
import { indexesOf, type Position, positionIn } from "./cursor.ts";

// Loads the list of files whole, and their patches as they come near the screen.
// A file watcher cannot see a workspace that is a volume, so the view asks again while a command runs.

/** One request's worth, small enough to be laid out between two keys. */
const BATCH = { files: 60, lines: 3000 };
const SEARCH_BATCH = { files: MAX_PATCHES, lines: 20_000 };
/** Beyond this many changed lines, the patches that were loaded first are forgotten. */
const MAX_KEPT_LINES = 10_000;

type Patches = LoadedChanges["patches"];

export const patchMatches = memoizeByArguments(
  ({ hunks }: NonNullable<FilePatch>, pattern: RegExp): boolean =>
    hunks.some(({ lines }) => lines.some(({ text }) => pattern.test(text))),
);

/** By search, the files that are known to have no match. */
const searchedBy = memoize<RegExp, WeakSet<FileStat>>(() => new WeakSet());

/** Includes the patches around the cursor, so that a file which has changed never shows as loading. */
export async function loadChanges(cockpit: Cockpit, task: Task): Promise<LoadedChanges> {
  const before = cockpit.live.getState().changes;
  const [whole, checks] = await Promise.all([
    loadDiff(cockpit, task, false, before?.whole),
    cockpit.client.request("task.checks", { task: task.id }),
  ]);
  const recent = await loadRecent(cockpit, task, whole, before?.recent);
  const lastCheck = checks.find((run) => run.task === task.alias);
  const loaded: LoadedChanges = { task: task.id, whole, recent, lastCheck, patches: new Map() };

  const now = positionIn(snapshotOf(cockpit));
  const viewState = now?.viewState ?? INITIAL_VIEW_STATE;
  const diff = diffFor(loaded, viewState);
  const isListed = (file: FileStat): boolean =>
    [whole, recent].some((each) => each && indexesOf(each.files).has(file));
  const kept = new Map(
    [...(cockpit.live.getState().changes?.patches ?? [])].filter(([file]) => isListed(file)),
  );
  const near = new Set(now ? filesNear(now).map(({ path }) => path) : []);
  const wanted = diff.files.filter(
    (file) =>
      (near.size === 0 || near.has(file.path)) &&
      hasLines(file) &&
      !kept.has(file) &&
      isUnfolded(file, reviewOf(task), viewState),
  );
  const fresh = await fetchPatches(cockpit, task.id, diff.sides, firstBatch(wanted, BATCH));
  return { ...loaded, patches: new Map([...kept, ...fresh]) };
}

/** Shows a change to the comments at once, where a whole load would wait for its turn. */
export async function reloadComments(cockpit: Cockpit, { task, diff }: Position): Promise<void> {
  const comments = await cockpit.client.request("changes.comments", { task: task.id, seen: diff.sides });
  const updated = (each: Diff): Diff => (each.files === diff.files ? { ...each, comments } : each);
  cockpit.live.setState(({ changes }) => ({
    changes: changes && {
      ...changes,
      whole: updated(changes.whole),
      recent: changes.recent && updated(changes.recent),
    },
  }));
}

export async function fetchPatches(
  cockpit: Cockpit,
  task: string,
  sides: Sides,
  files: FileStat[],
): Promise<Map<FileStat, FilePatch>> {
  const patches = new Map<FileStat, FilePatch>();
  if (files.length === 0) return patches;
  const names = files.map(({ path, previous }) => ({ path, previous }));
  const texts = await cockpit.client.request("diff.patches", { task, ...sides, files: names });
  for (const [index, file] of files.entries()) {
    const patch = texts[index] ?? null;
    if (patch !== null)
      patches.set(file, { patch, hunks: changedFiles(patch).flatMap(({ hunks }) => hunks) });
    // It may fit in an answer of its own.
    else if (files.length > 1)
      patches.set(file, (await fetchPatches(cockpit, task, sides, [file])).get(file) ?? null);
    else patches.set(file, null);
  }
  return patches;
}

/**
 * Loads patches ahead of the cursor, until the function that it returns is called. That records a look, if every
 * file that is new to the person has been on screen: a glance at the first page must not move the last look on.
 */
export function followCursor(cockpit: Cockpit): () => void {
  const { store, live } = cockpit;
  const displayed = new Set<string>();
  let last: Position | null = null;
  let isLoading = false;
  /** A request that has failed is not repeated until the next load. */
  let failedOn: LoadedChanges | null = null;

  function update(): void {
    const position = positionIn(snapshotOf(cockpit));
    if (!position || (last && position.task.id !== last.task.id)) return;
    last = position;
    for (const { file, pending } of blocksAround(position, 0))
      if (file && !pending) displayed.add(foldKey(file));
    if (isLoading || position.loaded === failedOn) return;
    if (blocksAround(position, 1).some(({ pending }) => pending))
      void attempt(cockpit, () => loadAhead(position));
  }

  async function loadAhead(position: Position): Promise<void> {
    const { task, diff, loaded } = position;
    const pending = [0, 1, 5].flatMap((screens) =>
      blocksAround(position, screens).flatMap(({ file, pending }) => (pending && file) || []),
    );
    [isLoading, failedOn] = [true, loaded];
    try {
      const fresh = await fetchPatches(
        cockpit,
        task.id,
        diff.sides,
        firstBatch([...new Set(pending)], BATCH),
      );
      addPatches(cockpit, fresh);
      failedOn = null;
    } finally {
      isLoading = false;
    }
    if (subscriptions.length > 0) update();
  }

  const subscriptions = [store.subscribe(update), live.subscribe(update)];
  return () => {
    for (const unsubscribe of subscriptions.splice(0)) unsubscribe();
    if (!last) return;
    const { task, loaded } = last;
    const unseen = (loaded.recent ?? loaded.whole).files;
    const isSeen = (file: FileStat): boolean =>
      displayed.has(foldKey(file)) || isViewed(reviewOf(task), file);
    // If this fails, the last look stays where it was, which hides nothing.
    if (unseen.length > 0 && unseen.every(isSeen))
      cockpit.client.request("changes.look", { task: task.id, ...loaded.whole.sides }).catch(() => undefined);
  };
}

/** Goes through the files from the cursor's on, and loads the first other one that the search matches. */
export async function loadMatch(cockpit: Cockpit, direction: Direction): Promise<void> {
  const position = positionIn(snapshotOf(cockpit));
  const search = position?.viewState.search;
  if (!position || !search) return;
  const { task, diff, loaded, index } = position;
  const [start, searched] = [Math.max(0, index), searchedBy(search.pattern)];
  const ring = [...diff.files.slice(start), ...diff.files.slice(0, start)];
  const inOrder = direction > 0 ? ring : [...ring.slice(0, 1), ...ring.slice(1).reverse()];
  const left = inOrder.filter((file) => !searched.has(file));
  while (left.length > 0 && cockpit.store.getState().zoom?.viewState.search === search) {
    const batch = left.splice(0, firstBatch(left, SEARCH_BATCH).length);
    const missing = batch.filter((file) => hasLines(file) && !loaded.patches.has(file));
    if (missing.length > 0) hint(cockpit, "Searching…");
    const fresh = await fetchPatches(cockpit, task.id, diff.sides, missing);
    for (const file of batch) {
      const patch = loaded.patches.get(file) ?? fresh.get(file);
      const hasMatch = patch ? patchMatches(patch, search.pattern) : false;
      if (patch && hasMatch) addPatches(cockpit, new Map([[file, patch]]));
      if (!hasMatch && !search.pattern.test(file.path)) searched.add(file);
      else if (file !== diff.files[index]) return;
    }
  }
}

async function loadRecent(
  cockpit: Cockpit,
  task: Task,
  whole: Diff,
  known?: Diff | null,
): Promise<Diff | null> {
  const { lastLook } = reviewOf(task);
  if (!lastLook) return null;
  const isUnchanged = isDeepStrictEqual(lastLook, whole.sides);
  return isUnchanged ? { ...whole, files: [] } : loadDiff(cockpit, task, true, known ?? undefined);
}

/** What is as in `known` stays the same object, and so keeps its patch and its layout. */
async function loadDiff({ client }: Cockpit, task: Task, sinceLast: boolean, known?: Diff): Promise<Diff> {
  const { base, commit, files } = await client.request("diff.files", { task: task.id, sinceLast });
  const sides = { base, commit };
  const hasComments = reviewOf(task).comments.length > 0;
  const comments = hasComments
    ? await client.request("changes.comments", { task: task.id, seen: sides })
    : [];
  if (known?.sides.base !== base) return { sides, files, comments };
  const reused = <Value>(old: Value | undefined, fresh: Value): Value =>
    old !== undefined && isDeepStrictEqual(old, fresh) ? old : fresh;
  const byPath = new Map(known.files.map((file) => [file.path, file]));
  return {
    sides,
    files:
      known.sides.commit === commit ? known.files : files.map((file) => reused(byPath.get(file.path), file)),
    comments: reused(known.comments, comments),
  };
}

function addPatches(cockpit: Cockpit, fresh: Patches): void {
  const position = positionIn(snapshotOf(cockpit));
  if (!position) return;
  const { loaded, sheet, block } = position;
  const patches = new Map([...loaded.patches, ...fresh]);
  const near = new Set(filesNear(position));
  let lines = [...patches.keys()].reduce((sum, file) => sum + sizeOf(file), 0);
  for (const file of patches.keys()) {
    if (lines <= MAX_KEPT_LINES) break;
    if (near.has(file) || fresh.has(file)) continue;
    patches.delete(file);
    lines -= sizeOf(file);
  }
  const { cursor, length } = viewport(sheet);
  cockpit.live.setState({ changes: { ...loaded, patches } });
  // The person went to the end, which has only now been loaded.
  if (block?.pending && cursor === length - 1) void jumpToEnd(cockpit);
}

/** The blocks on screen, and within some screens of it. */
function blocksAround({ sheet }: Position, screens: number): ChangeBlock[] {
  const { top } = viewport(sheet);
  const margin = screens * sheet.height;
  return blocksBetween(sheet.blocks, top - margin, top + sheet.height + margin).map(({ block }) => block);
}

function filesNear(position: Position): FileStat[] {
  return blocksAround(position, 1).flatMap(({ file }) => file ?? []);
}

/** As many of the first files as fit, and at least one. */
function firstBatch(files: FileStat[], limit: typeof BATCH): FileStat[] {
  let lines = 0;
  return files
    .slice(0, limit.files)
    .filter((file, index) => (lines += sizeOf(file)) <= limit.lines || index === 0);
}

function sizeOf({ added, removed }: FileStat): number {
  return added + removed;
}

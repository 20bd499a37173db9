import { plural } from "../../protocol/text.ts";
import { codeBlocks, linesOf } from "../render/code.ts";
import { activeSheet } from "../render/scene.ts";
import { keyOf } from "../state/keymap.ts";
import { cacheByWidth } from "../state/memo.ts";
import { type Block, blockAt, rowsBetween, type Sheet, viewport } from "../state/sheet.ts";
import { type Cockpit, type CockpitState, type CodeVersion, snapshotOf } from "../state/store.ts";
import type { Point } from "../terminal/layout.ts";
import { safeLine, styled, unstyled, widthOf } from "../text/lines.ts";
import { type CodeReference, findReferences, referenceLabel } from "../text/references.ts";
import { choose, hint, showPage, showWhenReady, stackPage } from "./feedback.ts";
import { clickRow, updateViewState } from "./sheet.ts";

// The code viewer: a page with the file that a `path:line` of any sheet names.

/** The border asks on every frame, and a call's output may be long. */
let lastSearched: { text: string; found: CodeReference[] } = { text: "", found: [] };

export async function openCode(cockpit: Cockpit, place: CodeReference & CodeVersion): Promise<void> {
  const { path, line, endLine = line, task, commit } = place;
  await showWhenReady(cockpit, cockpit.client.request("code.read", { path, task, commit }), (file) => {
    if ("matches" in file) {
      const places = file.matches.map((match) => ({ ...place, path: match }));
      return offer(cockpit, `Several files end in ${path}`, places);
    }
    const content = cacheByWidth((width) => codeBlocks(file, line, endLine, width));
    const title = `${referenceLabel({ ...place, path: file.path })} ${file.version}`;
    stackPage(cockpit, () => showPage(cockpit, title, content, { task, commit }));
    const { length } = linesOf(file.text);
    const above = Math.floor((activeSheet(snapshotOf(cockpit))?.height ?? 0) / 3);
    updateViewState(cockpit, { cursor: { key: String(Math.min(line, length)), row: 0, index: 0, above } });
    if (line > length) hint(cockpit, `The file has only ${plural(length, "line")} ${file.version}.`);
  });
}

/** Opens the reference under the cursor. With several, or with none but others on screen, the person picks one. */
export async function openReference(cockpit: Cockpit): Promise<void> {
  const sheet = activeSheet(snapshotOf(cockpit));
  if (!sheet) return;
  const near = referencesAtCursor(sheet);
  const version = versionShown(cockpit.store.getState());
  const places = (near.length > 0 ? near : referencesOnScreen(sheet)).map((each) => ({
    ...each,
    ...version,
  }));
  const [first] = places;
  if (!first) return hint(cockpit, "There is no path:line on this screen.");
  return places.length === 1 ? openCode(cockpit, first) : offer(cockpit, "Open the code at", places);
}

/** A click on a reference opens it. Any other is a click on its row. */
export async function clickSheet(cockpit: Cockpit, { x, y }: Point): Promise<void> {
  const sheet = activeSheet(snapshotOf(cockpit));
  if (!sheet) return;
  const index = viewport(sheet).top + y;
  const row = unstyled(rowsBetween(sheet.blocks, index, index + 1)[0] ?? "");
  const cell = (offset: number): number => widthOf(row.slice(0, offset));
  const clicked = findReferences(row).find(({ from, to }) => x >= cell(from) && x < cell(to));
  const block = blockAt(sheet.blocks, index)?.block;
  if (!clicked || !block) return clickRow(cockpit, y);
  await openCode(cockpit, { ...asWritten(clicked, block), ...versionShown(cockpit.store.getState()) });
}

/** For the sheet's border. Empty unless the cursor is on a reference. */
export function referenceHint(sheet: Sheet, state: CockpitState): string {
  const [first, ...others] = state.dialog ? [] : referencesAtCursor(sheet);
  if (!first) return "";
  const name = referenceLabel({ ...first, path: first.path.slice(first.path.lastIndexOf("/") + 1) });
  const what = others.length > 0 ? `one of ${others.length + 1} places` : safeLine(name);
  return `${styled(keyOf(state, "read.code"), "bold", "cyan")} open ${what}`;
}

/** Whose files the active sheet is about. */
function versionShown({ pager, zoom, selected }: CockpitState): CodeVersion {
  return pager?.version ?? (zoom && selected ? { task: selected } : {});
}

function offer(cockpit: Cockpit, title: string, places: (CodeReference & CodeVersion)[]): void {
  const choices = places.map((place) => ({
    label: referenceLabel(place),
    note: "",
    names: [],
    run: () => openCode(cockpit, place),
  }));
  choose(cockpit, title, choices);
}

/** Those on the cursor's row, or else in its block, folded lines included. */
function referencesAtCursor(sheet: Sheet): CodeReference[] {
  const { cursor } = viewport(sheet);
  const found = blockAt(sheet.blocks, cursor);
  if (!found) return [];
  const { block, start } = found;
  const onRow = findReferences(unstyled(block.rows[cursor - start] ?? ""));
  if (block.reference || onRow.length > 0)
    return distinct([
      ...(block.reference ? [block.reference] : []),
      ...onRow.map((each) => asWritten(each, block)),
    ]);
  return referencesIn(block);
}

function referencesOnScreen(sheet: Sheet): CodeReference[] {
  const { top } = viewport(sheet);
  const blocks = Array.from(
    { length: sheet.height },
    (_, row) => blockAt(sheet.blocks, top + row)?.block ?? [],
  );
  // The newest come first in a sheet that grows.
  const shown = [...new Set(blocks.flat())];
  return distinct((sheet.follows ? shown.reverse() : shown).flatMap(referencesIn));
}

function referencesIn({ text }: Block): CodeReference[] {
  if (lastSearched.text !== text) lastSearched = { text, found: distinct(findReferences(text)) };
  return lastSearched.found;
}

/** A row may hold only the end of a path that was wrapped. */
function asWritten(shown: CodeReference, block: Block): CodeReference {
  const ending = referencesIn(block).filter(
    ({ path, line }) => line === shown.line && path.endsWith(shown.path),
  );
  return ending.find(({ path }) => path === shown.path) ?? ending[0] ?? shown;
}

function distinct(references: CodeReference[]): CodeReference[] {
  return [...new Map(references.map((each) => [referenceLabel(each), each])).values()];
}

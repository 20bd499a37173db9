import { type DiffLine, isViewed, type Review } from "../../../protocol/changes.ts";
import type { PlacedComment } from "../../../protocol/commands/changes.ts";
import type { FileStat } from "../../../protocol/commands/diff.ts";
import { Failure } from "../../../protocol/failure.ts";
import { type ChangedLine, fileNote, lineCounts } from "../../../protocol/present/diff.ts";
import { HunkPainter } from "../../render/diff.ts";
import {
  type ChangeBlock,
  type Diff,
  type FilePatch,
  hasLines,
  isUnfolded,
  type LoadedChanges,
  shownChanges,
} from "../../state/changes.ts";
import { memoize, memoizeByArguments } from "../../state/memo.ts";
import { headingBlock, type ViewState } from "../../state/sheet.ts";
import { type Cockpit, snapshotOf } from "../../state/store.ts";
import { dim, paragraph, prefixRows, safeLine, styled, truncate, widthOf, wrap } from "../../text/lines.ts";
import { toggleFold } from "./cursor.ts";
import { fetchPatches, patchMatches } from "./load.ts";
import { openCommentForm, openEditForm } from "./review.ts";

// The diff itself: a heading for each file, its hunks unless it is folded, and the comments under their lines.

const COMMENT_ACTION = { label: "comment", run: openCommentForm };
const NO_COMMENTS: PlacedComment[] = [];

export const commentsByPath = memoize((comments: PlacedComment[]) => {
  const byPath = new Map<string, PlacedComment[]>();
  for (const comment of comments) byPath.set(comment.path, [...(byPath.get(comment.path) ?? []), comment]);
  return byPath;
});

export function diffBlocks(
  { files, comments }: Diff,
  patches: LoadedChanges["patches"],
  review: Review,
  viewState: ViewState,
  width: number,
): ChangeBlock[] {
  const elsewhere = new Map(commentsByPath(comments));
  const pattern = viewState.search?.pattern;
  const blocks: ChangeBlock[] = [];
  for (const file of files) {
    const patch = patches.get(file);
    const isOpen =
      isUnfolded(file, review, viewState) || !!(pattern && patch && patchMatches(patch, pattern));
    const own = elsewhere.get(file.path) ?? NO_COMMENTS;
    elsewhere.delete(file.path);
    for (const block of fileBlocks(file, width, isOpen, isViewed(review, file), patch, own))
      blocks.push(block);
  }
  // These are sent with the rest, so they must be in sight.
  const rest = [...elsewhere.values()].flat();
  if (rest.length > 0) blocks.push(headingBlock("Comments on other files", width));
  return blocks.concat(rest.map((comment) => commentBlock(comment, undefined, width, false)));
}

/** Such as "+4 -1", without a count of 0. */
export function countsLabel(files: FileStat[]): string {
  const [added, removed] = lineCounts(files);
  return [added !== "+0" && styled(added, "green"), removed !== "-0" && styled(removed, "red")]
    .filter(Boolean)
    .join(" ");
}

/** Cut in the middle, since both ends of a path tell it from others. */
export function shortPath(path: string, width: number): string {
  if (widthOf(path) <= width) return path;
  const room = Math.max(1, Math.floor(width * 0.4));
  const characters = Array.from(path).slice(-room);
  while (widthOf(characters.join("")) > room) characters.shift();
  const end = characters.join("");
  return truncate(path, width - widthOf(end)) + end;
}

const fileBlocks = memoizeByArguments(
  (
    file: FileStat,
    width: number,
    isOpen: boolean,
    viewed: boolean,
    patch: FilePatch | undefined,
    comments: PlacedComment[],
  ): ChangeBlock[] => {
    const lines = isOpen && patch ? lineBlocksOf(patch, file, width) : [];
    const pending = isOpen && hasLines(file) && patch === undefined;
    const remark = pending
      ? paragraph("Loading…", width, "dim")
      : isOpen && patch === null
        ? paragraph("Too large to show here. `pitwall diff` prints it.", width, "yellow")
        : [];
    const heading: ChangeBlock = {
      key: `file ${file.path}`,
      rows: [...headingRows(file, width, isOpen, viewed), ...remark],
      text: file.path,
      copyText: (cockpit) => patchOf(cockpit, file),
      action: hasLines(file)
        ? { label: isOpen ? "fold" : "unfold", run: (cockpit) => toggleFold(cockpit, file) }
        : undefined,
      reference: lines.find(({ stop }) => stop)?.reference,
      landmark: true,
      oneStop: true,
      stop: lines.length === 0,
      file,
      pending,
    };
    if (comments.length === 0) return [heading, ...lines];

    const placed = new Set<PlacedComment>();
    const withComments = lines.flatMap((block) => {
      const below = comments.filter((comment) => !placed.has(comment) && isOn(comment, block));
      for (const comment of below) placed.add(comment);
      return [block, ...below.map((comment) => commentBlock(comment, file, width, true))];
    });
    const loose = comments.filter((comment) => !placed.has(comment));
    return [heading, ...loose.map((comment) => commentBlock(comment, file, width, false)), ...withComments];
  },
);

const lineBlocksOf = memoizeByArguments(({ hunks }: NonNullable<FilePatch>, file: FileStat, width: number) =>
  hunks.flatMap(({ header, lines }, index): ChangeBlock[] => {
    const { path } = file;
    const painter = new HunkPainter(lines, path, width);
    const firstChange = lines.find(({ sign }) => sign !== " ");
    const start = firstChange && placeOf(path, firstChange);
    // A removed line opens where it was.
    let nearest = lines.find(({ sign }) => sign === " " || sign === "+")?.number ?? 1;
    const referenceOf = ({ sign, number }: ChangedLine): ChangeBlock["reference"] => {
      if (sign !== "-" && number !== null) nearest = number;
      return file.status === "deleted" ? undefined : { path, line: nearest };
    };
    const blocks = lines.map((line): ChangeBlock => ({
      key: `${path} ${line.sign}${line.number}`,
      rows: painter.plain(line),
      coloured: () => painter.coloured(line),
      text: line.text,
      action: line.number === null ? undefined : COMMENT_ACTION,
      reference: referenceOf(line),
      oneStop: true,
      stop: line === firstChange,
      file,
      line: placeOf(path, line) ?? start,
    }));
    const rows = [styled(truncate(header, width), "cyan")];
    return index === 0
      ? blocks
      : [{ key: `${path} ${header}`, rows, text: header, file, line: start }, ...blocks];
  }),
);

/** A folded file takes one row. An unfolded one shows its whole name and note. */
function headingRows(file: FileStat, width: number, isOpen: boolean, viewed: boolean): string[] {
  const [path, note] = [safeLine(file.path), safeLine(fileNote(file))];
  const figures = [viewed && styled("✓ viewed", "green"), countsLabel([file])].filter(Boolean).join(" ");
  const room = Math.max(8, width - widthOf(figures) - 4);
  const about = note && ` (${note})`;
  const name = shortPath(path, Math.max(room - widthOf(about), Math.ceil(room * 0.6)));
  const rows =
    isOpen && widthOf(path + about) > room
      ? wrap(path + about, room).map((row) => styled(row, "bold"))
      : [truncate(styled(name, "bold") + dim(about), room)];
  const [first = "", ...rest] = prefixRows(rows, `${hasLines(file) ? (isOpen ? "▾" : "▸") : "·"} `);
  const end = figures && ` ${figures}`;
  const rule = "─".repeat(Math.max(0, width - widthOf(first + end) - 1));
  return [`${first} ${dim(rule)}${end}`, ...rest];
}

/** One that is not under its line says where it belongs, and quotes the line. */
function commentBlock(
  comment: PlacedComment,
  file: FileStat | undefined,
  width: number,
  isUnderLine: boolean,
): ChangeBlock {
  const { id, path, line, quote, text, author, outdated } = comment;
  const colour = author === "agent" ? "magenta" : "yellow";
  const where = file
    ? line === null
      ? "the file"
      : `line ${line}`
    : `${path}${line === null ? "" : `:${line}`}`;
  const place = isUnderLine ? "" : ` on ${where}${outdated ? ", which has changed since" : ""}`;
  const label = `${author === "agent" ? "Second agent" : "You"}${place}:`;
  const room = width - 4;
  const rows = isUnderLine
    ? paragraph(`${label} ${text}`, room).map((row) => row.replace(label, styled(label, "bold", colour)))
    : [
        ...paragraph(label, room, "bold", colour),
        ...(quote.trim() ? [dim(truncate(safeLine(quote.trim()), room))] : []),
        ...paragraph(text, room),
      ];
  return {
    key: `comment ${id}`,
    rows: rows.map((row) => `  ${styled("│", colour)} ${row}`),
    text,
    action: { label: "edit", run: (cockpit) => openEditForm(cockpit, comment) },
    reference: line === null ? undefined : { path, line },
    oneStop: true,
    stop: true,
    file,
    comment,
  };
}

function placeOf(path: string, { sign, number }: ChangedLine): DiffLine | undefined {
  return number === null ? undefined : { path, line: number, side: sign === "-" ? "old" : "new" };
}

function isOn({ outdated, line, side }: PlacedComment, block: ChangeBlock): boolean {
  return (
    !outdated && block.action === COMMENT_ACTION && block.line?.line === line && block.line.side === side
  );
}

async function patchOf(cockpit: Cockpit, file: FileStat): Promise<string> {
  const shown = shownChanges(snapshotOf(cockpit));
  const patch = shown && (await fetchPatches(cockpit, shown.task.id, shown.diff.sides, [file])).get(file);
  if (!patch) throw new Failure("That patch is too large to copy. `pitwall diff` prints it.");
  return patch.patch;
}

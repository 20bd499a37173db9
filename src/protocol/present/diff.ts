import { parsePatch, type StructuredPatch, structuredPatch } from "diff";
import type { FileStat } from "../commands/diff.ts";
import { plural, shorten, tableLines } from "../text.ts";

// Patches, parsed for display. All of it is raw text: pass it through `printable`.

const REGULAR_FILE_MODE = "100644";
/** A larger rewrite is shown as all lines removed and all added, since the search for a smaller diff is slow. */
const MAX_EDIT_LENGTH = 400;

export interface ChangedLine {
  /** "+", "-", a space, or a backslash for a remark such as "No newline at end of file". */
  sign: string;
  text: string;
  /** In the new file; for a removed line, in the old one. Null where that is not known. */
  number: number | null;
}

export interface ChangedFile {
  path: string;
  /** Such as "(new)" or "(renamed from a.txt, binary)". Empty for an ordinary edit. */
  note: string;
  hunks: { header: string; lines: ChangedLine[] }[];
  /** Its part of the whole patch. */
  patch: string;
}

/**
 * The files of a patch from `task.diff`, which leaves whole files out and never cuts one short.
 * A file whose part of the patch equals that of one in `known` is that same object.
 */
export function changedFiles(whole: string, known: ChangedFile[] = []): ChangedFile[] {
  const byPatch = new Map(known.map((file) => [file.patch, file]));
  // Not `^`, which also matches after a carriage return inside a changed line.
  return whole
    .split(/\n(?=diff --git )/)
    .filter(Boolean)
    .map((part) => (part.endsWith("\n") ? part : `${part}\n`))
    .flatMap((patch) => byPatch.get(patch) ?? parsePatch(patch).map((file) => changedFile(file, patch)));
}

/** The change from one text to another, at an unknown place in a file. */
export function changeBetween(before: string, after: string): ChangedLine[] {
  const [old = "", fresh = ""] = [before, after].map((text) => text && text.replace(/\n?$/, "\n"));
  const signed = (sign: string, text: string): string[] =>
    text
      .split("\n")
      .slice(0, -1)
      .map((line) => sign + line);
  const patch = structuredPatch("", "", old, fresh, "", "", { context: 2, maxEditLength: MAX_EDIT_LENGTH });
  const lines = patch?.hunks.flatMap((hunk, index) => [...(index > 0 ? ["\\⋮"] : []), ...hunk.lines]);
  return (lines ?? [...signed("-", old), ...signed("+", fresh)]).map((line) => changedLine(line, null));
}

/** For a view of a patch that lacks some of its files. */
export function omittedNotice(task: string, files: string[]): string {
  const names = [...files.slice(0, 3).map((file) => shorten(file, 60)), ...(files.length > 3 ? ["…"] : [])];
  return `Too much to show here: ${plural(files.length, "changed file")} (${names.join(", ")}). \`pitwall diff ${task}\` prints everything.`;
}

/** Such as "3 files changed, +4 -1". */
export function diffstatLine(files: FileStat[]): string {
  return `${plural(files.length, "file")} changed, ${lineCounts(files).join(" ")}`;
}

/** A line for each file, with its counts and its note. */
export function diffstatLines(files: FileStat[]): string[] {
  return tableLines(files.map((file) => [file.path, ...lineCounts([file]), fileNote(file)]));
}

/** The lines added and removed, such as "+4" and "-1". */
export function lineCounts(files: FileStat[]): [added: string, removed: string] {
  const sum = (side: "added" | "removed"): number => files.reduce((total, file) => total + file[side], 0);
  return [`+${sum("added")}`, `-${sum("removed")}`];
}

/** Such as "new, lock file". Empty for an ordinary edit. */
export function fileNote({
  status,
  previous,
  mode,
  previousMode,
  binary,
  large,
  generated,
}: FileStat): string {
  const hasNewMode = status !== "deleted" && mode !== (status === "added" ? REGULAR_FILE_MODE : previousMode);
  const change = { added: "new", deleted: "deleted", renamed: `renamed from ${previous}`, modified: "" };
  return [
    change[status],
    hasNewMode && `mode ${mode}`,
    binary && "binary",
    large && "too large to compare",
    generated,
  ]
    .filter(Boolean)
    .join(", ");
}

function changedFile(file: StructuredPatch, patch: string): ChangedFile {
  const [from = "", to = ""] = [file.oldFileName, file.newFileName].map((name) =>
    name?.replace(/^[ab]\//, ""),
  );
  const notes = [
    file.isCreate && "new",
    file.isDelete && "deleted",
    file.isRename && `renamed from ${from}`,
    file.isBinary && "binary",
    file.isCreate && file.newMode !== REGULAR_FILE_MODE && file.newMode && `mode ${file.newMode}`,
    file.oldMode && file.newMode && `mode ${file.oldMode} to ${file.newMode}`,
  ].filter(Boolean);
  return {
    path: file.isDelete ? from : to,
    note: notes.length > 0 ? `(${notes.join(", ")})` : "",
    hunks: file.hunks.map(({ oldStart, newStart, lines }) => ({
      header: `@@ line ${newStart}`,
      lines: numbered(lines, oldStart, newStart),
    })),
    patch,
  };
}

function numbered(lines: string[], before: number, after: number): ChangedLine[] {
  return lines.map((line) => {
    const sign = line.charAt(0);
    const number = sign === "\\" ? null : sign === "-" ? before : after;
    if (sign === "-" || sign === " ") before++;
    if (sign === "+" || sign === " ") after++;
    return changedLine(line, number);
  });
}

function changedLine(line: string, number: number | null): ChangedLine {
  return { sign: line.charAt(0), text: line.slice(1).replace(/\r$/, ""), number };
}

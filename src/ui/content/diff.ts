import { parsePatch, structuredPatch } from "diff";
import { highlighted, languageOf } from "../text/highlight.ts";
import { hang, safeLine } from "../text/lines.ts";
import { type Span, wrapSpans } from "../text/spans.ts";
import { type Style, dim, styled } from "../text/style.ts";

export interface ChangedLine {
  sign: string;
  text: string;
  /** In the new file; for a removed line, in the old one. Null where that is not known. */
  number: number | null;
}

export interface ChangedFile {
  path: string;
  /** Such as "new" or "binary". */
  note: string;
  hunks: { header: string; lines: ChangedLine[] }[];
  /** Its part of the whole patch. */
  patch: string;
}

const SIGN_STYLES: Record<string, Style[]> = { "+": ["green"], "-": ["red"], "\\": ["dim"] };

/** A rewrite of many lines is shown as all that went and all that came, in place of a slow search for less. */
const MAX_EDIT_LENGTH = 400;

/** A file whose part of the patch is that of one in `known` is that same object. */
export function changedFiles(whole: string, known: ChangedFile[] = []): ChangedFile[] {
  const byPatch = new Map(known.map((file) => [file.patch, file]));
  return whole
    .split(/^(?=diff --git )/m)
    .filter(Boolean)
    .flatMap(
      (patch) =>
        byPatch.get(patch) ??
        parsePatch(patch).map((file): ChangedFile => {
          const [from, to] = [file.oldFileName, file.newFileName].map((name = "") =>
            name.replace(/^[ab]\//, ""),
          );
          const notes = [
            file.isCreate && "new",
            file.isDelete && "deleted",
            file.isRename && `renamed from ${from}`,
            file.isBinary && "binary",
            file.oldMode && file.newMode && `mode ${file.oldMode} to ${file.newMode}`,
          ].filter(Boolean);
          const hunks = file.hunks.map(({ oldStart, newStart, lines }) => ({
            header: `@@ line ${newStart}`,
            lines: numbered(lines, oldStart, newStart),
          }));
          return {
            path: (file.isDelete ? from : to) ?? "",
            note: notes.length > 0 ? `(${notes.join(", ")})` : "",
            hunks,
            patch,
          };
        }),
    );
}

function numbered(lines: string[], before: number, after: number): ChangedLine[] {
  return lines.map((line) => {
    const sign = line.charAt(0);
    const number = sign === "\\" ? null : sign === "-" ? before : after;
    if (sign === "-" || sign === " ") before++;
    if (sign === "+" || sign === " ") after++;
    return { sign, text: line.slice(1).replace(/\r$/, ""), number };
  });
}

/** The change from one text to another, somewhere in a file. */
export function changeBetween(before: string, after: string): ChangedLine[] {
  const [old, fresh] = [before, after].map((text) => text && text.replace(/\n?$/, "\n")) as [string, string];
  const signed = (sign: string, text: string): string[] =>
    text
      .split("\n")
      .slice(0, -1)
      .map((line) => sign + line);
  const patch = structuredPatch("", "", old, fresh, "", "", { context: 2, maxEditLength: MAX_EDIT_LENGTH });
  const lines = patch?.hunks.flatMap((hunk, index) => [...(index > 0 ? ["\\⋮"] : []), ...hunk.lines]);
  return numbered(lines ?? [...signed("-", old), ...signed("+", fresh)], 0, 0).map((line) => ({
    ...line,
    number: null,
  }));
}

/** The rows of each line. What is added shows its syntax behind a green sign, and what is removed is all red. */
export function hunkRows(lines: ChangedLine[], path: string, width: number): string[][] {
  const kept = lines.filter(({ sign }) => sign === "+" || sign === " ");
  const syntax = highlighted(
    kept.map(({ text }) => safeLine(text)),
    languageOf(path),
  );
  const digits = lines.reduce((most, { number }) => Math.max(most, String(number ?? "").length), 0);
  let next = 0;
  return lines.map(({ sign, text, number }) => {
    const styles = SIGN_STYLES[sign] ?? [];
    const coloured = sign === "+" || sign === " " ? syntax?.[next++] : undefined;
    const spans = (coloured ?? [{ text: safeLine(text), styles }]).map((span): Span =>
      span.styles.length > 0 ? span : { ...span, styles },
    );
    const place = digits > 0 ? `${String(number ?? "").padStart(digits)} ` : "";
    const gutter = dim(place) + styled(`${sign === "\\" ? " " : sign} `, ...styles, "bold");
    return hang(
      wrapSpans(spans, Math.max(2, width - place.length - 2)),
      gutter,
      dim(`${" ".repeat(place.length)}↳ `),
    );
  });
}

import type { ChangedLine } from "../../protocol/present/diff.ts";
import { highlighted, languageOf, type Span, wrapSpans } from "../text/highlight.ts";
import { dim, prefixRows, safeLine, type Style, styled } from "../text/lines.ts";

const SIGN_STYLES: Record<string, Style[]> = { "+": ["green"], "-": ["red"], "\\": ["dim"] };

/** The rows of each line. Added and unchanged lines are highlighted, and removed lines are red. */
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
    return prefixRows(
      wrapSpans(spans, Math.max(2, width - place.length - 2)),
      gutter,
      dim(`${" ".repeat(place.length)}↳ `),
    );
  });
}

import type { ChangedLine } from "../../protocol/present/diff.ts";
import { highlighted, languageOf, type Span, wrapSpans } from "../text/highlight.ts";
import { dim, prefixRows, safeLine, type Style, styled } from "../text/lines.ts";
import { changedWords, pairLines, restyled } from "../text/words.ts";

const SIGN_STYLES: Record<string, Style[]> = { "+": ["green"], "-": ["red"], "\\": ["dim"] };

/** Lays out the lines of a hunk. Colouring is slow, so it is done for one line at a time, when that is asked for. */
export class HunkPainter {
  private readonly digits: number;
  private syntax: Map<ChangedLine, Span[] | undefined> | undefined;
  private partners: Map<ChangedLine, ChangedLine> | undefined;
  private readonly painted = new Map<ChangedLine, string[]>();

  constructor(
    private readonly lines: ChangedLine[],
    private readonly path: string,
    private readonly width: number,
  ) {
    this.digits = lines.reduce((most, { number }) => Math.max(most, String(number ?? "").length), 0);
  }

  /** In its sign's colour alone, and wrapped as `coloured` wraps it. */
  plain(line: ChangedLine): string[] {
    return this.rows(line, [{ text: safeLine(line.text), styles: SIGN_STYLES[line.sign] ?? [] }]);
  }

  /** Added and unchanged lines show their syntax. Changed words are in inverse, which needs no colour. */
  coloured(line: ChangedLine): string[] {
    const known = this.painted.get(line);
    if (known) return known;
    const styles = SIGN_STYLES[line.sign] ?? [];
    const text = safeLine(line.text);
    const spans = (this.syntaxOf(line) ?? [{ text, styles }]).map((span) =>
      span.styles.length > 0 ? span : { ...span, styles },
    );
    const partner = (this.partners ??= partnersIn(this.lines)).get(line);
    const other = partner && safeLine(partner.text);
    const words =
      other === undefined
        ? []
        : line.sign === "-"
          ? changedWords(text, other).removed
          : changedWords(other, text).added;
    const rows = this.rows(line, restyled(spans, words, [...styles, "inverse"]));
    this.painted.set(line, rows);
    return rows;
  }

  private syntaxOf(line: ChangedLine): Span[] | undefined {
    if (!this.syntax) {
      const kept = this.lines.filter(({ sign }) => sign === "+" || sign === " ");
      const code = kept.map(({ text }) => safeLine(text));
      const spans = highlighted(code, languageOf(this.path));
      this.syntax = new Map(spans ? kept.map((each, index) => [each, spans[index]]) : []);
    }
    return this.syntax.get(line);
  }

  private rows({ sign, number }: ChangedLine, spans: Span[]): string[] {
    const place = this.digits > 0 ? `${String(number ?? "").padStart(this.digits)} ` : "";
    const gutter =
      dim(place) + styled(`${sign === "\\" ? " " : sign} `, ...(SIGN_STYLES[sign] ?? []), "bold");
    const rows = wrapSpans(spans, Math.max(2, this.width - place.length - 2));
    return prefixRows(rows, gutter, dim(`${" ".repeat(place.length)}↳ `));
  }
}

/** The coloured rows of each line. */
export function hunkRows(lines: ChangedLine[], path: string, width: number): string[][] {
  const painter = new HunkPainter(lines, path, width);
  return lines.map((line) => painter.coloured(line));
}

/** Each removed line and the added line that replaces it, in both directions. */
function partnersIn(hunk: ChangedLine[]): Map<ChangedLine, ChangedLine> {
  const partners = new Map<ChangedLine, ChangedLine>();
  const lines = hunk.filter(({ sign }) => sign !== "\\");
  const signs = lines.map(({ sign }) => sign).join("");
  for (const { index, 0: run } of signs.matchAll(/-+\+*/g)) {
    const changed = lines.slice(index, index + run.length);
    const [removed = [], added = []] = ["-", "+"].map((wanted) =>
      changed.filter(({ sign }) => sign === wanted),
    );
    if (added.length === 0) continue;
    const textsOf = (some: ChangedLine[]): string[] => some.map(({ text }) => text);
    const pairs = pairLines(textsOf(removed), textsOf(added));
    for (const [at, line] of removed.entries()) {
      const partner = added[pairs[at] ?? -1];
      if (partner) partners.set(line, partner).set(partner, line);
    }
  }
  return partners;
}

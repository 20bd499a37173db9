import { getDefaults, Lexer, type MarkedToken, type Token, Tokenizer, type Tokens } from "marked";
import { highlighted, type Span, splitSpans, wrapSpans } from "./highlight.ts";
import { dim, padded, paragraph, prefixRows, safeLines, type Style, widthOf } from "./lines.ts";

/** Longer text is shown unformatted, because the lexer is slow on deep nesting. */
const MAX_LENGTH = 20_000;
const MIN_WIDTH = 8;
const EMPHASIS = { strong: "bold", em: "italic", del: "strike" } as const;

/** The patterns of these three rules take 10 ms to compile, and few texts have the marks that they need. */
class QuickTokenizer extends Tokenizer {
  override blockquote(text: string): Tokens.Blockquote | undefined {
    return /^\s*>/.test(text) ? super.blockquote(text) : undefined;
  }

  override html(text: string): Tokens.HTML | undefined {
    return /^\s*</.test(text) ? super.html(text) : undefined;
  }

  override lheading(text: string): Tokens.Heading | undefined {
    return /\n *(=+|-+)\s*$/m.test(text) ? super.lheading(text) : undefined;
  }
}

/** A model's Markdown as safe, styled rows. Nothing in it is hidden: a link shows where it leads, and HTML is text. */
export function markdownRows(text: string, width: number): string[] {
  if (text.length > MAX_LENGTH) return paragraph(text, width);
  const options = { ...getDefaults(), tokenizer: new QuickTokenizer() };
  return blocks(Lexer.lex(safeLines(text).join("\n"), options), width, [""]);
}

function blocks(tokens: Token[], width: number, gap: string[]): string[] {
  return (tokens as MarkedToken[])
    .filter(({ type }) => type !== "space" && type !== "checkbox")
    .flatMap((token, index) => [...(index > 0 ? gap : []), ...block(token, width)]);
}

function block(token: MarkedToken, width: number): string[] {
  if (width < MIN_WIDTH) return paragraph(token.raw.trimEnd(), Math.max(2, width));
  switch (token.type) {
    case "heading":
      return flow(inline(token.tokens, token.depth < 3 ? ["bold", "underline"] : ["bold"]), width);
    case "paragraph":
    case "text":
      return flow(inline(token.tokens ?? [token], []), width);
    case "code":
      return code(token, width);
    case "blockquote":
      return prefixRows(blocks(token.tokens, width - 2, [""]), dim("│ "), dim("│ "));
    case "list":
      return token.items.flatMap((item, index) => {
        const bullet = token.ordered ? `${Number(token.start) + index}. ` : "• ";
        const mark = item.task ? `${bullet}[${item.checked ? "x" : " "}] ` : bullet;
        const rows = blocks(item.tokens, width - mark.length, []);
        return prefixRows(rows.length > 0 ? rows : [""], mark);
      });
    case "table":
      return table(token, width);
    case "hr":
      return [dim("─".repeat(width))];
    default:
      return paragraph(token.raw.trimEnd(), width);
  }
}

function flow(spans: Span[], width: number): string[] {
  return splitSpans(spans).flatMap((line) => wrapSpans(line, width));
}

function inline(tokens: Token[], styles: Style[]): Span[] {
  return (tokens as MarkedToken[]).flatMap((token): Span[] => {
    switch (token.type) {
      case "strong":
      case "em":
      case "del":
        return inline(token.tokens, [...styles, EMPHASIS[token.type]]);
      case "codespan":
        return [{ text: token.text, styles: [...styles, "cyan"] }];
      case "link": {
        const target = token.text === token.href ? "" : ` (${token.href})`;
        return [...inline(token.tokens, [...styles, "underline"]), { text: target, styles: ["dim"] }];
      }
      case "br":
        return [{ text: "\n", styles }];
      case "checkbox":
        return [];
      default:
        return [{ text: token.type === "escape" ? token.text : token.raw, styles }];
    }
  });
}

function code({ text, lang = "" }: Tokens.Code, width: number): string[] {
  const lines = text.split("\n");
  const spans = highlighted(lines, lang) ?? lines.map((line): Span[] => [{ text: line, styles: [] }]);
  return spans.flatMap((line) => prefixRows(wrapSpans(line, width - 2), "  ", dim("↳ ")));
}

/** A table that is too wide is shown as it was written. */
function table({ header, rows, raw }: Tokens.Table, width: number): string[] {
  const cells = [header, ...rows].map((row, index) =>
    row.map(({ tokens }) => flow(inline(tokens, index === 0 ? ["bold"] : []), Infinity).join(" ")),
  );
  const widths = header.map((_, column) => Math.max(...cells.map((row) => widthOf(row[column] ?? ""))));
  const [head = "", ...body] = cells.map((row) =>
    row.map((cell, column) => padded(cell, widths[column] ?? 0)).join("  "),
  );
  if (widthOf(head) > width) return paragraph(raw.trimEnd(), width);
  return [head, dim(widths.map((cells) => "─".repeat(cells)).join("  ")), ...body];
}

// Finds the syntax errors in a file, and tells those that a change brought in from those that were there.
import { diffArrays } from "diff";
import { parse as parseJson, type ParseError, printParseErrorCode } from "jsonc-parser";
import type { Node } from "web-tree-sitter";
import { headline } from "../../../protocol/text.ts";
import type { Grammar } from "../index/syntax/facts.ts";
import { parserFor } from "../index/syntax/parse.ts";
import { isPlainStatement, unbalancesBrackets } from "./c-macros.ts";
import { type Change, languageOf, type SyntaxProblem } from "./change.ts";
import { indentationError } from "./python-indentation.ts";

/** Recovering from errors can take a parser very long. */
const MAX_PARSE_MS = 3000;
const MAX_DIFF_MS = 1000;

/** Files whose readers are known to take comments and trailing commas. */
const JSON_WITH_COMMENTS =
  /\.jsonc$|(^|\/)(\.vscode\/|\.devcontainer|(ts|js)config\b|\.?(eslint|babel|swc|jshint|oxlint)rc\b|(deno|turbo|biome|devcontainer|wrangler|pyrightconfig|appsettings|agent\.config)\.)/;

const TYPESCRIPT_MISREADS = /\bimport\((["'])[^"'\n]*\1\)|(?<=\bexport )type(?= \*)/g;
/** Valid code that a grammar rejects: JSX's `class=`, `f<typeof import("a")>()`, `export type *` and `str![]`. */
const MISREADS: Partial<Record<Grammar, RegExp>> = {
  javascript: /\b(class|for)(?==["'{])/g,
  typescript: TYPESCRIPT_MISREADS,
  tsx: TYPESCRIPT_MISREADS,
  rust: /\bstr(?=!)/g,
};

/** Rows count from 0. */
interface Span {
  row: number;
  endRow: number;
  message: string;
}

/** How the rows of the new text stand to those of the old. */
interface Row {
  isChanged: boolean;
  /** The old rows that it is, or that it replaces. */
  from: number;
  to: number;
}

export async function newSyntaxErrors(change: Change): Promise<SyntaxProblem[]> {
  const language = languageOf(change.path);
  if (!language) return [];
  const errorsIn = async (text: string): Promise<Span[] | null> =>
    language === "json" ? jsonErrors(text, takesComments(change)) : treeErrors(language, text);
  const errors = await errorsIn(change.after);
  if (!errors?.length) return [];
  const old = await errorsIn(change.before);
  const [oldLines, lines] = [change.before.split("\n"), change.after.split("\n")];
  const rows = alignRows(oldLines, lines);
  if (!old || !rows) return [];

  const keyOf = (text: string[], { row }: Span): string => text[row]?.replace(/\s/g, "") ?? "";
  const oldKeys = new Set(old.map((error) => keyOf(oldLines, error)).filter((key) => /\w/.test(key)));
  const wasThere = (error: Span): boolean => {
    const { isChanged, from, to } = rows[error.row] ?? { isChanged: true, from: 0, to: 0 };
    const inPlace = old.filter(({ row, endRow }) => row <= to && from <= endRow);
    return (
      oldKeys.has(keyOf(lines, error)) ||
      inPlace.some(({ row, endRow, message }) => !isChanged || row < endRow || message === error.message)
    );
  };
  const isDoubtful =
    (language === "c" || language === "cpp") && !unbalancesBrackets(change.before, change.after);
  const isBelieved = ({ row, message }: Span): boolean =>
    !isDoubtful ||
    (message === "missing `;`" &&
      !!rows[row]?.isChanged &&
      isPlainStatement(lines[row] ?? "", lines[row + 1] ?? ""));
  const fresh = errors.filter((error) => isBelieved(error) && !wasThere(error));
  const problems = fresh.map(({ row, endRow, message }) => {
    // A parser that gives up on a long stretch does not say where in it. The change is the best guess.
    const changed = rows.slice(row, endRow + 1).findIndex(({ isChanged }) => isChanged);
    const at = row + Math.max(0, changed);
    return { line: at + 1, message, text: lines[at]?.trimEnd() ?? "" };
  });
  return problems.filter(({ line }, at) => problems.findIndex((other) => other.line === line) === at);
}

/** Null when the two differ too much to compare in time. */
function alignRows(before: string[], after: string[]): Row[] | null {
  const parts = diffArrays(before, after, { timeout: MAX_DIFF_MS });
  if (!parts) return null;
  const rows: Row[] = [];
  let [at, removed] = [0, 0];
  for (const part of parts) {
    for (let i = 0; i < part.count && !part.removed; i++)
      rows.push(
        part.added
          ? { isChanged: true, from: at - removed, to: at - 1 }
          : { isChanged: false, from: at + i, to: at + i },
      );
    removed = part.removed ? part.count : 0;
    if (!part.added) at += part.count;
  }
  return rows;
}

/** Null when the parser runs out of time. */
async function treeErrors(grammar: Grammar, text: string): Promise<Span[] | null> {
  const parser = await parserFor(grammar);
  const misread = MISREADS[grammar];
  // A name or a gap of the same length takes the place of each, so that positions stay.
  const readable = misread
    ? text.replace(misread, (code) => (code === "type" ? " " : "_").repeat(code.length))
    : text;
  const deadline = performance.now() + MAX_PARSE_MS;
  // Some grammars want a line end after the last line.
  const tree = parser.parse(`${readable}\n`, null, { progressCallback: () => performance.now() > deadline });
  if (!tree) {
    parser.reset();
    return null;
  }
  try {
    const errors: Span[] = [];
    const stack = [tree.rootNode];
    for (let node = stack.pop(); node; node = stack.pop()) {
      const broken = node.children.filter(({ hasError }) => hasError);
      if (node.isError || (node.hasError && broken.length === 0)) errors.push(spanOf(node, text));
      if (!node.isError) stack.push(...broken.reverse());
    }
    const indented = grammar === "python" && indentationError(tree.rootNode, text);
    // After a line that lacks its colon, the indent is not the cause.
    const isFirst = indented && errors.every(({ row }) => row >= indented.row);
    return isFirst ? [{ ...indented, endRow: indented.row }, ...errors] : errors;
  } finally {
    tree.delete();
  }
}

function spanOf(node: Node, text: string): Span {
  const [row, endRow] = [node.startPosition.row, node.endPosition.row];
  const message = node.isMissing
    ? `missing ${node.isNamed ? node.type.replaceAll("_", " ") : `\`${node.type}\``}`
    : row === endRow
      ? `cannot parse \`${headline(text.slice(node.startIndex, node.endIndex), 60)}\``
      : `cannot parse lines ${row + 1} to ${endRow + 1}`;
  return { row, endRow, message };
}

function takesComments({ path, before }: Change): boolean {
  return JSON_WITH_COMMENTS.test(path) || jsonErrors(before, false).length > 0;
}

/** Only the first, since the others mostly follow from it. */
function jsonErrors(text: string, lenient: boolean): Span[] {
  const errors: ParseError[] = [];
  parseJson(text, errors, {
    disallowComments: !lenient,
    allowTrailingComma: lenient,
    allowEmptyContent: true,
  });
  return errors.slice(0, 1).map(({ error, offset }) => {
    const row = text.slice(0, offset).split("\n").length - 1;
    const message = printParseErrorCode(error).replace(/(?<=.)(?=[A-Z])/g, " ");
    return { row, endRow: row, message: message.toLowerCase() };
  });
}

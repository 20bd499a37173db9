// tree-sitter's Python grammar accepts most wrong indentation, so Python's own rules for it are applied here.
import type { Node } from "web-tree-sitter";

interface Statement {
  row: number;
  indent: string;
  opensBlock: boolean;
}

/** Only the first, as Python itself stops there. */
export function indentationError(root: Node, text: string): { row: number; message: string } | undefined {
  const levels = [""];
  let previous: Statement | undefined;
  for (const statement of statementsOf(withoutStringsAndComments(root, text))) {
    const { row, indent } = statement;
    const current = levels.at(-1) ?? "";
    const isDeeper = indent.length > current.length;
    if (!(isDeeper ? indent.startsWith(current) : current.startsWith(indent)))
      return { row, message: "tabs and spaces are mixed in the indentation" };
    if (previous?.opensBlock && !isDeeper)
      return { row, message: `expected an indented block after line ${previous.row + 1}` };
    if (isDeeper && !previous?.opensBlock) return { row, message: "unexpected indent" };
    if (isDeeper) levels.push(indent);
    if (!levels.includes(indent)) return { row, message: "the indentation matches no outer block" };
    levels.length = levels.indexOf(indent) + 1;
    previous = statement;
  }
  return previous?.opensBlock ? { row: previous.row, message: "expected an indented block" } : undefined;
}

/** A string keeps its rows, as continued lines. */
function withoutStringsAndComments(root: Node, text: string): string {
  let code = "";
  let copied = 0;
  for (const { type, startIndex, endIndex } of root.descendantsOfType(["string", "comment"])) {
    if (startIndex < copied) continue;
    code += text.slice(copied, startIndex);
    if (type === "string")
      code += `_${"\\\n".repeat(text.slice(startIndex, endIndex).split("\n").length - 1)}_`;
    copied = endIndex;
  }
  return code + text.slice(copied);
}

/** Logical lines: brackets and a last backslash join rows. */
function* statementsOf(code: string): Generator<Statement> {
  let depth = 0;
  let start: { row: number; indent: string } | undefined;
  for (const [row, written] of code.split("\n").entries()) {
    const line = written.trimEnd();
    if (!line) continue;
    start ??= { row, indent: /^[ \t]*/.exec(line)?.[0] ?? "" };
    depth += (line.match(/[([{]/g)?.length ?? 0) - (line.match(/[)\]}]/g)?.length ?? 0);
    if (depth < 0) return;
    if (depth > 0 || line.endsWith("\\")) continue;
    yield { ...start, opensBlock: line.endsWith(":") };
    start = undefined;
  }
}

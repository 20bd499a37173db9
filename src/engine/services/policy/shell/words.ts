// A word is a string with its quotes removed. Parts that are only known at run time are marked with a private-use
// character, so the mark survives when the word is parsed again as a script (`sh -c "..."`).
import path from "node:path";
import type { Node } from "web-tree-sitter";
import { TEXT_INPUT } from "./simplify.ts";

/** Stands for the value of a variable or a substitution. */
export const UNKNOWN = "\uE000";
/** Stands for an unquoted wildcard. A quoted `*` stays a `*`. */
export const WILDCARD = "\uE001";
const OPEN_PART = /[\uE000\uE001]/;

/** Marks for unquoted syntax, to tell it from the same characters in quotes until the word is complete. */
const [OPEN, COMMA, CLOSE, SPLIT] = ["\uE002", "\uE003", "\uE004", "\uE005"] as const;
const BRACE_LIST = /\uE002([^\uE002-\uE004]*\uE003[^\uE002\uE004]*)\uE004/;
const BRACE_RANGE = /\uE002\w+\.\.[\w.]+\uE004/g;
const MAX_BRACE_WORDS = 64;
const VARIABLE = /^\$\{?(\w+)(?::?\?|:?[-=]([\w./ -]+))?\}?$/;
const LITERAL_OUTPUT = /^\$\( ?(?:echo|printf|which|command -v) ["']?([\w./ -]+)["']?\)$/;
const ESCAPE = /\\(?:x([\da-f]{1,2})|u([\da-f]{1,4})|U([\da-f]{1,8})|([0-7]{1,3})|([^]))/gi;
const NAMED_ESCAPES: Partial<Record<string, string>> = {
  n: "\n",
  t: "\t",
  r: "\r",
  "'": "'",
  '"': '"',
  "\\": "\\",
};

type Variables = ReadonlyMap<string, string>;

/** The words that bash would make of these nodes. Given variables, it also guesses at expansions. */
export function wordsOf(nodes: readonly Node[], variables?: Variables): string[] {
  const marked: string[] = [];
  let end = -1;
  for (const node of nodes) {
    const before = node.startIndex === end ? (marked.pop() ?? "") : "";
    marked.push(before + markedText(node, variables));
    end = node.endIndex;
  }
  return marked
    .flatMap(expandBraces)
    .flatMap((word) => (word.includes(SPLIT) ? word.split(SPLIT).filter(Boolean) : [word]))
    .map((word) => word.replaceAll(OPEN, "{").replaceAll(COMMA, ",").replaceAll(CLOSE, "}"));
}

/** Replaces private-use characters in the input, so that they cannot be mistaken for this module's marks. */
export function withoutMarks(text: string): string {
  return text.replace(/[\uE001-\uE005]/g, UNKNOWN);
}

export function isLiteral(word: string): boolean {
  return !OPEN_PART.test(word);
}

export function isOption(word: string): boolean {
  return word.length > 1 && word.startsWith("-");
}

export function isAssignment(word: string): boolean {
  return /^[A-Za-z_]\w*=/.test(word);
}

/** Whether the word could turn out to be `text`, going by how it starts and ends. */
export function couldBe(word: string, text: string): boolean {
  if (isLiteral(word)) return word === text;
  const parts = word.split(OPEN_PART);
  return text.startsWith(parts[0] ?? "") && text.endsWith(parts.at(-1) ?? "");
}

/** Whether the word could turn into an option that the text does not show. */
export function couldHideOption(word: string): boolean {
  return word.includes(UNKNOWN) || word.startsWith(WILDCARD) || (isOption(word) && !isLiteral(word));
}

export function programName(word: string): string {
  return path.posix.basename(word);
}

/** Words as one short line that is safe to print. */
export function display(words: readonly string[]): string {
  const line = words
    .join(" ")
    .replaceAll(UNKNOWN, "…")
    .replaceAll(WILDCARD, "*")
    .replace(/[\s\p{C}]+/gu, " ");
  return `\`${line.length > 80 ? `${line.slice(0, 79).replace(/\p{Cs}$/u, "")}…` : line}\``;
}

/** Decodes backslash escapes as `$'...'` and `printf` do. */
export function decodeEscapes(text: string): string {
  return text.replace(
    ESCAPE,
    (whole, x?: string, u?: string, wide?: string, octal?: string, other?: string) => {
      if (other !== undefined) return NAMED_ESCAPES[other] ?? whole;
      const code = octal ? parseInt(octal, 8) % 256 : parseInt(x ?? u ?? wide ?? "", 16);
      return code <= 0x10ffff ? String.fromCodePoint(code) : UNKNOWN;
    },
  );
}

function markedText(node: Node, variables?: Variables): string {
  switch (node.type) {
    case "raw_string":
      return node.text.slice(1, -1);
    case "ansi_c_string":
      return decodeEscapes(node.text.slice(2, -1)).split("\0")[0] ?? "";
    case "string":
      return doubleQuotedText(node, variables);
    case "command_name":
    case "concatenation":
    case "variable_assignment":
      return node.children.map((child) => markedText(child, variables)).join("");
    case "brace_expression":
      return WILDCARD;
    case "process_substitution":
      return `/dev/fd/${WILDCARD}`;
    default:
      if (node.childCount > 0) return valueOf(node, variables).replace(/^$|\s+/g, SPLIT);
      return node.text
        .replace(/[*?]/g, WILDCARD)
        .replaceAll("{", OPEN)
        .replaceAll(",", COMMA)
        .replaceAll("}", CLOSE)
        .replaceAll("[", `${WILDCARD}[`);
  }
}

function doubleQuotedText(node: Node, variables?: Variables): string {
  const { text, startIndex } = node;
  const unescape = (part: string): string => part.replace(/\\([$`"\\])/g, "$1");
  let result = "";
  let at = 1;
  for (const child of node.namedChildren.filter(({ type }) => type !== "string_content")) {
    // The grammar counts blanks before an expansion as part of it.
    const start = child.startIndex - startIndex + child.text.indexOf("$");
    result += unescape(text.slice(at, start)) + valueOf(child, variables);
    at = child.endIndex - startIndex;
  }
  return result + unescape(text.slice(at, -1));
}

function valueOf(expansion: Node, variables?: Variables): string {
  if (!variables) return UNKNOWN;
  const text = expansion.text.trim();
  const [, name = "", fallback] = VARIABLE.exec(text === "$(pwd)" ? "$PWD" : text) ?? [];
  return (
    variables.get(name) ??
    fallback ??
    LITERAL_OUTPUT.exec(text)?.[1] ??
    catText(expansion, variables) ??
    UNKNOWN
  );
}

/** The text of `$(cat <<END ...)`. */
function catText({ type, namedChildren }: Node, variables: Variables): string | undefined {
  const [statement, ...others] = namedChildren;
  if (type !== "command_substitution" || statement?.type !== "redirected_statement" || others.length > 0)
    return undefined;
  const [command, redirect] = statement.namedChildren;
  const source = command?.text === "cat" && redirect?.text.startsWith(TEXT_INPUT) && redirect.lastNamedChild;
  return source ? markedText(source, variables).trimEnd() : undefined;
}

function expandBraces(word: string): string[] {
  const finished = new Set<string>();
  const open = [word.replace(BRACE_RANGE, WILDCARD).replace(/\uE001\[[^\][]*\]/g, WILDCARD)];
  for (const candidate of open) {
    const list = BRACE_LIST.exec(candidate);
    if (!list) finished.add(candidate);
    for (const choice of list?.[1]?.split(COMMA) ?? []) {
      if (open.push(candidate.replace(BRACE_LIST, () => choice)) > MAX_BRACE_WORDS) return [UNKNOWN];
    }
  }
  return open.length > 1 ? [...finished].filter(Boolean) : [...finished];
}

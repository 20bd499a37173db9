import path from "node:path";
import type { Node, Parser } from "web-tree-sitter";
import { simplify, TEXT_INPUT, UnreadableScript } from "./simplify.ts";
import { decodeEscapes, wordsOf } from "./unquote.ts";
import { isOption, UNKNOWN } from "./words.ts";

export interface SimpleCommand {
  /** The `NAME=value` words before the program. */
  assignments: string[];
  words: string[];
  /** The words again, with the values that the script itself gives away filled in. */
  likelyWords: string[];
  /** What a heredoc or a pipe feeds it. */
  input: string | undefined;
  folder: string;
}

export interface Script {
  commands: SimpleCommand[];
  /** Files opened for writing by a redirection. */
  writes: string[];
  /** Syntax that can change the shell's state without being a command, such as a function definition. */
  stateChanges: string[];
}

/** A node still to be read, with what its ancestors pass down. */
interface Visit {
  node: Node;
  shell: { folder: string };
  redirects: Node[];
  /** Shared by the stages of a pipeline: what the last one read so far prints. */
  pipe?: { text?: string };
  /** What a group around it is fed, as in `{ sh; } <<< text`. */
  input?: string | undefined;
}

/** Where a likely word stands for the home folder. */
export const HOME = "/~";

const MAX_REMEMBERED_LENGTH = 1000;
const COMMANDS = new Set(["command", "declaration_command", "unset_command"]);
const CHAINS = ["list", "pipeline", "negated_command"];
const SUBSHELLS = new Set(["subshell", "command_substitution", "process_substitution"]);
const HARMLESS_TARGET = /^\/dev\/(null|stdout|stderr|fd\/[12\uE001])$/;

/** Syntax that assigns, or evaluates a value as code, when its text matches. */
const CHANGES_STATE: Partial<Record<string, RegExp>> = {
  function_definition: /^/,
  c_style_for_statement: /^/,
  for_statement: /^\w+\s+[A-Z_]{2}/,
  compound_statement: /^\(\(/,
  arithmetic_expansion: /^\s*\$[([][^]*[a-z_$]/i,
  expansion: /^\s*\$\{(!|\w+(:?=|@|\[|:[^-+?\d]))/,
  test_command: /\s-v\s|^\[\s[^]*>|^\[\[[^]*\s-(eq|ne|[lg][te])\s/,
};

/** Lists what a script does, in order. Throws UnreadableScript rather than guess. */
export function parseScript(parser: Parser, source: string, folder: string): Script {
  const simplified = simplify(source);
  const tree = parser.parse(`${simplified}\n`);
  try {
    if (!tree || tree.rootNode.hasError) throw new UnreadableScript();
    return new ScriptReader(simplified).read(tree.rootNode, folder);
  } finally {
    tree?.delete();
  }
}

export function resolvePath(folder: string, target: string): string {
  return path.posix.resolve(folder, target.replace(/^~(?=\/|$)/, HOME));
}

class ScriptReader {
  private readonly script: Script = { commands: [], writes: [], stateChanges: [] };
  private readonly variables = new Map([
    ["HOME", HOME],
    ["PWD", "."],
    ["IFS", " "],
  ]);

  constructor(private readonly source: string) {}

  read(root: Node, folder: string): Script {
    // A stack of our own: a chain of 10,000 commands is a tree 10,000 deep.
    const stack: Visit[] = [{ node: root, shell: { folder }, redirects: [] }];
    for (let visit = stack.pop(); visit; visit = stack.pop()) {
      visit.input = this.inputOf(visit);
      this.note(visit);
      for (const child of this.childrenOf(visit).reverse()) stack.push(child);
    }
    return this.script;
  }

  private inputOf({ node, redirects, pipe, input: inherited }: Visit): string | undefined {
    // These hand their redirections on to their last command.
    if (CHAINS.includes(node.type) || node.type === "redirected_statement") return inherited;
    let input = pipe?.text ?? inherited;
    for (const child of COMMANDS.has(node.type) ? [...node.children, ...redirects] : redirects) {
      if (child.type !== "file_redirect") continue;
      const { operator, target } = this.redirection(child);
      if (operator.startsWith("<"))
        input = operator === TEXT_INPUT && !/^\d+$/.test(target) ? target : UNKNOWN;
    }
    return input;
  }

  private childrenOf({ node, shell, redirects, pipe, input }: Visit): Visit[] {
    const { type, namedChildren } = node;
    const stages = type === "pipeline" ? (pipe ?? {}) : undefined;
    const inner = stages || SUBSHELLS.has(type) ? { ...shell } : shell;
    const children = namedChildren
      .flatMap((child) =>
        COMMANDS.has(type) && child.type === "variable_assignment" ? child.namedChildren : child,
      )
      .map((child): Visit => ({ node: child, shell: inner, redirects: [], pipe: stages, input }));
    // The grammar hangs the redirections of `a && b > file` on the whole chain; they belong to `b`.
    const [first, last] = [children[0], children.at(-1)];
    if (first && type === "redirected_statement") {
      first.redirects = [...namedChildren.slice(1), ...redirects];
      first.pipe = pipe;
    } else if (last && CHAINS.includes(type)) {
      last.redirects = redirects;
    }
    return children;
  }

  private note(visit: Visit): void {
    const { node, shell, pipe } = visit;
    const { type } = node;
    if (COMMANDS.has(type)) return this.noteCommand(visit);
    if (pipe && type !== "pipeline" && type !== "redirected_statement") pipe.text = UNKNOWN;
    if (CHANGES_STATE[type]?.test(node.text)) this.script.stateChanges.push(node.text);

    if (type === "file_redirect") {
      const { operator, target } = this.redirection(node);
      const isDescriptor = operator === ">&" && /^\d+-?$/.test(target);
      if (/>(?!&-)/.test(operator) && !isDescriptor && !HARMLESS_TARGET.test(target))
        this.script.writes.push(target);
    } else if (type === "variable_assignment") {
      this.remember(node);
      const assignments = wordsOf([node]);
      this.script.commands.push({ assignments, words: [], likelyWords: [], input: undefined, ...shell });
    } else if (
      type === "comment" ||
      (/^(word|regex|extglob_pattern)$/.test(type) && /(?<!\\)(\$\(|<\()/.test(node.text))
    ) {
      // Comments are gone by now and substitutions have nodes of their own, so the grammar has gone astray.
      throw new UnreadableScript();
    }
  }

  private noteCommand({ node, shell, redirects, pipe, input }: Visit): void {
    const assigned: Node[] = [];
    const parts: Node[] = [];
    for (const child of [...node.children, ...redirects]) {
      if (child.type === "file_redirect") {
        for (const word of this.redirection(child).rest) parts.push(word);
      } else if (child.type === "variable_assignment" && parts.length === 0) {
        assigned.push(child);
      } else if (child.type !== "subshell") {
        if (child.type === "variable_assignment") this.remember(child);
        parts.push(child);
      }
    }
    if (parts.some((part, at) => at > 0 && this.gapBefore(part).includes("\n"))) throw new UnreadableScript();

    const words = wordsOf(parts);
    const likelyWords = words.some((word) => word.includes(UNKNOWN)) ? wordsOf(parts, this.variables) : words;
    this.script.commands.push({
      assignments: wordsOf(assigned),
      words,
      likelyWords,
      input,
      ...shell,
    });
    if (pipe) pipe.text = printedBy(words, input);
    if (likelyWords[0] === "cd" || likelyWords[0] === "pushd") {
      const target = likelyWords.slice(1).find((word) => !isOption(word)) ?? HOME;
      // A folder that cannot be told leaves the last known one in place, which errs towards asking.
      const folder = resolvePath(shell.folder, target);
      if (target !== "-" && !target.startsWith(UNKNOWN) && folder.length < MAX_REMEMBERED_LENGTH)
        shell.folder = folder;
    }
  }

  /** In `git > file push` the grammar takes `push` for a second destination. */
  private redirection(node: Node): { operator: string; target: string; rest: Node[] } {
    const operator = node.children.find((child) => !child.isNamed)?.type ?? "";
    const rest = node.childrenForFieldName("destination");
    const gap = operator.endsWith("-")
      ? 0
      : rest.findIndex((part, at) => at > 0 && this.gapBefore(part) !== "");
    const target = wordsOf(rest.splice(0, gap < 0 ? rest.length : gap)).join(" ");
    return { operator, target, rest };
  }

  private gapBefore({ startIndex }: Node): string {
    let start = startIndex;
    while (/\s/.test(this.source.charAt(start - 1))) start--;
    return this.source.slice(start, startIndex);
  }

  private remember(assignment: Node): void {
    const [, name, value] = /^(\w+)=([^]*)/.exec(wordsOf([assignment], this.variables).join(" ")) ?? [];
    if (name && value !== undefined && value.length < MAX_REMEMBERED_LENGTH) this.variables.set(name, value);
  }
}

/** What a command sends down a pipe, as far as its words tell. */
function printedBy([program, ...args]: string[], input: string | undefined): string {
  if (program === "tee" || (program === "cat" && args.every((word) => word === "-"))) return input ?? UNKNOWN;
  if (program === "echo") return decodeEscapes(args.join(" ").replace(/^(-[neE]+ )+/, ""));
  if (program !== "printf") return UNKNOWN;
  const [format = "", ...values] = args;
  const text = decodeEscapes(format).replace(/%./g, (slot) =>
    slot === "%s" ? (values.shift() ?? "") : UNKNOWN,
  );
  return values.length > 0 ? `${text}\n${UNKNOWN}` : text;
}

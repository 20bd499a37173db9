// Parses bash with tree-sitter into a flat list of commands, redirections and state changes.
import path from "node:path";
import v8 from "node:v8";
import type { Node, Parser } from "web-tree-sitter";
import { readAsset } from "../../../../assets.ts";
import { simplify, TEXT_INPUT, UnparsableScript } from "./simplify.ts";
import { decodeEscapes, isOption, UNKNOWN, wordsOf } from "./words.ts";

let loading: Promise<Parser> | undefined;

/** Stands for the home folder in resolved paths. */
export const HOME = "/~";
const MAX_VALUE_LENGTH = 1000;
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

export interface SimpleCommand {
  /** The `NAME=value` words before the program. */
  assignments: string[];
  words: string[];
  /** The same words, with variables that the script itself sets filled in. */
  guessedWords: string[];
  /** What a heredoc or a pipe feeds it. */
  input: string | undefined;
  folder: string;
}

interface Script {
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

/** The one bash parser, loaded on first use. */
export function bashParser(): Promise<Parser> {
  return (loading ??= loadParser());
}

/** Lists what a script does, in order. Throws `UnparsableScript` rather than guess. */
export function parseScript(parser: Parser, source: string, folder: string): Script {
  const simplified = simplify(source);
  const tree = parser.parse(`${simplified}\n`);
  try {
    if (!tree || tree.rootNode.hasError) throw new UnparsableScript();
    return new ScriptReader(simplified).read(tree.rootNode, folder);
  } finally {
    tree?.delete();
  }
}

export function resolvePath(folder: string, target: string): string {
  return path.posix.resolve(folder, target.replace(/^~(?=\/|$)/, HOME));
}

async function loadParser(): Promise<Parser> {
  // V8's optimising compiler would spend seconds and up to 670 MiB on this grammar, for scripts of a few lines.
  // Set this late, the first flag does not imply the others.
  v8.setFlagsFromString("--liftoff-only --no-wasm-tier-up --no-wasm-dynamic-tiering");
  const treeSitter = await import("web-tree-sitter");
  await treeSitter.Parser.init();
  const bash = await treeSitter.Language.load(readAsset("dist", "grammars", "bash.wasm"));
  return new treeSitter.Parser().setLanguage(bash);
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
    // An explicit stack, since a chain of 10,000 commands is a tree 10,000 deep.
    const stack: Visit[] = [{ node: root, shell: { folder }, redirects: [] }];
    for (let visit = stack.pop(); visit; visit = stack.pop()) {
      visit.input = this.inputOf(visit);
      this.visitNode(visit);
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

  private visitNode(visit: Visit): void {
    const { node, shell, pipe } = visit;
    const { type } = node;
    if (COMMANDS.has(type)) return this.visitCommand(visit);
    if (pipe && type !== "pipeline" && type !== "redirected_statement") pipe.text = UNKNOWN;
    if (CHANGES_STATE[type]?.test(node.text)) this.script.stateChanges.push(node.text);

    if (type === "file_redirect") {
      const { operator, target } = this.redirection(node);
      const isDescriptor = operator === ">&" && /^\d+-?$/.test(target);
      if (/>(?!&-)/.test(operator) && !isDescriptor && !HARMLESS_TARGET.test(target))
        this.script.writes.push(target);
    } else if (type === "variable_assignment") {
      this.recordVariable(node);
      const assignments = wordsOf([node]);
      this.script.commands.push({ assignments, words: [], guessedWords: [], input: undefined, ...shell });
    } else if (
      type === "comment" ||
      (/^(word|regex|extglob_pattern)$/.test(type) && /(?<!\\)(\$\(|<\()/.test(node.text))
    ) {
      // Comments were removed and substitutions have their own nodes, so the grammar has misparsed this.
      throw new UnparsableScript();
    }
  }

  private visitCommand({ node, shell, redirects, pipe, input }: Visit): void {
    const assigned: Node[] = [];
    const parts: Node[] = [];
    for (const child of [...node.children, ...redirects]) {
      if (child.type === "file_redirect") {
        for (const word of this.redirection(child).rest) parts.push(word);
      } else if (child.type === "variable_assignment" && parts.length === 0) {
        assigned.push(child);
      } else if (child.type !== "subshell") {
        if (child.type === "variable_assignment") this.recordVariable(child);
        parts.push(child);
      }
    }
    if (parts.some((part, at) => at > 0 && this.gapBefore(part).includes("\n"))) throw new UnparsableScript();

    const words = wordsOf(parts);
    const guessedWords = words.some((word) => word.includes(UNKNOWN))
      ? wordsOf(parts, this.variables)
      : words;
    this.script.commands.push({ assignments: wordsOf(assigned), words, guessedWords, input, ...shell });
    if (pipe) pipe.text = printedBy(words, input);
    if (guessedWords[0] === "cd" || guessedWords[0] === "pushd") {
      const target = guessedWords.slice(1).find((word) => !isOption(word)) ?? HOME;
      // If the target is unknown, keep the last known folder, which errs towards asking.
      const folder = resolvePath(shell.folder, target);
      if (target !== "-" && !target.startsWith(UNKNOWN) && folder.length < MAX_VALUE_LENGTH)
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

  private recordVariable(assignment: Node): void {
    const [, name, value] = /^(\w+)=([^]*)/.exec(wordsOf([assignment], this.variables).join(" ")) ?? [];
    if (name && value !== undefined && value.length < MAX_VALUE_LENGTH) this.variables.set(name, value);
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

/** Heredocs and here-strings become `<& TEXT`, which bash has no use for unless TEXT is a descriptor. */
export const TEXT_INPUT = "<&";
const MAX_DEPTH = 200;
const HEREDOC = /<<(-?)[ \t]*((?:'[^']*'|"[^"]*"|\\.|[^\s;&|<>()'"\\])+)/y;
const SINGLE_QUOTED = /'[^']*'|\$'(?:\\[^]|[^'\\])*'/y;
const BACKTICKS = /`((?:\\[^]|[^`\\])*)`/y;
const COMMENT = /#[^\n]*/y;
const CONTROL_CHARACTER = /[\0-\x08\v-\x1f\x7f]/y;
const CASE_START = /case\s+\S+\s+in(?=\s)/y;
const CASE_END = /esac\b/y;
const BRACE_LIST_START = /\{(?=[^\s{}]*,)/y;
const NAMED_DESCRIPTOR = /\{\w+\}(?=[<>])/y;
const CONTINUES_LINE = /([|&;(){]|[;\n]\s*(do|then|else)|case\s+\S+\s+in|^)\s*$/;
const ESCAPE = /\\([^])/uy;

interface Heredoc {
  delimiter: string;
  expands: boolean;
  stripsTabs: boolean;
  /** Where its text goes in the output, once the line has ended. */
  slot: number;
}

/** The script is not valid shell, or is too complex to analyze. */
export class UnparsableScript extends Error {}

/**
 * Rewrites a script without the forms that tree-sitter-bash misreads with no error: it ends a heredoc at any
 * line that starts with the delimiter, overlooks backticks in several places, splits a word at a line
 * continuation, and joins two lines after a long pipeline or before a backslash. Each could hide a command.
 */
export function simplify(script: string): string {
  return new Simplifier(script, 0).code();
}

class Simplifier {
  private at = 0;

  constructor(
    private readonly source: string,
    private depth: number,
  ) {}

  /** Reads commands to the end, or to the `)` that closes a substitution. */
  code(inSubstitution = false): string {
    const out: string[] = [];
    const heredocs: Heredoc[] = [];
    // One entry for each open parenthesis: whether it is arithmetic, where `<<` is a shift.
    const parentheses: boolean[] = [];
    let openCases = 0;
    let inPipeline = false;
    while (this.at < this.source.length) {
      const arithmetic = parentheses.at(-1) ?? false;
      if (!arithmetic && /^[\n\t ;&|()]$/.test(out.at(-1) ?? " ")) {
        if (this.match(COMMENT) ?? this.match(NAMED_DESCRIPTOR)) continue;
        if (this.sees(CASE_START)) openCases++;
        if (this.sees(CASE_END) && openCases > 0) openCases--;
        if (this.sees(BRACE_LIST_START)) out.push("''");
      }
      if (this.skip("\\\n")) continue;
      const heredoc = arithmetic ? undefined : this.heredocStart(out.length);
      if (heredoc) {
        heredocs.push(heredoc);
        out.push("");
        continue;
      }
      const piece = this.inputOperator() ?? this.unquotedPiece();
      if (piece === "(") {
        parentheses.push(arithmetic || (out.at(-1) ?? (inSubstitution ? "(" : "")) === "(");
      } else if (piece === ")" && parentheses.pop() === undefined && inSubstitution && openCases === 0) {
        return out.join("");
      } else if (piece === "\n") {
        for (const open of heredocs.splice(0)) out[open.slot] = TEXT_INPUT + this.heredocBody(open);
        if (inPipeline && endsCommand(out)) {
          out.push(";");
          inPipeline = false;
        }
      }
      inPipeline ||= piece === "|";
      out.push(piece);
    }
    if (inSubstitution || heredocs.length > 0) throw new UnparsableScript();
    return out.join("");
  }

  private inputOperator(): string | undefined {
    if (this.skip("<<<")) return TEXT_INPUT;
    return this.skip("<>") ? ">>" : undefined;
  }

  private unquotedPiece(): string {
    // A terminal acts on these: a carriage return would start a new command.
    if (this.sees(CONTROL_CHARACTER)) throw new UnparsableScript();
    const escaped = this.match(ESCAPE)?.[1];
    if (escaped !== undefined) return escaped === "'" ? `"'"` : `'${escaped}'`;
    if (this.skip('"') || this.skip('$"')) return this.doubleQuoted('"');
    return this.match(SINGLE_QUOTED)?.[0] ?? this.expansion() ?? this.next();
  }

  /** Reads text in which only expansions are special: up to a closing quote, or a whole heredoc. */
  private doubleQuoted(closer?: '"'): string {
    let text = "";
    while (closer ? !this.skip(closer) : this.at < this.source.length) {
      if (this.skip("\\\n")) continue;
      const piece = this.match(ESCAPE)?.[0] ?? this.expansion() ?? this.next();
      const isPlainDollar = piece === "$" && !/[\w@*#?!-]/.test(this.source.charAt(this.at));
      text += piece === '"' || isPlainDollar ? `\\${piece}` : piece;
    }
    return `"${text}"`;
  }

  private expansion(): string | undefined {
    if (this.skip("$$")) return "${$}";
    if (this.skip("$(")) return this.nested(() => `$(${this.code(true)})`);
    if (this.skip("${")) return this.nested(() => this.parameter());
    const script = this.match(BACKTICKS)?.[1]?.replace(/\\([`$\\])/g, "$1");
    if (script === undefined) return undefined;
    return this.nested(() => `$( ${new Simplifier(script, this.depth).code()})`);
  }

  private parameter(): string {
    let text = "";
    while (!this.skip("}")) {
      const piece = this.match(ESCAPE)?.[0] ?? this.unquotedPiece();
      // Whether single quotes hold here depends on the operator and on the quotes outside.
      if (piece.startsWith("'") && /\$\(|`/.test(piece)) throw new UnparsableScript();
      text += piece;
    }
    return `\${${text}}`;
  }

  private heredocStart(slot: number): Heredoc | undefined {
    const [, dash, word] = this.match(HEREDOC) ?? [];
    if (word === undefined) return undefined;
    const delimiter = word.replace(/\$?'([^']*)'|"([^"]*)"|\\(.)/g, "$1$2$3");
    return { delimiter, expands: delimiter === word, stripsTabs: dash === "-", slot };
  }

  private heredocBody({ delimiter, expands, stripsTabs }: Heredoc): string {
    let body = "";
    for (;;) {
      if (stripsTabs) this.match(/\t+/y);
      if (this.source.startsWith(`${delimiter})`, this.at) && this.depth > 0 && this.skip(delimiter)) break;
      const line = this.match(/[^\n]*\n|[^\n]+/y)?.[0];
      if (line === undefined) throw new UnparsableScript();
      if (line === delimiter || line === `${delimiter}\n`) break;
      body += line;
    }
    return expands ? new Simplifier(body, this.depth).doubleQuoted() : singleQuote(body);
  }

  private nested(read: () => string): string {
    if (++this.depth > MAX_DEPTH) throw new UnparsableScript();
    const text = read();
    this.depth--;
    return text;
  }

  private next(): string {
    if (this.at >= this.source.length) throw new UnparsableScript();
    return this.source.charAt(this.at++);
  }

  private skip(text: string): boolean {
    const found = this.source.startsWith(text, this.at);
    if (found) this.at += text.length;
    return found;
  }

  private sees(pattern: RegExp): boolean {
    pattern.lastIndex = this.at;
    return pattern.test(this.source);
  }

  private match(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.at;
    const found = pattern.exec(this.source);
    if (found) this.at = pattern.lastIndex;
    return found;
  }
}

function singleQuote(text: string): string {
  return `'${text.replaceAll("'", `'"'"'`)}'`;
}

/** Whether a `;` may follow these pieces. Those longer than a character are quoted text or expansions. */
function endsCommand(pieces: string[]): boolean {
  const tail = pieces.slice(-80).map((piece) => (piece.length > 1 ? "_" : piece));
  return !CONTINUES_LINE.test(tail.join(""));
}

import { Language, Parser } from "web-tree-sitter";
import { assetPath } from "../../../../assets.ts";
import { getOrCompute } from "../../../base/maps.ts";
import { Collector, type Rules } from "./collector.ts";
import { type Facts, type Family, familyOf, type Grammar, grammarOf, isData } from "./facts.ts";
import { C } from "./languages/c.ts";
import { GO } from "./languages/go.ts";
import { JAVA } from "./languages/java.ts";
import { PYTHON } from "./languages/python.ts";
import { RUST } from "./languages/rust.ts";
import { SCRIPT } from "./languages/script.ts";

const RULES: Record<Family, Rules> = { script: SCRIPT, python: PYTHON, go: GO, rust: RUST, java: JAVA, c: C };
/** Recovering from errors can take a parser very long. Such a file is indexed as plain text. */
const MAX_PARSE_MS = 10_000;

const parsers = new Map<Grammar, Promise<Parser>>();
let runtime: Promise<void> | undefined;

const OPENERS = /[([{]/g;
const CLOSERS = /[)\]}]/g;
const STRING_OR_COMMENT = /"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\/\/.*|\/\*.*?\*\/|(?:^|\s)#\s.*/g;

/** Null for a file in no known language. */
export async function factsOf(file: string, text: string): Promise<Facts | null> {
  const [grammar, family] = [grammarOf(file), familyOf(file)];
  if (!grammar || !family) return null;
  const parser = await parserFor(grammar);
  const whole = read(parser, family, text);
  if (!whole?.hasError) return whole?.facts ?? null;

  const repairedText = withoutUnbalancedBlocks(text);
  const repaired = repairedText === text ? null : read(parser, family, repairedText);
  const count = ({ definitions }: Facts): number => definitions.filter((one) => !isData(one)).length;
  return repaired && (!repaired.hasError || count(repaired.facts) > count(whole.facts))
    ? repaired.facts
    : whole.facts;
}

export function parserFor(grammar: Grammar): Promise<Parser> {
  return getOrCompute(parsers, grammar, async () => {
    await (runtime ??= Parser.init());
    const language = await Language.load(assetPath("dist", "grammars", `${grammar}.wasm`));
    return new Parser().setLanguage(language);
  });
}

function read(parser: Parser, family: Family, text: string): { facts: Facts; hasError: boolean } | null {
  const deadline = performance.now() + MAX_PARSE_MS;
  const tree = parser.parse(text, null, { progressCallback: () => performance.now() > deadline });
  if (!tree) {
    parser.reset();
    return null;
  }
  try {
    const rules = RULES[family];
    const file = new Collector(text);
    for (const node of tree.rootNode.descendantsOfType(Object.keys(rules))) {
      const { type } = node;
      // Some keywords share their name with a type of node.
      if ((type === "class" || type === "lambda" || type === "type") && !node.isNamed) continue;
      file.closeScopesBefore(node);
      rules[type]?.(node, file);
    }
    return { facts: file.finish(family === "java" || family === "c"), hasError: tree.rootNode.hasError };
  } finally {
    tree.delete();
  }
}

/**
 * Blanks each innermost block whose brackets do not match, keeping line numbers. An unclosed bracket makes a
 * parser swallow what follows, but indentation still shows where the block ends.
 */
function withoutUnbalancedBlocks(text: string): string {
  const lines = text.split("\n");
  const indents = lines.map((line) => line.search(/\S/));
  const balances = lines.map((line) => {
    const code = line.replace(STRING_OR_COMMENT, "");
    return (code.match(OPENERS)?.length ?? 0) - (code.match(CLOSERS)?.length ?? 0);
  });
  const balanceOf = (start: number, end: number): number =>
    balances.slice(start, end).reduce((sum, balance) => sum + balance, 0);

  function endOfBlock(start: number, limit: number): number {
    const own = indents[start] ?? 0;
    for (let at = start + 1; at < limit; at++) {
      const indent = indents[at] ?? -1;
      const continues = indent < 0 || indent > own || (indent === own && /^\s*[)\]}{]/.test(lines[at] ?? ""));
      if (!continues) return at;
    }
    return limit;
  }

  function blankBlocks(from: number, to: number, deeperThan: number): void {
    for (let start = from; start < to; start++) {
      const indent = indents[start] ?? -1;
      if (indent <= deeperThan) continue;
      const end = endOfBlock(start, to);
      if (balanceOf(start, end) !== 0) blankBlocks(start + 1, end, indent);
      if (balanceOf(start, end) !== 0) {
        lines.fill("", start, end);
        balances.fill(0, start, end);
      }
      start = end - 1;
    }
  }

  blankBlocks(0, lines.length, -1);
  return lines.join("\n");
}

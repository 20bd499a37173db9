import { Language, Parser } from "web-tree-sitter";
import { assetPath } from "../../../../assets.ts";
import { Collector, type Rules } from "./collector.ts";
import { type Facts, isData } from "./facts.ts";
import { type Family, familyOf, type Grammar, grammarOf } from "./grammar-of.ts";
import { C } from "./languages/c.ts";
import { GO } from "./languages/go.ts";
import { JAVA } from "./languages/java.ts";
import { PYTHON } from "./languages/python.ts";
import { RUST } from "./languages/rust.ts";
import { SCRIPT } from "./languages/script.ts";
import { withoutUnbalancedBlocks } from "./mend.ts";

const RULES: Record<Family, Rules> = { script: SCRIPT, python: PYTHON, go: GO, rust: RUST, java: JAVA, c: C };
/** Recovering from errors can take a parser very long. Such a file is indexed as plain text. */
const MAX_PARSE_MS = 10_000;

const parsers = new Map<Grammar, Promise<Parser>>();
let runtime: Promise<void> | undefined;

export function parserFor(grammar: Grammar): Promise<Parser> {
  const parser =
    parsers.get(grammar) ??
    (runtime ??= Parser.init())
      .then(() => Language.load(assetPath("dist", "grammars", `${grammar}.wasm`)))
      .then((language) => new Parser().setLanguage(language));
  parsers.set(grammar, parser);
  return parser;
}

/** Null for a file in no known language. */
export async function factsOf(file: string, text: string): Promise<Facts | null> {
  const [grammar, family] = [grammarOf(file), familyOf(file)];
  if (!grammar || !family) return null;
  const parser = await parserFor(grammar);
  const whole = read(parser, family, text);
  if (!whole?.hasError) return whole?.facts ?? null;

  const mendedText = withoutUnbalancedBlocks(text);
  const mended = mendedText === text ? null : read(parser, family, mendedText);
  const count = ({ definitions }: Facts): number => definitions.filter((one) => !isData(one)).length;
  return mended && (!mended.hasError || count(mended.facts) > count(whole.facts))
    ? mended.facts
    : whole.facts;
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
      file.reach(node);
      rules[type]?.(node, file);
    }
    return { facts: file.finish(family === "java" || family === "c"), hasError: tree.rootNode.hasError };
  } finally {
    tree.delete();
  }
}

import type { Node } from "web-tree-sitter";
import { type Chain, UNKNOWN } from "./facts.ts";

const NAME = "[\\p{L}_$#][\\p{L}\\p{N}_$]*";
const PLAIN = new RegExp(`^${NAME}(\\.${NAME})*$`, "u");
const LAST_MEMBER = new RegExp(`(?:\\.|->|::)\\s*(${NAME})$`, "u");
const LEADING_WORDS = /^(?:(?:await|new|mut|const|struct|dyn|impl|typeof|final)\s+|'\w+\s+|[&*:\s])+/;
/** Types that stand for what they hold. */
const WRAPPED =
  /^(?:\w+(?:\.|::))?(?:Promise|Readonly|Optional|Option|Result|Box|Arc|Rc|unique_ptr|shared_ptr|[tT]ype)[<[]([^,]*).*[>\]]$/;
const MAX_LENGTH = 300;

/** The chain that an expression's text spells, if any. Reading text spares a call into WebAssembly for each name. */
export function chainOf(text: string): Chain | undefined {
  if (text.length <= MAX_LENGTH) {
    if (PLAIN.test(text)) return text;
    const plain = withoutArguments(text.replace(/^\((?:await|new) ([^()]*\([^()]*\))\)/, "$1"))
      .replace(LEADING_WORDS, "")
      .replace(/::|->/g, ".")
      .replace(/\s*[?!]?\s*\.+\s*/g, ".")
      .replace(/(?:\.await|\.unwrap|[?!.*&\s])+$/, "");
    if (PLAIN.test(plain)) return plain;
  }
  const member = LAST_MEMBER.exec(text.slice(-80))?.[1];
  return member && `${UNKNOWN}.${member}`;
}

function withoutArguments(text: string): string {
  for (;;) {
    const shorter = text.replace(/(?<=[\w$>.])\([^()]*\)|(?<=[\w:])<[^<>()]*>/g, "");
    if (shorter === text) return text;
    text = shorter;
  }
}

/** The type that an annotation names, through `| null`, pointers and the likes of `Promise<>`. */
export function typeOf(annotation: Node | null | undefined): Chain | undefined {
  if (!annotation) return undefined;
  let text = annotation.text.replace(LEADING_WORDS, "").replace(/["']|\s*\|\s*(null|undefined|None)\b/g, "");
  for (let inner; (inner = WRAPPED.exec(text)?.[1]);) text = inner;
  // Of Go's several results, the first. Python and Go put type arguments in square brackets.
  return known(chainOf(text.replace(/^\(([^,()]*),.*\)$/, "$1").replace(/(?<=\w)\[.+\]$/, "")));
}

/** What a variable holds, as far as its first value says. */
export function valueOf(value: Node | null | undefined): Chain | undefined {
  if (!value) return undefined;
  const { text } = value;
  if (!/^[\p{L}_$&(]/u.test(text) || /^(None|True|False|null|nil|true|false|undefined)$/.test(text))
    return undefined;
  if (text.length <= MAX_LENGTH && !text.endsWith("}")) return known(chainOf(text));
  // A long call, or a literal such as `Server{...}`.
  return known(chainOf(/^[^({=]*(?=[({])/.exec(text)?.[0] ?? ""));
}

function known(chain: Chain | undefined): Chain | undefined {
  return chain?.startsWith(UNKNOWN) ? undefined : chain;
}

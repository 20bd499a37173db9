import type { Node } from "web-tree-sitter";
import { shorten } from "../../../../protocol/text.ts";
import {
  type Chain,
  type Definition,
  type Facts,
  type Import,
  type Kind,
  LOCAL,
  type Reference,
  SUPER,
  UNKNOWN,
} from "./facts.ts";

const MAX_SIGNATURE_LENGTH = 140;
const BARE_ARGUMENT = /[(,=]\s*([A-Za-z_][\w.]*)(?=\s*[,)])/g;
const SELF = new Set(["this", "self", "Self", "cls"]);
const MAX_STEPS = 6;
const NAME = "[\\p{L}_$#][\\p{L}\\p{N}_$]*";
const PLAIN = new RegExp(`^${NAME}(\\.${NAME})*$`, "u");
const LAST_MEMBER = new RegExp(`(?:\\.|->|::)\\s*(${NAME})$`, "u");
const LEADING_WORDS = /^(?:(?:await|new|mut|const|struct|dyn|impl|typeof|final)\s+|'\w+\s+|[&*:\s])+/;
/** Wrapper types, which are treated as the type that they hold. */
const WRAPPED =
  /^(?:\w+(?:\.|::))?(?:Promise|Readonly|Optional|Option|Result|Box|Arc|Rc|unique_ptr|shared_ptr|[tT]ype)[<[]([^,]*).*[>\]]$/;
const MAX_LENGTH = 300;

type Details = Partial<Pick<Definition, "owner" | "type" | "bases">> & {
  /** Null if it has no body, and then its first line is its signature. */
  body?: Node | null;
};

/** A handler for each node type. Nodes are visited in source order. */
export type Rules = Record<string, (node: Node, file: Collector) => void>;

interface Scope {
  kind: "file" | "members" | "code";
  outer?: Scope;
  /** The offset at which it ends. */
  end: number;
  /** The position of the innermost definition, or -1. */
  definition: number;
  /** The type whose members these are. */
  self?: string;
  /** The type whose method this is. */
  owner?: string;
  /** A definition's position, a local variable's type, or null for a variable of unknown type. */
  names: Map<string, number | Chain | null>;
}

/** Collects a file's facts as its language's rules report them, and tracks the current scope. */
export class Collector {
  private readonly definitions: Definition[] = [];
  private readonly definedIn: Scope[] = [];
  private readonly imports: Import[] = [];
  private readonly references: { reference: Reference; scope: Scope }[] = [];
  private scope: Scope = { kind: "file", end: Infinity, definition: -1, names: new Map() };

  constructor(private readonly text: string) {}

  get scopeKind(): Scope["kind"] {
    return this.scope.kind;
  }

  /** Leaves the scopes that end before `node`. */
  closeScopesBefore({ startIndex }: Node): void {
    while (this.scope.outer && this.scope.end <= startIndex) this.scope = this.scope.outer;
  }

  /** Opens a scope that is no definition: a block or a closure, or with `self`, the members of that type. */
  open(node: Node, self?: string): void {
    const outer = this.scope;
    const kind = self ? "members" : "code";
    this.scope = { kind, outer, self, end: node.endIndex, definition: outer.definition, names: new Map() };
  }

  /** A function among a type's members becomes a method, and a variable there a field. */
  define(node: Node, name: string | undefined, kind: Kind, { body, ...details }: Details = {}): void {
    if (!name) return;
    const outer = this.scope;
    const owner = details.owner ?? outer.self;
    if (owner && kind === "function") kind = "method";
    if (owner && kind === "variable") kind = "field";
    const [end, position] = [node.endIndex, this.definitions.length];
    this.definitions.push({
      ...details,
      name,
      kind,
      owner,
      line: (node.childForFieldName("name") ?? node).startPosition.row + 1,
      endLine: node.endPosition.row + 1,
      parent: outer.definition,
      signature: this.signature(node.startIndex, body?.startIndex, end),
    });
    this.definedIn.push(outer);
    if (!details.owner && (kind !== "method" || outer.self)) outer.names.set(name, position);
    const self = kind === "class" || kind === "type" ? name : undefined;
    const inner = self ? "members" : kind === "module" ? "file" : "code";
    this.scope = { kind: inner, outer, self, owner, end, definition: position, names: new Map() };
  }

  /** A variable is a definition at the top of a file or a type, and otherwise only a name in its scope. */
  declare(node: Node, name: string | undefined, type?: Chain): void {
    if (this.scopeKind === "code") this.bind(name, type);
    else this.define(node, name, "variable", { type });
  }

  bind(name: string | undefined, type?: Chain): void {
    if (name && !this.scope.names.get(name)) this.scope.names.set(name, type ?? null);
  }

  /** A field that a method makes by assigning to it. */
  assignField(node: Node, name: string, type: Chain | undefined): void {
    let members: Scope | undefined = this.scope;
    while (members && !members.self) members = members.outer;
    if (!members || !type || members.names.has(name)) return;
    const line = node.startPosition.row + 1;
    const signature = this.signature(node.startIndex, undefined, node.endIndex);
    const { self: owner, definition: parent } = members;
    members.names.set(name, this.definitions.length);
    this.definitions.push({ name, kind: "field", owner, line, endLine: line, parent, signature, type });
    this.definedIn.push(this.scope);
  }

  import(local: string | undefined, module: string | undefined, name = ""): void {
    if (local && module !== undefined) this.imports.push({ local, module, name });
  }

  /** A call, and the names that are passed to it as they are. `callee` is the last node before its arguments. */
  call(node: Node, callee: Node | null, text = callee?.text): void {
    if (!callee || !text) return;
    const line = callee.endPosition.row + 1;
    this.refer(chainOf(text), line, 1);
    const passed = this.text.slice(callee.endIndex, node.endIndex);
    if (passed.length > 200 || passed.includes("(", 1)) return;
    for (const [, name] of passed.matchAll(BARE_ARGUMENT)) this.refer(name, line, 0);
  }

  mention(node: Node): void {
    this.refer(chainOf(node.text), node.startPosition.row + 1, 0);
  }

  /** With `hasImplicitThis`, a method names the members of its class without `this`. */
  finish(hasImplicitThis: boolean): Facts {
    const imported = new Set(this.imports.map(({ local }) => local));
    const references = this.references.flatMap(({ reference: [written, line, from, isCall], scope }) => {
      const chain = anchor(written, scope, hasImplicitThis);
      const [head = ""] = chain.split(".", 1);
      const isWorthKeeping = isCall
        ? chain !== UNKNOWN
        : head.startsWith(LOCAL) || imported.has(head) || /^[A-Z]/.test(head);
      const isOwnName = !isCall && chain === LOCAL + String(from);
      return isWorthKeeping && !isOwnName ? [[chain, line, from, isCall] satisfies Reference] : [];
    });
    this.definedIn.forEach((scope, position) => {
      const definition = this.definitions[position];
      if (definition?.type) definition.type = anchor(definition.type, scope, hasImplicitThis, true);
      if (definition?.bases) definition.bases = definition.bases.map((base) => anchor(base, scope, false));
    });
    return { definitions: this.definitions, imports: this.imports, references };
  }

  private refer(chain: Chain | undefined, line: number, isCall: 0 | 1): void {
    const scope = this.scope;
    if (chain) this.references.push({ reference: [chain, line, scope.definition, isCall], scope });
  }

  private signature(start: number, body: number | undefined, end: number): string {
    const text = this.text.slice(start, Math.min(body ?? end, start + 4 * MAX_SIGNATURE_LENGTH));
    const head = body === undefined ? (text.split("\n", 1)[0] ?? "") : text.replace(/:\s*#.*$/s, "");
    return shorten(head.replace(/\s+/g, " ").replace(/[\s:{;]+$/, ""), MAX_SIGNATURE_LENGTH);
  }
}

export function field(node: Node | null | undefined, name: string): Node | null {
  return node?.childForFieldName(name) ?? null;
}

export function nameOf(node: Node): string | undefined {
  return field(node, "name")?.text;
}

/** The same rule for several types of node. */
export function each(types: string[], rule: Rules[string]): Rules {
  return Object.fromEntries(types.map((type) => [type, rule]));
}

/** The type that an annotation names, through `| null`, pointers and the likes of `Promise<>`. */
export function typeOf(annotation: Node | null | undefined): Chain | undefined {
  if (!annotation) return undefined;
  let text = annotation.text.replace(LEADING_WORDS, "").replace(/["']|\s*\|\s*(null|undefined|None)\b/g, "");
  for (let inner; (inner = WRAPPED.exec(text)?.[1]);) text = inner;
  // Of Go's several results, the first. Python and Go put type arguments in square brackets.
  return known(chainOf(text.replace(/^\(([^,()]*),.*\)$/, "$1").replace(/(?<=\w)\[.+\]$/, "")));
}

export function typesOf(annotations: Node[]): Chain[] {
  return annotations.flatMap((annotation) => typeOf(annotation) ?? []);
}

/** A function's result type and body. `result` is the grammar's name for the field that holds the type. */
export function signatureOf(callable: Node | null, result = "return_type"): Details {
  return { type: typeOf(field(callable, result)), body: field(callable, "body") };
}

/** A variable's type, inferred from its initial value. */
export function valueOf(value: Node | null | undefined): Chain | undefined {
  if (!value) return undefined;
  const { text } = value;
  if (!/^[\p{L}_$&(]/u.test(text) || /^(None|True|False|null|nil|true|false|undefined)$/.test(text))
    return undefined;
  if (text.length <= MAX_LENGTH && !text.endsWith("}")) return known(chainOf(text));
  // A long call, or a literal such as `Server{...}`.
  return known(chainOf(/^[^({=]*(?=[({])/.exec(text)?.[0] ?? ""));
}

/**
 * Rewrites a chain to start at a definition of this file, a name from outside it, or `UNKNOWN`. A local variable
 * is replaced by its type. A bare local variable becomes `UNKNOWN`, unless `asType` is set.
 */
function anchor(chain: Chain, scope: Scope, hasImplicitThis: boolean, asType = false, steps = 0): Chain {
  const dot = chain.indexOf(".");
  const [head, rest] = dot < 0 ? [chain, ""] : [chain.slice(0, dot), chain.slice(dot)];
  const unknown = UNKNOWN + rest.slice(rest.lastIndexOf("."));
  if (steps > MAX_STEPS) return unknown;
  const isSelf = SELF.has(head) || head === "super";

  for (let at: Scope | undefined = scope; at; at = at.outer) {
    if (isSelf) {
      const type = at.self ?? at.owner;
      if (!type || !at.outer) continue;
      if (head === "super" && !rest) return unknown;
      return anchor(type, at.outer, false, true, steps + 1) + (head === "super" ? `.${SUPER}` : "") + rest;
    }
    // Java and C++ give a constructor the name of its class.
    if (at.kind === "members" && (!hasImplicitThis || head === at.self)) continue;
    const found = at.names.get(head);
    if (found === undefined) continue;
    if (typeof found === "number") return LOCAL + String(found) + rest;
    if (found === null || !(rest || asType)) return unknown;
    const type = anchor(found, at, hasImplicitThis, true, steps + 1);
    return type.startsWith(UNKNOWN) ? unknown : type + rest;
  }
  return isSelf && head !== "super" ? unknown : chain;
}

/** The chain for an expression's text, if any. Reading the text avoids a WebAssembly call for each name. */
function chainOf(text: string): Chain | undefined {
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

function known(chain: Chain | undefined): Chain | undefined {
  return chain?.startsWith(UNKNOWN) ? undefined : chain;
}

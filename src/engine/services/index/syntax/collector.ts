import type { Node } from "web-tree-sitter";
import { shorten } from "../../../../protocol/text.ts";
import { chainOf } from "./chains.ts";
import {
  type Chain,
  type Definition,
  type Facts,
  type Import,
  type Kind,
  LOCAL,
  type Reference,
  UNKNOWN,
} from "./facts.ts";
import { anchor, type Scope } from "./scopes.ts";

const MAX_SIGNATURE_LENGTH = 140;
const BARE_ARGUMENT = /[(,=]\s*([A-Za-z_][\w.]*)(?=\s*[,)])/g;

type Details = Partial<Pick<Definition, "owner" | "type" | "bases">> & {
  /** Null for one that has none, so that its first line is its signature. */
  body?: Node | null;
};

/** What to do at each type of node. They are met in the order of the text. */
export type Rules = Record<string, (node: Node, file: Collector) => void>;

/** Gathers a file's facts from its language's rules, and keeps track of scopes for them. */
export class Collector {
  readonly #text: string;
  readonly #definitions: Definition[] = [];
  readonly #definedIn: Scope[] = [];
  readonly #imports: Import[] = [];
  readonly #references: { reference: Reference; scope: Scope }[] = [];
  #scope: Scope = { kind: "file", end: Infinity, definition: -1, names: new Map() };

  constructor(text: string) {
    this.#text = text;
  }

  get place(): Scope["kind"] {
    return this.#scope.kind;
  }

  /** Leaves the scopes that end before `node`. */
  reach({ startIndex }: Node): void {
    while (this.#scope.outer && this.#scope.end <= startIndex) this.#scope = this.#scope.outer;
  }

  /** Opens a scope that is no definition: a block or a closure, or with `self`, the members of that type. */
  open(node: Node, self?: string): void {
    const outer = this.#scope;
    const kind = self ? "members" : "code";
    this.#scope = { kind, outer, self, end: node.endIndex, definition: outer.definition, names: new Map() };
  }

  /** A function among a type's members becomes a method, and a variable there a field. */
  define(node: Node, name: string | undefined, kind: Kind, { body, ...details }: Details = {}): void {
    if (!name) return;
    const outer = this.#scope;
    const owner = details.owner ?? outer.self;
    if (owner && kind === "function") kind = "method";
    if (owner && kind === "variable") kind = "field";
    const [end, place] = [node.endIndex, this.#definitions.length];
    this.#definitions.push({
      ...details,
      name,
      kind,
      owner,
      line: (node.childForFieldName("name") ?? node).startPosition.row + 1,
      endLine: node.endPosition.row + 1,
      parent: outer.definition,
      signature: this.#signature(node.startIndex, body?.startIndex, end),
    });
    this.#definedIn.push(outer);
    if (!details.owner && (kind !== "method" || outer.self)) outer.names.set(name, place);
    const self = kind === "class" || kind === "type" ? name : undefined;
    const inner = self ? "members" : kind === "module" ? "file" : "code";
    this.#scope = { kind: inner, outer, self, owner, end, definition: place, names: new Map() };
  }

  /** A variable is a definition at the top of a file or a type, and otherwise only a name in its scope. */
  declare(node: Node, name: string | undefined, type?: Chain): void {
    if (this.place === "code") this.bind(name, type);
    else this.define(node, name, "variable", { type });
  }

  bind(name: string | undefined, type?: Chain): void {
    if (name && !this.#scope.names.get(name)) this.#scope.names.set(name, type ?? null);
  }

  /** A field that a method makes by assigning to it. */
  assignField(node: Node, name: string, type: Chain | undefined): void {
    let members: Scope | undefined = this.#scope;
    while (members && !members.self) members = members.outer;
    if (!members || !type || members.names.has(name)) return;
    const line = node.startPosition.row + 1;
    const signature = this.#signature(node.startIndex, undefined, node.endIndex);
    const { self: owner, definition: parent } = members;
    members.names.set(name, this.#definitions.length);
    this.#definitions.push({ name, kind: "field", owner, line, endLine: line, parent, signature, type });
    this.#definedIn.push(this.#scope);
  }

  import(local: string | undefined, module: string | undefined, name = ""): void {
    if (local && module !== undefined) this.#imports.push({ local, module, name });
  }

  /** A call, and the names that are passed to it as they are. `callee` is the last node before its arguments. */
  call(node: Node, callee: Node | null, text = callee?.text): void {
    if (!callee || !text) return;
    const line = callee.endPosition.row + 1;
    this.#refer(chainOf(text), line, 1);
    const passed = this.#text.slice(callee.endIndex, node.endIndex);
    if (passed.length > 200 || passed.includes("(", 1)) return;
    for (const [, name] of passed.matchAll(BARE_ARGUMENT)) this.#refer(name, line, 0);
  }

  mention(node: Node): void {
    this.#refer(chainOf(node.text), node.startPosition.row + 1, 0);
  }

  /** With `seesMembers`, a method names the members of its class without `this`. */
  finish(seesMembers: boolean): Facts {
    const imported = new Set(this.#imports.map(({ local }) => local));
    const references = this.#references.flatMap(({ reference: [written, line, from, isCall], scope }) => {
      const chain = anchor(written, scope, seesMembers);
      const [head = ""] = chain.split(".", 1);
      const isWorthKeeping = isCall
        ? chain !== UNKNOWN
        : head.startsWith(LOCAL) || imported.has(head) || /^[A-Z]/.test(head);
      const isOwnName = !isCall && chain === LOCAL + String(from);
      return isWorthKeeping && !isOwnName ? [[chain, line, from, isCall] satisfies Reference] : [];
    });
    this.#definedIn.forEach((scope, place) => {
      const definition = this.#definitions[place];
      if (definition?.type) definition.type = anchor(definition.type, scope, seesMembers, true);
      if (definition?.bases) definition.bases = definition.bases.map((base) => anchor(base, scope, false));
    });
    return { definitions: this.#definitions, imports: this.#imports, references };
  }

  #refer(chain: Chain | undefined, line: number, isCall: 0 | 1): void {
    const scope = this.#scope;
    if (chain) this.#references.push({ reference: [chain, line, scope.definition, isCall], scope });
  }

  #signature(start: number, body: number | undefined, end: number): string {
    const text = this.#text.slice(start, Math.min(body ?? end, start + 4 * MAX_SIGNATURE_LENGTH));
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

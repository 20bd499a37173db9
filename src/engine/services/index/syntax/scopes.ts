import { type Chain, LOCAL, SUPER, UNKNOWN } from "./facts.ts";

export interface Scope {
  kind: "file" | "members" | "code";
  outer?: Scope;
  /** The offset at which it ends. */
  end: number;
  /** The place of the innermost definition, or -1. */
  definition: number;
  /** The type whose members these are. */
  self?: string;
  /** The type whose method this is. */
  owner?: string;
  /** A definition's place, a local variable's type, or null for a variable of unknown type. */
  names: Map<string, number | Chain | null>;
}

const SELF = new Set(["this", "self", "Self", "cls"]);
const MAX_STEPS = 6;

/**
 * Rewrites a chain so that it starts at a definition of this file, at a name from outside it, or at `UNKNOWN`.
 * A local variable gives way to its type. Alone, it is a value that no definition names, unless `asType`.
 */
export function anchor(chain: Chain, scope: Scope, seesMembers: boolean, asType = false, steps = 0): Chain {
  const dot = chain.indexOf(".");
  const [head, rest] = dot < 0 ? [chain, ""] : [chain.slice(0, dot), chain.slice(dot)];
  const lost = UNKNOWN + rest.slice(rest.lastIndexOf("."));
  if (steps > MAX_STEPS) return lost;
  const isSelf = SELF.has(head) || head === "super";

  for (let at: Scope | undefined = scope; at; at = at.outer) {
    if (isSelf) {
      const type = at.self ?? at.owner;
      if (!type || !at.outer) continue;
      if (head === "super" && !rest) return lost;
      return anchor(type, at.outer, false, true, steps + 1) + (head === "super" ? `.${SUPER}` : "") + rest;
    }
    // Java and C++ give a constructor the name of its class.
    if (at.kind === "members" && (!seesMembers || head === at.self)) continue;
    const found = at.names.get(head);
    if (found === undefined) continue;
    if (typeof found === "number") return LOCAL + String(found) + rest;
    if (found === null || !(rest || asType)) return lost;
    const type = anchor(found, at, seesMembers, true, steps + 1);
    return type.startsWith(UNKNOWN) ? lost : type + rest;
  }
  return isSelf && head !== "super" ? lost : chain;
}

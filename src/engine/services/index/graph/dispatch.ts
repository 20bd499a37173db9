// A call resolves to the method that its receiver's declared type has. At run time it may reach an override.
import { getOrCompute } from "../../../base/maps.ts";
import { familyOf, isData, lastName, LOCAL, type Reference, SUPER } from "../syntax/facts.ts";
import type { IndexedFile, Tree } from "../tree.ts";
import { idOf, isSite, type Resolver, type Site } from "./resolver.ts";

export const CONSTRUCTORS = ["constructor", "__init__"];
/** Type aliases can form cycles. */
const MAX_ALIASES = 6;

export interface Target {
  to: Site;
  guess: boolean;
}

/** Finds the overrides and implementations that a call may reach. It caches, so use one per request. */
export class Dispatch {
  readonly #subtypes = new Map<string, Site[]>();
  readonly #targets = new Map<string, Target[]>();

  constructor(
    private readonly tree: Tree,
    private readonly resolver: Resolver,
  ) {}

  /** Without the method that the reference resolves to. */
  targetsOf(file: IndexedFile, reference: Reference): Target[] {
    const name = lastName(reference[0], this.tree.outline(file).definitions);
    const type = this.#receiverOf(file, reference, name);
    return type ? this.overrides(type, name) : [];
  }

  /** What `name` may be on a value of this type, other than the type's own member. */
  overrides(type: Site, name: string): Target[] {
    return getOrCompute(this.#targets, `${name} ${idOf(type)}`, () => {
      const [own] = this.resolver.membersNamed(type, name);
      if (!canBeOverridden(name, type, own)) return [];
      const family = familyOf(type.file.path);
      const methods = this.resolver
        .named(name)
        .filter(({ file, definition }) => definition.kind === "method" && familyOf(file.path) === family);
      if (methods.every((method) => own && idOf(method) === idOf(own))) return [];

      const targets = [
        ...this.#declared(type, name, methods).map((to) => ({ to, guess: false })),
        ...(own ? this.#structural(type, methods) : []).map((to) => ({ to, guess: true })),
      ];
      const seen = new Set(own && [idOf(own)]);
      return targets.filter(({ to }) => !isData(to.definition) && seen.size < seen.add(idOf(to)).size);
    });
  }

  /** The type whose member a definition is. */
  ownerOf({ file, definition: { owner, parent } }: Site): Site | undefined {
    const around = this.resolver.site(file, parent);
    const type = owner && (around?.definition.name === owner ? around : this.resolver.resolve(owner, file));
    return type && isSite(type) ? type : undefined;
  }

  /** The declared type of what the member is taken from. Undefined where the call is bound as it is written. */
  #receiverOf(file: IndexedFile, [chain, , from]: Reference, name: string): Site | undefined {
    const caller = this.resolver.site(file, from);
    const steps = chain.split(".").slice(0, -1);
    if (steps.at(-1) === SUPER) return undefined;
    if (steps.length === 0) {
      if (!/^(java|c)$/.test(familyOf(file.path) ?? "")) return undefined;
      // The receiver is `this`, unless the method is an outer class's.
      const self = caller && this.ownerOf(caller);
      const method = this.resolver.resolve(chain, file, from);
      return isSite(method) && !(self && this.resolver.membersNamed(self, name).length > 0)
        ? this.ownerOf(method)
        : self;
    }
    let holder = this.resolver.resolve(steps.join("."), file, from);
    if (!isSite(holder)) return undefined;
    // `Base.save(self)` and `Base::save()` are how an override calls what it overrides.
    const { kind, name: holderName } = holder.definition;
    if (kind === "class" && caller?.definition.name === name && caller.definition.owner !== holderName)
      return undefined;
    for (let step = 0; step < MAX_ALIASES && isSite(holder) && holder.definition.type; step++)
      holder = this.resolver.resolve(holder.definition.type, holder.file);
    return isSite(holder) ? holder : undefined;
  }

  #declared(type: Site, name: string, methods: Site[]): Site[] {
    const family = familyOf(type.file.path);
    // A Go struct that embeds another overrides nothing.
    if (family === "go") return [];
    if (family === "rust") {
      const trait = this.resolver.membersNamed(type, name).map((own) => this.ownerOf(own))[0];
      return trait ? methods.filter((method) => this.#extends(method, trait)) : [];
    }
    // Iterating a map visits entries added meanwhile. A subtype's member may come from a mixin beside `type`.
    const types = new Map([[idOf(type), type]]);
    for (const base of types.values()) for (const one of this.#subtypesOf(base)) types.set(idOf(one), one);
    return [...types.values()].flatMap((one) => this.resolver.membersNamed(one, name));
  }

  /** An interface of Go or TypeScript, a Python protocol and a prototype are implemented without saying so. */
  #structural(type: Site, methods: Site[]): Site[] {
    const { kind, bases = [], signature } = type.definition;
    switch (familyOf(type.file.path)) {
      case "script":
        return kind === "type" || kind === "function" ? methods : [];
      case "python":
        return bases.some((base) => /\bProtocol$/.test(base)) ? this.#withMethodsOf(type, methods) : [];
      case "go":
        return /\binterface\b/.test(signature) ? this.#withMethodsOf(type, methods) : [];
      default:
        return [];
    }
  }

  /** Those of `methods` whose own type has all that `type` asks for. */
  #withMethodsOf({ file, position }: Site, methods: Site[]): Site[] {
    const needed = this.tree
      .outline(file)
      .definitions.filter(({ parent, kind }) => parent === position && kind === "method");
    return methods.filter((method) => {
      const owner = this.ownerOf(method);
      return owner && needed.every(({ name }) => this.#mayHave(owner, name));
    });
  }

  #mayHave({ file, position }: Site, name: string): boolean {
    return this.resolver.resolve(`${LOCAL}${position}.${name}`, file) !== undefined;
  }

  #subtypesOf(type: Site): Site[] {
    return getOrCompute(this.#subtypes, idOf(type), () =>
      this.resolver
        .usersOf([type])
        .files.flatMap((file) => this.resolver.within(file, ({ bases = [] }) => bases.length > 0))
        .filter((one) => this.#extends(one, type)),
    );
  }

  #extends({ file, definition: { bases = [] } }: Site, type: Site): boolean {
    return bases.some((base) => {
      const resolved = this.resolver.resolve(base, file);
      return isSite(resolved) && idOf(resolved) === idOf(type);
    });
  }
}

function canBeOverridden(name: string, type: Site, own: Site | undefined): boolean {
  const family = familyOf(type.file.path);
  if (family === "java") return !/\b(private|static)\s/.test(own?.definition.signature ?? "");
  const isPrivate = family === "python" ? /^__(?!.*__$)/.test(name) : name.startsWith("#");
  return !isPrivate && !CONSTRUCTORS.includes(name);
}

import { isData, lastName, type Reference, UNKNOWN } from "../syntax/facts.ts";
import { familyOf } from "../syntax/grammar-of.ts";
import { byPath, type IndexedFile, type Tree } from "../tree.ts";
import { idOf, isSite, OUTSIDE, Resolver, type Site } from "./resolver.ts";

/** A use of a definition, at a line of a file. */
export interface Link {
  file: IndexedFile;
  line: number;
  /** Undefined at the top of the file. */
  from: Site | undefined;
  to: Site;
  guess: boolean;
}

/** A call whose name has more definitions than this is not guessed at, going forwards. */
const MAX_GUESSES = 3;
const MAX_VISITED = 20_000;
const CONSTRUCTORS = ["constructor", "__init__"];

/** The edges of a tree's graph. They are resolved when asked for, since the same content links differently in each tree. */
export class CallGraph {
  readonly resolver: Resolver;
  readonly #tree: Tree;
  readonly #references = new Map<IndexedFile, Reference[]>();

  constructor(tree: Tree) {
    this.#tree = tree;
    this.resolver = new Resolver(tree);
  }

  /** The calls in a file, or in one of its definitions and the closures within it. */
  callsIn(file: IndexedFile, site?: Site): Link[] {
    const { line = 0, endLine = Infinity } = site?.definition ?? {};
    return this.#referencesOf(file).flatMap((reference) => {
      const [chain, at, from, isCall] = reference;
      if (!isCall || at < line || at > endLine || (site && !this.#isWithin(file, from, site))) return [];
      const meaning = this.resolver.resolve(chain, file, from);
      if (isSite(meaning)) return [this.#link(file, reference, meaning, false)];
      if (meaning) return [];
      const name = lastName(chain, []);
      const guesses = this.resolver.named(name).filter((one) => couldMean(chain, file, one));
      return guesses.length > MAX_GUESSES ? [] : guesses.map((one) => this.#link(file, reference, one, true));
    });
  }

  /** Resolved ones first. `calls` leaves out what only names a definition, such as a type or a callback. */
  usesOf(targets: Site[], only: "calls" | "all"): Link[] {
    // A constructor is called by the name of its class.
    const sites = targets.flatMap((site) => {
      const owner =
        CONSTRUCTORS.includes(site.definition.name) && this.resolver.site(site.file, site.definition.parent);
      return owner ? [site, owner] : [site];
    });
    const ids = new Set(sites.map(idOf));
    const isTarget = (chain: string, file: IndexedFile): boolean => {
      const meaning = this.resolver.resolve(chain, file);
      return isSite(meaning) && ids.has(idOf(meaning));
    };

    // A set is walked to its end even as it grows, here by each name that an import gives the definition.
    const names = new Set(sites.map(({ definition }) => definition.name));
    const files = new Set<IndexedFile>();
    for (const name of names) {
      for (const file of this.#tree.naming("used", name)) {
        files.add(file);
        for (const one of file.content.imports)
          if (one.name === name && one.local !== name && isTarget(one.local, file)) names.add(one.local);
      }
    }

    const links = [...files].sort(byPath).flatMap((file) =>
      this.#referencesOf(file).flatMap((reference) => {
        const [chain, , from, isCall] = reference;
        if (!isCall && only === "calls") return [];
        const name = lastName(chain, /^@\d+$/.test(chain) ? this.#tree.outline(file).definitions : []);
        if (!names.has(name)) return [];
        const meaning = this.resolver.resolve(chain, file, from);
        if (isSite(meaning))
          return ids.has(idOf(meaning)) ? [this.#link(file, reference, meaning, false)] : [];
        const guess = sites.find((one) => one.definition.name === name && couldMean(chain, file, one));
        return guess && meaning !== OUTSIDE ? [this.#link(file, reference, guess, true)] : [];
      }),
    );
    return links.sort((a, b) => Number(a.guess) - Number(b.guess));
  }

  /** A shortest chain of calls, with guesses only if there is none without. Null when there is none. */
  chain(from: Site[], to: Site[]): { site: Site; guess: boolean }[] | null {
    return this.#chain(from, to, false) ?? this.#chain(from, to, true);
  }

  #chain(from: Site[], to: Site[], mayGuess: boolean): { site: Site; guess: boolean }[] | null {
    const goals = new Set(to.map(idOf));
    const routes = new Map(from.map((site) => [idOf(site), [{ site, guess: false }]]));
    for (const [id, route] of routes) {
      const last = route.at(-1)?.site;
      if (goals.has(id)) return route;
      if (!last || routes.size > MAX_VISITED) continue;
      for (const { to: site, guess } of this.#stepsFrom(last, route.length === 1))
        if ((mayGuess || !guess) && !routes.has(idOf(site)))
          routes.set(idOf(site), [...route, { site, guess }]);
    }
    return null;
  }

  /** Calling a class runs its constructor, and none of its other methods. */
  #stepsFrom(site: Site, isStart: boolean): Pick<Link, "to" | "guess">[] {
    if (site.definition.kind !== "class" || isStart) return this.callsIn(site.file, site);
    return [...CONSTRUCTORS, site.definition.name]
      .map((name) => this.resolver.resolve(`@${site.place}.${name}`, site.file))
      .filter(isSite)
      .map((to) => ({ to, guess: false }));
  }

  #referencesOf(file: IndexedFile): Reference[] {
    const references = this.#references.get(file) ?? this.#tree.database.references(file.content.id);
    this.#references.set(file, references);
    return references;
  }

  #isWithin(file: IndexedFile, place: number, site: Site): boolean {
    const parent = this.resolver.site(file, place)?.definition.parent;
    return place === site.place || (parent !== undefined && this.#isWithin(file, parent, site));
  }

  #link(file: IndexedFile, [, line, from]: Reference, to: Site, guess: boolean): Link {
    return { file, line, from: this.resolver.site(file, from), to, guess };
  }
}

/** Whether a chain that does not resolve might still lead to a definition of its last name. */
function couldMean(chain: string, file: IndexedFile, { file: home, definition }: Site): boolean {
  if (familyOf(home.path) !== familyOf(file.path) || isData(definition)) return false;
  if (definition.kind === "method") return chain.includes(".");
  return definition.parent < 0 && !chain.startsWith(UNKNOWN);
}

// Finds callers, callees, call paths and outlines, for symbols as a person or an agent writes them.
import { posix } from "node:path";
import { closest } from "fastest-levenshtein";
import type { Edge, Found, OutlineEntry, Place } from "../../../../protocol/commands/search.ts";
import { Failure } from "../../../../protocol/failure.ts";
import { someOf } from "../../../../protocol/text.ts";
import { getOrCompute } from "../../../base/maps.ts";
import { familyOf, grammarOf, isData, lastName, type Reference, symbolOf, UNKNOWN } from "../syntax/facts.ts";
import type { IndexedFile, Tree } from "../tree.ts";
import { CONSTRUCTORS, Dispatch } from "./dispatch.ts";
import { EXTERNAL, idOf, isSite, Resolver, type Site } from "./resolver.ts";

const MAX_AMBIGUOUS_LISTED = 5;
/** When listing callees, a name with more definitions than this is not guessed at. */
const MAX_GUESSES = 3;
const MAX_VISITED = 20_000;

const COVERAGE =
  "The graph covers TypeScript, JavaScript, Python, Go, Rust, Java, C and C++, without ignored, minified and huge files.";

/** A use of a definition, at a line of a file. */
interface Link {
  file: IndexedFile;
  line: number;
  /** Undefined at the top of the file. */
  from: Site | undefined;
  to: Site;
  guess: boolean;
}

export function edgesOf(
  tree: Tree,
  direction: "callers" | "callees" | "references",
  symbol: string,
): Found<Edge> {
  const graph = new CallGraph(tree);
  const sites = lookUp(tree, graph, symbol);
  const notices = ambiguityNotice(symbol, sites);
  if (direction !== "callees") {
    const edges = graph
      .usesOf(sites, direction === "callers" ? "calls" : "all")
      .map(({ file, line, from, guess }) => ({
        ...(from ? locationOf(from) : { path: file.path, line, symbol: null, signature: null }),
        line,
        guess,
      }));
    // Tests go last, since a long list is truncated and they outnumber the other callers.
    const rank = ({ path, guess }: Edge): number =>
      2 * Number(guess) + Number(tree.roles.of(path) !== "source");
    if (edges.length === 0) notices.push(...whyUnused(graph, sites));
    return { items: distinct(edges.sort((a, b) => rank(a) - rank(b))), notices };
  }
  const links = sites.flatMap((site) => graph.calleesOf(site));
  if (links.length === 0)
    notices.push("Calls into libraries, and on values of unknown type, are not listed.");
  const edges = links.map(({ to, guess }) => ({ ...locationOf(to), guess }));
  return { items: distinct(edges.sort((a, b) => Number(a.guess) - Number(b.guess))), notices };
}

export function pathBetween(tree: Tree, from: string, to: string): Found<Edge> {
  const graph = new CallGraph(tree);
  const chain = graph.chain(lookUp(tree, graph, from), lookUp(tree, graph, to));
  return {
    items: chain?.map(({ site, guess }) => ({ ...locationOf(site), guess })) ?? [],
    notices: chain
      ? []
      : [`No chain of calls was found from ${from} to ${to}. Calls through callbacks are not followed.`],
  };
}

export function outlineOf(tree: Tree, path: string): Found<OutlineEntry> {
  const file = tree.files.get(posix.normalize(path));
  if (!file)
    throw new Failure(
      `${path} is not in the index: it does not exist, or is empty, ignored, minified, binary or huge.`,
    );
  const { definitions } = tree.outline(file);
  const depthOf = (position: number): number =>
    position < 0 ? -1 : 1 + depthOf(definitions[position]?.parent ?? -1);
  const items = definitions.flatMap((definition, position) => {
    const { kind, endLine } = definition;
    return kind === "field"
      ? []
      : [{ ...locationOf({ file, position, definition }), endLine, kind, depth: depthOf(position) }];
  });
  const why = grammarOf(path)
    ? "has no definitions that could be parsed"
    : "is indexed as plain text, so it has no outline";
  return {
    items,
    notices: items.length > 0 ? [] : [`${path} ${why}. Read it instead.`],
  };
}

/** The edges of a tree's graph. They are resolved when asked for, since the same content links differently in each tree. */
export class CallGraph {
  readonly resolver: Resolver;
  readonly dispatch: Dispatch;
  readonly #tree: Tree;
  readonly #references = new Map<IndexedFile, Reference[]>();

  constructor(tree: Tree) {
    this.#tree = tree;
    this.resolver = new Resolver(tree);
    this.dispatch = new Dispatch(tree, this.resolver);
  }

  /** The calls in a file, or in one of its definitions and the closures within it. */
  callsIn(file: IndexedFile, site?: Site): Link[] {
    return this.#callsWithin(file, site).flatMap((reference) => {
      const [chain, , from] = reference;
      const resolved = this.resolver.resolve(chain, file, from);
      if (isSite(resolved)) return [this.#link(file, reference, resolved, false)];
      if (resolved) return [];
      const name = lastName(chain, []);
      const guesses = this.resolver.named(name).filter((one) => couldMean(chain, file, one));
      return guesses.length > MAX_GUESSES ? [] : guesses.map((one) => this.#link(file, reference, one, true));
    });
  }

  /** What a definition calls, and then the overrides that those calls may reach. */
  calleesOf(site: Site): Link[] {
    const { file } = site;
    const overrides = this.#callsWithin(file, site).flatMap((reference) => {
      const targets = this.dispatch.targetsOf(file, reference);
      const mayGuess = targets.filter(({ guess }) => guess).length <= MAX_GUESSES;
      return targets.flatMap(({ to, guess }) =>
        guess && !mayGuess ? [] : this.#link(file, reference, to, guess),
      );
    });
    return [...this.callsIn(file, site), ...overrides].sort((a, b) => Number(a.guess) - Number(b.guess));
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
    const { names, files } = this.resolver.usersOf(sites);
    const links = files.flatMap((file) =>
      this.#referencesOf(file).flatMap((reference) => {
        const [chain, , from, isCall] = reference;
        if (!isCall && only === "calls") return [];
        const name = lastName(chain, /^@\d+$/.test(chain) ? this.#tree.outline(file).definitions : []);
        if (!names.has(name)) return [];
        const resolved = this.resolver.resolve(chain, file, from);
        if (isSite(resolved) && ids.has(idOf(resolved)))
          return [this.#link(file, reference, resolved, false)];
        const override = this.dispatch.targetsOf(file, reference).find(({ to }) => ids.has(idOf(to)));
        if (override) return [this.#link(file, reference, override.to, override.guess)];
        if (isSite(resolved)) return [];
        const guess = sites.find((one) => one.definition.name === name && couldMean(chain, file, one));
        return guess && resolved !== EXTERNAL ? [this.#link(file, reference, guess, true)] : [];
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
    if (site.definition.kind !== "class" || isStart) return this.calleesOf(site);
    return [...CONSTRUCTORS, site.definition.name]
      .flatMap((name) => this.resolver.membersNamed(site, name))
      .map((to) => ({ to, guess: false }));
  }

  #callsWithin(file: IndexedFile, site?: Site): Reference[] {
    const { line = 0, endLine = Infinity } = site?.definition ?? {};
    return this.#referencesOf(file).filter(
      ([, at, from, isCall]) =>
        isCall && at >= line && at <= endLine && (!site || this.#isWithin(file, from, site)),
    );
  }

  #referencesOf(file: IndexedFile): Reference[] {
    return getOrCompute(this.#references, file, () => this.#tree.database.references(file.content.id));
  }

  #isWithin(file: IndexedFile, position: number, site: Site): boolean {
    const parent = this.resolver.site(file, position)?.definition.parent;
    return position === site.position || (parent !== undefined && this.#isWithin(file, parent, site));
  }

  #link(file: IndexedFile, [, line, from]: Reference, to: Site, guess: boolean): Link {
    return { file, line, from: this.resolver.site(file, from), to, guess };
  }
}

/** `name`, `Class.name`, `module.name` or `path/to/file:name`. */
function lookUp(tree: Tree, { resolver }: CallGraph, written: string): Site[] {
  const [, where = "", symbol = ""] = /^(?:(.*[^:]):(?!:))?(.*?)(?:\(\))?$/s.exec(written) ?? [];
  const steps = symbol.split(/\.|::|(?<=\w)#/);
  const [name = "", owner] = steps.toReversed();
  const isAt = ({ file }: Site): boolean => !where || `/${file.path}`.endsWith(`/${posix.normalize(where)}`);
  const isQualified = ({ file, definition }: Site): boolean => {
    const module = file.path.replace(/(\/(__init__|index|mod))?\.\w+$/, "");
    return [module, posix.dirname(file.path)].some((start) =>
      `.${start.replaceAll("/", ".")}.${symbolOf(definition)}`.endsWith(`.${steps.join(".")}`),
    );
  };
  let sites = resolver.named(name).filter((site) => isAt(site) && isQualified(site));
  // A member that the class inherits.
  if (sites.length === 0 && owner) {
    const owners = resolver.named(owner).filter(isAt);
    const members = owners.flatMap((site) => resolver.membersNamed(site, name));
    sites = [...new Map(members.map((site) => [idOf(site), site])).values()];
  }
  if (sites.length === 0)
    throw new Failure(`No definition is named ${written}.${suggestion(tree, symbol)} ${COVERAGE}`);
  const code = sites.filter(({ definition }) => !isData(definition));
  return code.length > 0 ? code : sites;
}

function suggestion(tree: Tree, symbol: string): string {
  const name = symbol.slice(symbol.lastIndexOf(".") + 1);
  // Find the longest prefix of the name that any definition has.
  let files: IndexedFile[] = [];
  for (let length = name.length; length >= 3 && files.length === 0; length--)
    files = tree.database
      .withName("defined", name.slice(0, length), true)
      .flatMap((id) => tree.filesWith(id));
  const definitions = files.slice(0, 200).flatMap((file) => tree.outline(file).definitions);
  const names = definitions.map((definition) =>
    symbol.includes(".") ? symbolOf(definition) : definition.name,
  );
  return names.length > 0
    ? ` The closest is ${closest(symbol, names)}.`
    : " Search for it by its words, or grep for it.";
}

/** That no use was found does not show that there is none. */
function whyUnused(graph: CallGraph, sites: Site[]): string[] {
  const [named] = graph.usesOf(sites, "all");
  const overrides = sites.flatMap((site) => {
    const owner = graph.dispatch.ownerOf(site);
    return owner ? graph.dispatch.overrides(owner, site.definition.name) : [];
  });
  const others = overrides.flatMap(({ to, guess }) => (guess ? [] : symbolOf(to.definition)));
  return [
    ...(named
      ? [`It is named without a call, as at ${named.file.path}:${named.line}: see its references.`]
      : []),
    ...(others.length > 0 ? [`Its overrides may have callers of their own: ${someOf(others)}.`] : []),
    "The graph misses uses through callbacks, properties, reflection, templates, libraries and files that it does not parse. Grep for the name to be sure.",
  ];
}

function ambiguityNotice(symbol: string, sites: Site[]): string[] {
  const written = [...new Set(sites.map(({ file, definition }) => `${file.path}:${symbolOf(definition)}`))];
  const listed =
    written.slice(0, MAX_AMBIGUOUS_LISTED).join(", ") + (written.length > MAX_AMBIGUOUS_LISTED ? ", …" : "");
  return written.length > 1
    ? [`${symbol} has ${written.length} definitions, and this is for all. To pick one: ${listed}`]
    : [];
}

function locationOf({ file, definition }: Site): Place {
  const { line, signature } = definition;
  return { path: file.path, line, symbol: symbolOf(definition), signature };
}

/** Drops duplicate locations. */
function distinct(edges: Edge[]): Edge[] {
  const seen = new Set<string>();
  return edges.filter(({ path, line, symbol }) => seen.size < seen.add([path, line, symbol].join()).size);
}

/** Whether an unresolved chain could refer to this definition of its last name. */
function couldMean(chain: string, file: IndexedFile, { file: home, definition }: Site): boolean {
  if (familyOf(home.path) !== familyOf(file.path) || isData(definition)) return false;
  if (definition.kind === "method") return chain.includes(".");
  return definition.parent < 0 && !chain.startsWith(UNKNOWN);
}

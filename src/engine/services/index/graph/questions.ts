// The graph's answers, for symbols and paths as a person or an agent writes them.
import { posix } from "node:path";
import { closest } from "fastest-levenshtein";
import { Failure } from "../../../../protocol/failure.ts";
import type { Edge, Found, OutlineEntry, Place } from "../../../../protocol/commands/search.ts";
import { roleOf } from "../rank/roles.ts";
import { isData, LOCAL, symbolOf } from "../syntax/facts.ts";
import { grammarOf } from "../syntax/grammar-of.ts";
import type { IndexedFile, Tree } from "../tree.ts";
import { CallGraph } from "./calls.ts";
import { idOf, isSite, type Site } from "./resolver.ts";

const MAX_NAMESAKES_LISTED = 5;

export function edgesOf(
  tree: Tree,
  direction: "callers" | "callees" | "references",
  symbol: string,
): Found<Edge> {
  const graph = new CallGraph(tree);
  const sites = lookUp(tree, graph, symbol);
  const notices = namesakes(symbol, sites);
  if (direction !== "callees") {
    const edges = graph
      .usesOf(sites, direction === "callers" ? "calls" : "all")
      .map(({ file, line, from, guess }) => ({
        ...(from ? placeOf(from) : { path: file.path, line, symbol: null, signature: null }),
        line,
        guess,
      }));
    // A long list is cut at its end, and tests outnumber the callers that matter.
    const rank = ({ path, guess }: Edge): number => 2 * Number(guess) + Number(roleOf(path) !== "source");
    return { items: distinct(edges.sort((a, b) => rank(a) - rank(b))), notices };
  }
  const links = sites.flatMap((site) => graph.callsIn(site.file, site));
  const edges = links.map(({ to, guess }) => ({ ...placeOf(to), guess }));
  return { items: distinct(edges.sort((a, b) => Number(a.guess) - Number(b.guess))), notices };
}

export function pathBetween(tree: Tree, from: string, to: string): Found<Edge> {
  const graph = new CallGraph(tree);
  const chain = graph.chain(lookUp(tree, graph, from), lookUp(tree, graph, to));
  return {
    items: chain?.map(({ site, guess }) => ({ ...placeOf(site), guess })) ?? [],
    notices: chain
      ? []
      : [`No chain of calls was found from ${from} to ${to}. Calls through callbacks are not followed.`],
  };
}

export function outlineOf(tree: Tree, path: string): Found<OutlineEntry> {
  const file = tree.files.get(posix.normalize(path));
  if (!file)
    throw new Failure(
      "failed",
      `${path} is not in the index: it does not exist, or is ignored, generated, binary or huge.`,
    );
  const { definitions } = tree.outline(file);
  const depthOf = (place: number): number => (place < 0 ? -1 : 1 + depthOf(definitions[place]?.parent ?? -1));
  const items = definitions.flatMap((definition, place) => {
    const { kind, endLine } = definition;
    return kind === "field"
      ? []
      : [{ ...placeOf({ file, place, definition }), endLine, kind, depth: depthOf(place) }];
  });
  return {
    items,
    notices: grammarOf(path) ? [] : [`${path} is indexed as plain text, so it has no outline.`],
  };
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
    const members = resolver
      .named(owner)
      .filter(isAt)
      .map((site) => resolver.resolve(`${LOCAL}${site.place}.${name}`, site.file));
    sites = [...new Map(members.filter(isSite).map((site) => [idOf(site), site])).values()];
  }
  if (sites.length === 0)
    throw new Failure("failed", `No definition is named ${written}.${suggestion(tree, symbol)}`);
  const code = sites.filter(({ definition }) => !isData(definition));
  return code.length > 0 ? code : sites;
}

function suggestion(tree: Tree, symbol: string): string {
  const name = symbol.slice(symbol.lastIndexOf(".") + 1);
  // The longest start of the name that any definition shares.
  let files: IndexedFile[] = [];
  for (let length = name.length; length >= 3 && files.length === 0; length--)
    files = tree.database.naming("defined", name.slice(0, length), true).flatMap((id) => tree.holding(id));
  const definitions = files.slice(0, 200).flatMap((file) => tree.outline(file).definitions);
  const names = definitions.map((definition) =>
    symbol.includes(".") ? symbolOf(definition) : definition.name,
  );
  return names.length > 0
    ? ` The closest is ${closest(symbol, names)}.`
    : " Search for it by its words instead.";
}

function namesakes(symbol: string, sites: Site[]): string[] {
  const written = [...new Set(sites.map(({ file, definition }) => `${file.path}:${symbolOf(definition)}`))];
  const listed =
    written.slice(0, MAX_NAMESAKES_LISTED).join(", ") + (written.length > MAX_NAMESAKES_LISTED ? ", …" : "");
  return written.length > 1
    ? [`${symbol} has ${written.length} definitions, and this is for all. To pick one: ${listed}`]
    : [];
}

function placeOf({ file, definition }: Site): Place {
  return {
    path: file.path,
    line: definition.line,
    symbol: symbolOf(definition),
    signature: definition.signature,
  };
}

/** The first of each place. */
function distinct(edges: Edge[]): Edge[] {
  const seen = new Set<string>();
  return edges.filter(({ path, line, symbol }) => seen.size < seen.add([path, line, symbol].join()).size);
}

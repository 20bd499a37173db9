import { headline } from "../../protocol/text.ts";
import { type Edge, type Found, edgeLines, hitLines, indexLines } from "../../protocol/search.ts";
import type { Cockpit } from "../store.ts";
import { openForm } from "./forms.ts";
import { whenAnswered } from "./late.ts";
import { type Item, prompt, showItems } from "./pages.ts";
import { showLines } from "./report.ts";

const HITS = 30;
const DIRECTIONS = ["callers", "callees", "references"] as const;

/** What a question is about: a zoomed task as its agent has left it, and otherwise the checkout. */
export function scopeOf({ store }: Cockpit): string | undefined {
  const { zoom, selected } = store.getState();
  return (zoom && selected) ?? undefined;
}

function itemOf(lines: string[], symbol: string | null): Item {
  const run = (cockpit: Cockpit): Promise<void> => showEdges(cockpit, "callers", symbol ?? "");
  return { lines, action: symbol === null ? undefined : { label: "its callers", run } };
}

export function composeCodeSearch(cockpit: Cockpit): void {
  const placeholder = "A name, a few words, or a whole bug report";
  prompt(cockpit, { title: "Search the code", label: "Find", placeholder }, async (query) => {
    const found = cockpit.client.request("search", {
      query,
      limit: HITS,
      task: scopeOf(cockpit),
    });
    await whenAnswered(cockpit, found, ({ items, notices }) => {
      const hits = items.map((hit) => itemOf(hitLines([hit]), hit.symbol));
      showItems(cockpit, `Code for: ${headline(query, 60)}`, hits, notices);
    });
  });
}

function showGraph(cockpit: Cockpit, title: string, found: Promise<Found<Edge>>): Promise<void> {
  return whenAnswered(cockpit, found, ({ items, notices }) => {
    const edges = items.map((edge) => itemOf(edgeLines([edge]), edge.symbol));
    showItems(cockpit, title, edges, notices);
  });
}

async function showEdges(
  cockpit: Cockpit,
  direction: (typeof DIRECTIONS)[number],
  symbol: string,
): Promise<void> {
  const found = cockpit.client.request("graph.edges", { direction, symbol, task: scopeOf(cockpit) });
  await showGraph(cockpit, `The ${direction} of ${symbol}`, found);
}

export function composeGraph(cockpit: Cockpit): void {
  openForm(cockpit, {
    id: "graph",
    title: "The call graph",
    fields: () => [
      { name: "symbol", label: "Symbol", initial: "", placeholder: "Such as Cart.total" },
      {
        name: "direction",
        label: "Show its",
        initial: "callers",
        options: DIRECTIONS.map((value) => ({ value, meaning: "" })),
      },
      { name: "to", label: "Or a chain to", initial: "", placeholder: "Another symbol" },
    ],
    async submit({ symbol = "", direction, to = "" }) {
      if (!to.trim())
        return showEdges(cockpit, DIRECTIONS.find((name) => name === direction) ?? "callers", symbol);
      const found = cockpit.client.request("graph.path", { from: symbol, to, task: scopeOf(cockpit) });
      await showGraph(cockpit, `From ${symbol} to ${to}`, found);
    },
  });
}

export async function showIndex(cockpit: Cockpit): Promise<void> {
  await whenAnswered(cockpit, cockpit.client.request("index.status", {}), (status) =>
    showLines(cockpit, "The index", indexLines(status)),
  );
}

import type { Trace, TracedError, Why } from "../../protocol/commands/lineage.ts";
import type { Edge, Found } from "../../protocol/commands/search.ts";
import {
  deploymentLines,
  errorLines,
  fixGoal,
  journalLines,
  traceLines,
  whyLines,
} from "../../protocol/present/lineage.ts";
import { edgeLines, hitLines, indexLines } from "../../protocol/present/reports.ts";
import { headline } from "../../protocol/text.ts";
import { loadLogAround } from "../connection/panes.ts";
import type { Cockpit } from "../state/store.ts";
import { openForm, prompt } from "./dialogs.ts";
import { type Item, showItems, showReport, showWhenReady, stackPage } from "./feedback.ts";
import { zoomOn } from "./navigation.ts";
import { openTaskFormWithGoal } from "./new-task.ts";
import { updateViewState } from "./sheet.ts";

// Questions about the code: search, the call graph, and lineage.

const MAX_HITS = 30;
const DIRECTIONS = ["callers", "callees", "references"] as const;
const DIRECTION_OPTIONS = DIRECTIONS.map((value) => ({ value }));

type EdgeDirection = (typeof DIRECTIONS)[number];

/** The task whose workspace is searched: the zoomed one. Undefined means the checkout. */
export function scopeOf({ store }: Cockpit): string | undefined {
  const { zoom, selected } = store.getState();
  return (zoom && selected) ?? undefined;
}

export function openCodeSearchForm(cockpit: Cockpit): void {
  const placeholder = "A name, a few words, or a whole bug report";
  prompt(cockpit, { title: "Search the code", label: "Find", placeholder }, async (query) => {
    const found = cockpit.client.request("search", { query, limit: MAX_HITS, task: scopeOf(cockpit) });
    await showWhenReady(cockpit, found, ({ items, notices }) => {
      const hits = items.map((hit) => symbolItem(hitLines([hit]), hit.symbol));
      showItems(cockpit, `Code for: ${headline(query, 60)}`, hits, notices);
    });
  });
}

export function openGraphForm(cockpit: Cockpit): void {
  openForm(cockpit, {
    id: "graph",
    title: "The call graph",
    fields: [
      { name: "symbol", label: "Symbol", placeholder: "Such as Cart.total" },
      { name: "direction", label: "Show its", initial: "callers", options: DIRECTION_OPTIONS },
      { name: "to", label: "Or a chain to", placeholder: "Another symbol" },
    ],
    async submit({ symbol = "", direction, to = "" }) {
      if (!to.trim())
        return showEdges(cockpit, DIRECTIONS.find((name) => name === direction) ?? "callers", symbol);
      const found = cockpit.client.request("graph.path", { from: symbol, to, task: scopeOf(cockpit) });
      await showGraph(cockpit, `From ${symbol} to ${to}`, found);
    },
  });
}

export function showIndex(cockpit: Cockpit): Promise<void> {
  return showReport(cockpit, "The index", cockpit.client.request("index.status", {}), indexLines);
}

export function openWhyForm(cockpit: Cockpit): void {
  const placeholder = "FILE:LINE, or a commit";
  prompt(cockpit, { title: "Why is this code as it is?", label: "Of", placeholder }, (target) =>
    showWhenReady(cockpit, cockpit.client.request("why", { target }), (why) => {
      const action = turnAction(cockpit, why.taskUid, why.turn);
      showItems(cockpit, `Why ${target}`, [{ lines: whyLines(why), action }], why.notices, {});
    }),
  );
}

export function openTraceForm(cockpit: Cockpit): void {
  const placeholder = "A deployment, an environment, an image, a tag or a pasted stack trace";
  prompt(cockpit, { title: "Trace back to commits and sessions", label: "From", placeholder }, (ref) =>
    showWhenReady(cockpit, cockpit.client.request("trace", { ref }), (trace) => {
      const errors = trace.errors.flatMap((error) => errorItems(cockpit, trace, error));
      const rest = { lines: traceLines({ ...trace, errors: [] }) };
      showItems(cockpit, `Trace of ${headline(ref, 60)}`, [...errors, rest], trace.notices, {
        commit: trace.commit,
      });
    }),
  );
}

export async function showDeployments(cockpit: Cockpit): Promise<void> {
  await showWhenReady(cockpit, cockpit.client.request("deploy.list", {}), (report) => {
    const items = deploymentLines(report).map((line) => ({ lines: [line] }));
    showItems(cockpit, "Deployments", items, report.notices);
  });
}

export function showJournal(cockpit: Cockpit): Promise<void> {
  const request = cockpit.client.request("lineage.journal", {});
  return showReport(cockpit, "What sessions tried and learnt", request, journalLines);
}

function symbolItem(lines: string[], symbol: string | null): Item {
  const run = (cockpit: Cockpit): Promise<void> => showEdges(cockpit, "callers", symbol ?? "");
  return { lines, action: symbol === null ? undefined : { label: "its callers", run } };
}

function showGraph(cockpit: Cockpit, title: string, found: Promise<Found<Edge>>): Promise<void> {
  return showWhenReady(cockpit, found, ({ items, notices }) => {
    const edges = items.map((edge) => symbolItem(edgeLines([edge]), edge.symbol));
    stackPage(cockpit, () => showItems(cockpit, title, edges, notices));
  });
}

async function showEdges(cockpit: Cockpit, direction: EdgeDirection, symbol: string): Promise<void> {
  const found = cockpit.client.request("graph.edges", { direction, symbol, task: scopeOf(cockpit) });
  await showGraph(cockpit, `The ${direction} of ${symbol}`, found);
}

/** Opens the conversation at a turn, if this engine's journal has it. */
function turnAction(
  { store }: Cockpit,
  taskId: string | null | undefined,
  turn: Why["turn"],
): Item["action"] {
  const task = store.getState().engine.tasks[taskId ?? ""];
  if (!task || !turn?.local) return undefined;
  return {
    label: `open turn ${turn.number} of ${task.alias}`,
    async run(cockpit) {
      zoomOn(cockpit, task.id);
      updateViewState(cockpit, { cursor: { key: String(turn.seq), row: 0, index: 0, above: 2 } });
      await loadLogAround(cockpit, task, turn.seq);
    },
  };
}

function errorItems(cockpit: Cockpit, trace: Trace, error: TracedError): Item[] {
  function fix(): void {
    cockpit.store.setState({ pager: null });
    openTaskFormWithGoal(cockpit, fixGoal(trace, error));
  }
  const frame = error.frames.find(({ turn }) => turn?.local);
  const action = frame && turnAction(cockpit, frame.author?.taskUid, frame.turn);
  return [
    { lines: errorLines(error), action: { label: "start a task to fix it", run: fix } },
    ...(frame && action ? [{ lines: [`  The turn that wrote ${frame.path}:${frame.line}`], action }] : []),
  ];
}

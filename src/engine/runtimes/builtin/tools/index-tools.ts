import { z } from "zod";
import type { Found } from "../../../../protocol/commands/search.ts";
import { Failure } from "../../../../protocol/failure.ts";
import { edgeLines, hitLines, outlineLines } from "../../../../protocol/present/reports.ts";
import { headline } from "../../../../protocol/text.ts";
import type { IndexProcess, StoreCommit } from "../../../services/index/client.ts";
import { workspaceOf } from "../../../workspace/index-target.ts";
import { agentOf } from "../loop.ts";
import { FilePath, fitting } from "./files.ts";
import { defineTool, type ToolContext, ToolError } from "./tool.ts";

const HITS = 12;
const MAX_LINES = 200;

/** Asks about the agent's own files. An interrupt ends the wait, and the indexing goes on. */
async function consult<Item>(
  { job, signal }: ToolContext,
  ask: (index: IndexProcess, at: StoreCommit) => Promise<Found<Item>>,
  linesOf: (items: Item[]) => string[],
): Promise<string> {
  const at = await workspaceOf(job);
  signal.throwIfAborted();
  const { items, notices } = await new Promise<Found<Item>>((resolve, reject) => {
    const abort = (): void => reject(new ToolError("The call was interrupted."));
    signal.addEventListener("abort", abort);
    ask(agentOf(job).services.indexes.of(job.project.root), at)
      .then(resolve, (error: unknown) =>
        reject(error instanceof Failure ? new ToolError(error.message) : (error as Error)),
      )
      .finally(() => signal.removeEventListener("abort", abort));
  });
  const shown = fitting(linesOf(items), MAX_LINES);
  const remarks =
    shown.length < items.length ? [`${items.length - shown.length} more are left out.`, ...notices] : notices;
  return [...(items.length > 0 ? shown : ["Nothing found."]), ...remarks.map((remark) => `[${remark}]`)].join(
    "\n",
  );
}

export const search = defineTool({
  name: "search",
  description: "Find the code for a name, a few words or a whole bug report, best first. Use it before grep.",
  input: z.object({ query: z.string().regex(/\S/, "Must not be empty") }),
  summary: ({ query }) => `search ${headline(query, 80)}`,
  run({ query }, context) {
    const { environment } = context.job;
    const { indexes } = agentOf(context.job).services;
    // After a restart, a task may have few of its client's variables left.
    const model = indexes.model({ ...process.env, ...environment });
    return consult(context, (index, at) => index.ask("search", { at, query, limit: HITS, model }), hitLines);
  },
});

export const graph = defineTool({
  name: "graph",
  description:
    "A symbol's callers, callees or references; with `to`, the chain of calls to that. Write name, Class.name or file:name.",
  input: z.object({
    symbol: z.string().min(1),
    show: z.enum(["callers", "callees", "references"]).optional(),
    to: z.string().min(1).optional(),
  }),
  summary: ({ symbol, show = "callers", to }) =>
    to ? `graph ${symbol} to ${to}` : `graph ${show} of ${symbol}`,
  run: ({ symbol, show = "callers", to }, context) =>
    consult(
      context,
      (index, at) =>
        to
          ? index.ask("path", { at, from: symbol, to })
          : index.ask("edges", { at, direction: show, symbol }),
      edgeLines,
    ),
});

export const outline = defineTool({
  name: "outline",
  description: "A file's definitions with their lines, to read only what you need.",
  input: z.object({ path: FilePath }),
  summary: ({ path }) => `outline ${path}`,
  run: ({ path }, context) =>
    consult(context, (index, at) => index.ask("outline", { at, path }), outlineLines),
});

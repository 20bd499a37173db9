import { z } from "zod";
import { edgeLines } from "../../../../protocol/present/reports.ts";
import type { Indexes } from "../../../services/index/client.ts";
import { fromRoot } from "./files.ts";
import { queryIndex } from "./index-query.ts";
import { defineTool, type Tool } from "./tool.ts";

export function graph(indexes: Indexes): Tool {
  return defineTool({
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
      queryIndex(
        indexes,
        context,
        (index, at) =>
          to
            ? index.ask("path", { at, from: fromRoot(symbol), to: fromRoot(to) })
            : index.ask("edges", { at, direction: show, symbol: fromRoot(symbol) }),
        edgeLines,
      ),
  });
}

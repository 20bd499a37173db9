import { z } from "zod";
import { hitLines } from "../../../../protocol/present/reports.ts";
import { headline } from "../../../../protocol/text.ts";
import type { Indexes } from "../../../services/index/client.ts";
import { queryIndex } from "./index-query.ts";
import { defineTool, type Tool } from "./tool.ts";

const HITS = 12;

export function search(indexes: Indexes): Tool {
  return defineTool({
    name: "search",
    description: "Find the code for a name, a few words or a whole bug report, best first.",
    input: z.object({ query: z.string().regex(/\S/, "Must not be empty") }),
    summary: ({ query }) => `search ${headline(query, 80)}`,
    run({ query }, context) {
      const { environment } = context.runtime;
      // After a restart, a task may have few of its client's variables left. It never takes the engine's proxy or CAs.
      const own = Object.entries(process.env).filter(([name]) => /^(PITWALL|HF)_/.test(name));
      const model = indexes.model({ ...Object.fromEntries(own), ...environment });
      return queryIndex(
        indexes,
        context,
        (index, at) => index.ask("search", { at, query, limit: HITS, model }),
        hitLines,
      );
    },
  });
}

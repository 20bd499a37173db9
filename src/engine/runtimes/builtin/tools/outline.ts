import { z } from "zod";
import { outlineLines } from "../../../../protocol/present/reports.ts";
import type { Indexes } from "../../../services/index/client.ts";
import { FilePath, fromRoot } from "./files.ts";
import { queryIndex } from "./index-query.ts";
import { defineTool, type Tool } from "./tool.ts";

export function outline(indexes: Indexes): Tool {
  return defineTool({
    name: "outline",
    description: "A file's definitions with their lines, to read only what you need.",
    input: z.object({ path: FilePath }),
    summary: ({ path }) => `outline ${path}`,
    run: ({ path }, context) =>
      queryIndex(
        indexes,
        context,
        (index, at) => index.ask("outline", { at, path: fromRoot(path) }),
        outlineLines,
      ),
  });
}

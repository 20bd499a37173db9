import { z } from "zod";
import { plural } from "../../../../protocol/text.ts";
import { Matcher } from "../../../services/patterns/matcher.ts";
import { fitting } from "./files.ts";
import { PathOrGlob, prefixOf, selectFiles, withRemarks } from "./select-files.ts";
import { defineTool, rethrowAsToolError } from "./tool.ts";

const MAX_ENTRIES = 300;

export const list = defineTool({
  name: "list",
  description:
    "List the repository's files, leaving out those that git ignores. Deep folders may be summed up.",
  input: z.object({ path: PathOrGlob.optional().describe("A folder or a glob, as for grep.") }),
  summary: ({ path }) => `list ${path || "."}`,
  run: ({ path = "" }, context) =>
    Matcher.during(context.signal, async (matcher) => {
      const { root, entries, warnings, hints } = await selectFiles(path, context, matcher);
      if (entries.length === 0) return withRemarks(["No files."], [...warnings, ...(await hints())]);

      const fit = (lines: string[]): string[] => fitting(lines, MAX_ENTRIES, context.room);
      const shallowest = prefixOf(root).split("/").length;
      let lines = entries;
      for (let depth = shallowest + 3; fit(lines).length < lines.length && depth >= shallowest; depth--)
        lines = foldBelow(depth, entries);
      const shown = fit(lines);
      const more = lines.length - shown.length;
      const rest = `${more} more, up to ${lines.at(-1) ?? ""}: narrow the path with a glob.`;
      return withRemarks(shown, more > 0 ? [...warnings, rest] : warnings);
    }).catch(rethrowAsToolError),
});

function foldBelow(depth: number, files: string[]): string[] {
  const counts = new Map<string, number>();
  for (const file of files) {
    const parts = file.split("/");
    const entry = parts.length > depth ? `${parts.slice(0, depth).join("/")}/` : file;
    counts.set(entry, (counts.get(entry) ?? 0) + 1);
  }
  return [...counts].map(([entry, count]) =>
    entry.endsWith("/") ? `${entry} (${plural(count, "file")})` : entry,
  );
}

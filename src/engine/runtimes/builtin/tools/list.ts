import { z } from "zod";
import { plural } from "../../../../protocol/text.ts";
import { fitting, inRepository, runScript } from "./files.ts";
import { Argument, defineTool } from "./tool.ts";

const MAX_ENTRIES = 300;

// Deleted files stay in git's index, so they are listed a second time, after a blank entry, to be taken out.
const LIST = `set -e; cd "./$2"; git ls-files -z --cached --others --exclude-standard -- "$1"; printf '\\0\\0'; git ls-files -z --deleted -- "$1"`;

export const list = defineTool({
  name: "list",
  description:
    "List the repository's files, leaving out those that git ignores. When there are many, deeper folders are summed up.",
  input: z.object({
    path: Argument.optional().describe("A folder or a glob such as *.ts. Default: everything."),
  }),
  summary: ({ path }) => `list ${path || "."}`,
  async run({ path }, { sandbox, room }) {
    const [folder, within] = inRepository(path);
    const printed = await runScript(sandbox.control, LIST, {
      args: [within, folder],
      maxOutputBytes: 64 * 1024 * 1024,
    });
    const [known = [], deleted = []] = printed
      .toString()
      .split("\0\0")
      .map((part) => part.split("\0").filter(Boolean));
    const gone = new Set(deleted);
    const files = [...new Set(known)]
      .filter((file) => !gone.has(file))
      .map((file) => folder + file)
      .sort();
    if (files.length === 0) return "No files.";

    let entries = files;
    const shallowest =
      path && files.every((file) => file.startsWith(path))
        ? path.replace(/\/$/, "").split("/").length + 1
        : 1;
    for (let depth = shallowest + 3; entries.length > MAX_ENTRIES && depth >= shallowest; depth--)
      entries = foldBelow(depth, files);
    const shown = fitting(entries, MAX_ENTRIES, room);
    const more = entries.length - shown.length;
    return shown.join("\n") + (more > 0 ? `\n[${more} more: narrow the path.]` : "");
  },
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

import { z } from "zod";
import { plural } from "../../../protocol/text.ts";
import { FilePath, reviewEdit, writeFile } from "./files.ts";
import { defineTool } from "./tool.ts";

export const write = defineTool({
  name: "write",
  description:
    "Create a file, with any folders above it, or replace all of its content. To change part of a file, use edit.",
  input: z.object({ path: FilePath, content: z.string() }),
  summary: ({ path }) => `write ${path}`,
  review: ({ path, content }, policy) => ({
    ...reviewEdit(path, "", content, policy),
    reason: "Strict mode asks before a file is created or replaced whole.",
  }),
  async run({ path, content }, { sandbox }) {
    const bytes = Buffer.from(content);
    await writeFile(sandbox.control, path, bytes);
    return `Wrote ${plural(bytes.length, "byte")} to ${path}.`;
  },
});

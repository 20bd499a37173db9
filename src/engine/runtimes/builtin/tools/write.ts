import { z } from "zod";
import { plural } from "../../../../protocol/text.ts";
import { afterEdit } from "./after-edit.ts";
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
  async run({ path, content }, context) {
    const bytes = Buffer.from(content);
    await writeFile(context.sandbox.control, path, bytes);
    const hooked = await afterEdit({ tool: "write", path, input: { content } }, context);
    return `Wrote ${plural(bytes.length, "byte")} to ${path}.${hooked}`;
  },
});

import { z } from "zod";
import { plural } from "../../../../protocol/text.ts";
import { afterEdit } from "./after-edit.ts";
import { decodeFile, type FileText, HOW_TO_CONVERT, isAscii, withoutLastCharacter } from "./encoding.ts";
import { editAction, FilePath, runScript, writeFile } from "./files.ts";
import { defineTool, ToolError } from "./tool.ts";

const INSPECTED_BYTES = 15 * 2 ** 20;

const OLD_CONTENT = `
  [[ $1 == /* ]] && file=$1 || file=./$1
  if [[ -f $file && -r $file ]]; then head -c ${INSPECTED_BYTES} "$file"; fi`;

export const write = defineTool({
  name: "write",
  description: "Create a file and its folders, or replace all its content. To change a part, use edit.",
  input: z.object({ path: FilePath, content: z.string() }),
  summary: ({ path }) => `write ${path}`,
  action: ({ path, content }, context) =>
    editAction(context, { path, removed: "", added: content, extent: "file" }),
  async run({ path, content }, context) {
    const old = await runScript(context.sandbox.control, OLD_CONTENT, { args: [path] });
    const file = decodeFile(old.length < INSPECTED_BYTES ? old : withoutLastCharacter(old));
    const bytes = encodeLike(file, content, path);
    await writeFile(context.sandbox.control, path, bytes);
    const change = { path, before: file.text, after: content.replace(/^\ufeff/, "") };
    const told = await afterEdit({ tool: "write", input: { content }, ...change }, context);
    return `Wrote ${plural(bytes.length, "byte")} to ${path}.${told}`;
  },
});

/** A text file keeps its encoding and byte order mark. A new or binary one becomes UTF-8. */
function encodeLike({ text, encoding, encode }: FileText, content: string, path: string): Buffer {
  if (text.includes("\0")) return Buffer.from(content);
  if (encoding === "unknown" && !isAscii(content))
    throw new ToolError(
      `Nothing was written: ${path} is not UTF-8 or UTF-16, so the bytes for a character outside ASCII are not known. ${HOW_TO_CONVERT} To make it UTF-8, delete it first.`,
    );
  const hasBom = encode("").length > 0;
  return encode((hasBom ? content.replace(/^\ufeff/, "") : content).toWellFormed());
}

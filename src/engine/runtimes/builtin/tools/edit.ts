import { z } from "zod";
import { plural } from "../../../../protocol/text.ts";
import { decodeText } from "../../../base/encoding.ts";
import { afterEdit } from "./after-edit.ts";
import { EXISTING_FILE, FilePath, reviewEdit, runScript, writeFile } from "./files.ts";
import { replaceText } from "./replace-text.ts";
import { defineTool, ToolError } from "./tool.ts";

const MAX_MEGABYTES = 15;

const READ_WHOLE = `${EXISTING_FILE}
  (($(wc -c < "$file") <= ${MAX_MEGABYTES} << 20)) || fail "$1 is over ${MAX_MEGABYTES} MB. Change it with a command such as sed."
  cat "$file"`;

export const edit = defineTool({
  name: "edit",
  description:
    "Replace text in a file. old_text must match exactly, white space included, and in one place only unless replace_all is set. The file keeps its line endings and encoding.",
  input: z.object({
    path: FilePath,
    old_text: z.string().min(1),
    new_text: z.string(),
    replace_all: z.boolean().optional(),
  }),
  summary: ({ path }) => `edit ${path}`,
  review({ path, old_text, new_text, replace_all }, policy) {
    const review = reviewEdit(path, old_text, new_text, policy);
    return replace_all ? { ...review, reason: `${review.reason} This one replaces every match.` } : review;
  },
  async run({ path, old_text, new_text, replace_all = false }, context) {
    const { sandbox } = context;
    const file = decodeText(await runScript(sandbox.control, READ_WHOLE, { args: [path] }));
    const { text, count } = replaceText(file.text, old_text, new_text, replace_all);
    const bytes = file.encode(text);
    if (!bytes)
      throw new ToolError(
        `${path} is in ${file.encoding}, which cannot hold every character of new_text. Use an escape for those.`,
      );
    await writeFile(sandbox.control, path, bytes);
    const input = { old_string: old_text, new_string: new_text, replace_all };
    return `Replaced ${plural(count, "place")} in ${path}.${await afterEdit({ tool: "edit", path, input }, context)}`;
  },
});

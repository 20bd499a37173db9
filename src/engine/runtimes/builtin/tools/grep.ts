import { z } from "zod";
import { shorten } from "../../../../protocol/text.ts";
import { fitting, inRepository, runScript } from "./files.ts";
import { Argument, defineTool } from "./tool.ts";

const MAX_MATCHES = 200;
const MAX_LINE_LENGTH = 400;

// git exits with 1 when nothing matches, and is ended by a signal when `head` has had enough.
const GREP = `
  git -C "./$5" -c core.quotePath=false grep --untracked --no-color --line-number -I "$3" --extended-regexp -e "$1" -- "$2" | cut -b -2000 | head -n "$4"
  status=\${PIPESTATUS[0]}
  ((status <= 1 || status == 141))`;

export const grep = defineTool({
  name: "grep",
  description:
    "Search the text of the repository's files, leaving out those that git ignores. Gives path:line:text for each match.",
  input: z.object({
    pattern: Argument.min(1).describe("An extended regular expression."),
    path: Argument.optional().describe("A file, a folder or a glob such as *.ts."),
    ignore_case: z.boolean().optional(),
  }),
  summary: ({ pattern, path }) => `grep ${pattern}${path ? ` in ${path}` : ""}`,
  async run({ pattern, path, ignore_case }, { sandbox, room }) {
    const caseFlag = ignore_case ? "--ignore-case" : "--no-ignore-case";
    const [folder, within] = inRepository(path);
    const args = [pattern, within, caseFlag, String(MAX_MATCHES + 1), folder];
    const printed = (await runScript(sandbox.control, GREP, { args })).toString();
    const matches = printed
      .split(/\r?\n/)
      .filter(Boolean)
      .map((line) => shorten(folder + line, MAX_LINE_LENGTH));
    if (matches.length === 0) return "No matches.";
    const shown = fitting(matches, MAX_MATCHES, room);
    if (shown.length === matches.length) return shown.join("\n");
    return `${shown.join("\n")}\n[There are more matches: narrow the pattern or the path.]`;
  },
});

import { distance } from "fastest-levenshtein";
import { z } from "zod";
import { plural, shorten } from "../../../../protocol/text.ts";
import { afterEdit } from "./after-edit.ts";
import { decodeFile, HOW_TO_CONVERT, isAscii, startsCharacter, withBytesInHex } from "./encoding.ts";
import { editAction, EXISTING_FILE, FilePath, runScript, writeFile } from "./files.ts";
import { defineTool, ToolError } from "./tool.ts";

const MAX_MEGABYTES = 15;
const CANDIDATES_SHOWN = 5;
const COMPARED_LENGTH = 200;

const READ_WHOLE = `${EXISTING_FILE}
  (($(wc -c < "$file") <= ${MAX_MEGABYTES} << 20)) || fail "$1 is over ${MAX_MEGABYTES} MB. Change it with a command such as sed."
  cat "$file"`;

interface Span {
  start: number;
  end: number;
}

interface Replaced {
  text: string;
  count: number;
}

export const edit = defineTool({
  name: "edit",
  description:
    "Replace text in a file. old_text must match exactly, white space included, and in one place only unless replace_all is set. Line endings and encoding are kept.",
  input: z.object({
    path: FilePath,
    old_text: z.string().min(1),
    new_text: z.string(),
    replace_all: z.boolean().optional(),
  }),
  summary: ({ path }) => `edit ${path}`,
  action: ({ path, old_text: removed, new_text: added, replace_all }, context) =>
    editAction(context, { path, removed, added, extent: replace_all ? "every-match" : "match" }),
  async run({ path, old_text, new_text, replace_all = false }, context) {
    const { sandbox } = context;
    const file = decodeFile(await runScript(sandbox.control, READ_WHOLE, { args: [path] }));
    if (file.text.includes("\0"))
      throw new ToolError(`${path} is binary, or in an encoding that edit does not know. ${HOW_TO_CONVERT}`);
    const { text, count } =
      file.encoding === "unknown"
        ? replaceAscii(path, file.text, old_text, new_text, replace_all)
        : replaceText(file.text, old_text, new_text, replace_all);
    await writeFile(sandbox.control, path, file.encode(text));
    const input = { old_string: old_text, new_string: new_text, replace_all };
    const told = await afterEdit({ tool: "edit", path, input, before: file.text, after: text }, context);
    return `Replaced ${plural(count, "place")} in ${path}.${told}`;
  },
});

/** For a file in an unknown encoding, where only ASCII that starts on a whole character is safe to change. */
function replaceAscii(path: string, text: string, oldText: string, newText: string, all: boolean): Replaced {
  const refused = `Nothing was changed: ${path} is not UTF-8 or UTF-16`;
  if (!isAscii(oldText + newText))
    throw new ToolError(
      `${refused}, so the bytes for a character outside ASCII are not known. Keep old_text and new_text to ASCII, if you can. ${HOW_TO_CONVERT}`,
    );
  const unsafe = findSpans(text, oldText).find(({ start }) => !startsCharacter(text, start));
  if (unsafe)
    throw new ToolError(
      `${refused}, and a match may start in the middle of a character. Choose an old_text that starts a line or follows other ASCII, if you can. ${HOW_TO_CONVERT}\n${lineAt(text, unsafe.start, withBytesInHex)}`,
    );
  return replaceText(text, oldText, newText, all, withBytesInHex);
}

/** Changes the matched spans and no other character. LF in `oldText` matches CRLF. Errors quote lines through `show`. */
export function replaceText(
  text: string,
  oldText: string,
  newText: string,
  all: boolean,
  show = (line: string): string => line,
): Replaced {
  // Half a character would match half of one in the file, or be written as a stray byte.
  if (!oldText.isWellFormed() || !newText.isWellFormed())
    throw new ToolError("old_text or new_text holds half of a character. Give whole characters.");
  const matches = findSpans(text, oldText);
  if (matches.length === 0) {
    throw new ToolError(
      `old_text is not in the file. Read it again and copy the text exactly.${nearestLines(show(text), oldText)}`,
    );
  }
  if (matches.length > 1 && !all) {
    const places = matches.slice(0, CANDIDATES_SHOWN).map(({ start }) => lineAt(text, start, show));
    throw new ToolError(
      `old_text matches ${matches.length} places. Add lines around it to single one out, or set replace_all.\n${places.join("\n")}`,
    );
  }
  let result = "";
  let copied = 0;
  let count = 0;
  for (const span of matches) {
    if (span.start < copied) continue;
    result += text.slice(copied, span.start) + withLocalEndings(newText, text, span);
    copied = span.end;
    count++;
  }
  return { text: result + text.slice(copied), count };
}

/** Overlapping matches count, since either could be the one that was meant. */
function findSpans(text: string, oldText: string): Span[] {
  const [first = "", ...rest] = oldText.split(/\r?\n/);
  const anchor = first || "\n";
  const spans: Span[] = [];
  for (let at = text.indexOf(anchor); at >= 0; at = text.indexOf(anchor, at + 1)) {
    const start = first === "" && text[at - 1] === "\r" ? at - 1 : at;
    let end = start + first.length;
    const matched = rest.every((line) => {
      const ending = text.startsWith("\r\n", end) ? "\r\n" : "\n";
      const found = text.startsWith(ending + line, end);
      end += ending.length + line.length;
      return found;
    });
    if (matched) spans.push({ start, end });
  }
  return spans;
}

/** Line by line, the new text takes the endings that the span had, and then the nearest one's. */
function withLocalEndings(newText: string, text: string, { start, end }: Span): string {
  const endings = text.slice(start, end).match(/\r?\n/g) ?? [];
  const next = text.indexOf("\n", end);
  const nearest = next >= 0 ? next : text.lastIndexOf("\n", start);
  const fallback = endings.at(-1) ?? (text[nearest - 1] === "\r" ? "\r\n" : "\n");
  let line = 0;
  return newText.replace(/\r?\n/g, (written) => endings[line++] ?? (written === "\r\n" ? written : fallback));
}

function lineAt(text: string, offset: number, show: (line: string) => string): string {
  const before = text.slice(0, offset).split("\n");
  const [rest = ""] = text.slice(offset).split(/\r?\n/, 1);
  return numbered(before.length, show((before.at(-1) ?? "") + rest));
}

/** The lines most like the first line of `oldText` that the file lacks. */
function nearestLines(text: string, oldText: string): string {
  const squeezed = (line: string): string => line.trim().slice(0, COMPARED_LENGTH);
  const wantedLines = oldText.split(/\r?\n/).filter((line) => line.trim());
  const wanted = squeezed(wantedLines.find((line) => !text.includes(line)) ?? wantedLines[0] ?? "");
  const nearest = text
    .split(/\r?\n/)
    .map((line, i) => ({ line, number: i + 1, gap: distance(squeezed(line), wanted) }))
    .filter(({ line, gap }) => gap < Math.max(wanted.length, squeezed(line).length) * 0.6)
    .sort((a, b) => a.gap - b.gap)
    .slice(0, CANDIDATES_SHOWN);
  return nearest.length > 0
    ? ` The nearest lines are:\n${nearest.map(({ number, line }) => numbered(number, line)).join("\n")}`
    : "";
}

function numbered(number: number, line: string): string {
  return `${number}\t${shorten(line, COMPARED_LENGTH)}`;
}

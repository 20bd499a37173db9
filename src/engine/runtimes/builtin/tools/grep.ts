// The sandbox only picks and sends files. Matching is the engine's, so it is the same whatever the sandbox has installed.
import { randomUUID } from "node:crypto";
import { z } from "zod";
import { escapeRegex, plural } from "../../../../protocol/text.ts";
import { decodeText } from "../../../base/encoding.ts";
import { BadPattern, Matcher } from "../../../services/patterns/matcher.ts";
import type { Matches, Row, Search } from "../../../services/patterns/thread.ts";
import { isAscii } from "./encoding.ts";
import { fitting, runScript } from "./files.ts";
import { asOperand, PathOrGlob, remark, selectFiles, withRemarks } from "./select-files.ts";
import { Argument, defineTool, rethrowAsToolError, type ToolContext, ToolError } from "./tool.ts";

const MAX_MATCHES = 200;
const MAX_LINE_LENGTH = 400;
/** How much of a long line is shown before its match, and how far from that a secret is looked for. */
const LEAD = 100;
const MASKED_AROUND = 20_000;
/** The most that is sent at once, and so the largest file. */
const MAX_MEGABYTES = 16;
/** Batches of files grow, so that a pattern with many matches has little sent. */
const BATCH = { first: 50, most: 2000 };

const SYNTAX =
  "The pattern is ripgrep's. Put a backslash before any of ( ) [ ] { } . * + ? | ^ $ that stands for itself. For look-around or backreferences, use bash.";

/** Prints the files that match `$1` or start as UTF-16 does. grep fails when there are none, so only its errors count. */
const CANDIDATES = `
  export LC_ALL=C
  unset GREP_OPTIONS
  exec 3>&1
  errors=$(xargs -0 grep -s -l -a -E -e "$1" -e $'^\\xff\\xfe' -e $'^\\xfe\\xff' 2>&1 >&3)
  echo "$errors" >&2; [[ -z $errors ]]`;

/** Prints each file and then `$1`, up to `$2` bytes in all. */
const CONTENTS = `
  set -e
  separator=$(mktemp)
  trap 'rm -f "$separator"' EXIT
  printf %s "$1" > "$separator"
  mapfile -t -d '' files
  for file in "\${files[@]}"; do printf '%s\\0' "$file" "$separator"; done | xargs -0 cat | head -c "$2"`;

interface Found extends Matches {
  tooLarge: string[];
}

export const grep = defineTool({
  name: "grep",
  description:
    "Search the text of the repository's files, leaving out those that git ignores unless path names them. Gives path:line:text for each match.",
  input: z.object({
    pattern: Argument.min(1).max(10_000).describe("A ripgrep regex. With \\n it spans lines."),
    path: PathOrGlob.optional().describe("A file, folder or glob: src/**/*.{ts,tsx} !*.test.ts"),
    ignore_case: z.boolean().optional(),
    context: z.int().min(0).max(200).optional().describe("Lines around each match."),
    offset: z.int().min(0).optional(),
  }),
  summary: ({ pattern, path }) => `grep ${pattern}${path ? ` in ${path}` : ""}`,
  run: ({ pattern, path = "", ignore_case = false, context: around = 0, offset = 0 }, context) =>
    Matcher.during(context.signal, async (matcher) => {
      const query = { source: pattern, ignoreCase: ignore_case, context: around, skip: offset };
      const { files, warnings, hints } = await selectFiles(path, context, matcher);
      const found = await searchFiles({ ...query, limit: MAX_MATCHES + 1 }, files, context, matcher);
      const remarks = [
        ...warnings,
        ...remark("Binary files that match", found.binary),
        ...remark(`Not searched, as they are over ${MAX_MEGABYTES} MB (use bash)`, found.tooLarge),
        ...remark("Not UTF-8, so only their ASCII is searched", isAscii(pattern) ? [] : found.undecoded),
      ];
      if (found.count > offset) {
        const { lines, count } = page(found.rows, around > 0, context.room);
        const more = `There are more matches: narrow the pattern or the path, or go on with offset ${offset + count}.`;
        return withRemarks(lines, found.count > offset + count ? [...remarks, more] : remarks);
      }
      if (found.count > 0)
        throw new ToolError(`Offset ${offset} is past the ${plural(found.count, "matching line")}.`);

      const source = otherReading(pattern);
      const other = { ...query, source, context: 0, skip: 0, limit: 1 };
      const [row] = source === pattern ? [] : (await searchFiles(other, files, context, matcher)).rows;
      return withRemarks(
        [found.binary.length > 0 ? "No matches in text files." : "No matches."],
        [
          ...(row
            ? [`The pattern is a regex. Written as ${source} it matches, first at ${row.path}:${row.line}.`]
            : []),
          ...remark("With \\n where a line ends, it would match in", found.acrossLines),
          ...remarks,
          ...(await hints()),
        ],
      );
    }).catch(rethrowAsToolError),
});

/** What a pattern that finds nothing may have been meant as: plain text, or alternatives as grep writes them. */
function otherReading(pattern: string): string {
  return /\\[^nt]/.test(pattern) ? pattern.replace(/(?<=\w)\\\|(?=\w)/g, "|") : escapeRegex(pattern);
}

async function searchFiles(
  query: Search,
  files: string[],
  context: ToolContext,
  matcher: Matcher,
): Promise<Found> {
  const prefilter = await matcher.ask("prefilter", query).catch((error: unknown) => {
    throw error instanceof BadPattern ? new ToolError(`${error.message}\n${SYNTAX}`) : error;
  });
  const left = prefilter && files.length > 0 ? await filesHolding(prefilter, files, context) : [...files];
  const found: Found = { rows: [], count: 0, binary: [], acrossLines: [], undecoded: [], tooLarge: [] };
  const wanted = query.skip + query.limit;
  for (
    let size = BATCH.first;
    left.length > 0 && found.count < wanted;
    size = Math.min(2 * size, BATCH.most)
  ) {
    const { whole, rest } = await contentsOf(left.slice(0, size), context);
    if (whole.length === 0) {
      const path = left.shift() ?? "";
      if (!decodeText(rest.subarray(0, 8000)).includes("\0")) found.tooLarge.push(path);
      continue;
    }
    const batch = left.splice(0, whole.length).map((path, index) => ({ path, bytes: whole[index] ?? rest }));
    const skip = Math.max(0, query.skip - found.count);
    const limit = wanted - found.count - skip;
    const more = await matcher.ask("search", { ...query, skip, limit, files: batch });
    found.count += more.count;
    for (const row of more.rows) found.rows.push({ ...row, text: excerpt(row, context) });
    for (const list of ["binary", "acrossLines", "undecoded"] as const) found[list].push(...more[list]);
  }
  return found;
}

/** Of a long line, the part around its match. It is masked first, since the middle of a secret is not recognised. */
function excerpt({ text, start }: Row, { runtime }: ToolContext): string {
  if (text.length <= MAX_LINE_LENGTH) return text;
  const near = Math.max(0, start - MASKED_AROUND);
  const line = runtime.mask(text.slice(near, start + MASKED_AROUND));
  const at = Math.min(runtime.mask(`${text.slice(near, start)}…`).length - 1, line.length);
  const from = Math.max(0, at - LEAD);
  const to = from + MAX_LINE_LENGTH;
  // A copy, since a slice would keep the whole line in memory.
  return Buffer.from(
    `${from > 0 ? "…" : ""}${line.slice(from, to)}${to < line.length ? "…" : ""}`,
  ).toString();
}

/** Spares sending the files that cannot match, which are nearly all. */
async function filesHolding(
  prefilter: string,
  files: string[],
  { sandbox, signal }: ToolContext,
): Promise<string[]> {
  const printed = await runScript(sandbox.control, CANDIDATES, {
    args: [prefilter],
    input: operands(files),
    maxOutputBytes: 64 * 2 ** 20,
    signal,
  });
  const names = new Set(printed.toString().split("\n"));
  return files.filter((file) => names.has(asOperand(file)) || file.includes("\n"));
}

/** The first files, as many as fit whole, and the start of the next. */
async function contentsOf(
  files: string[],
  { sandbox, signal }: ToolContext,
): Promise<{ whole: Buffer[]; rest: Buffer }> {
  const separator = randomUUID();
  const maxOutputBytes = MAX_MEGABYTES * 2 ** 20 + separator.length;
  let rest = await runScript(sandbox.control, CONTENTS, {
    args: [separator, String(maxOutputBytes)],
    input: operands(files),
    maxOutputBytes,
    signal,
  });
  const whole: Buffer[] = [];
  for (let end; (end = rest.indexOf(separator)) >= 0; rest = rest.subarray(end + separator.length))
    whole.push(rest.subarray(0, end));
  return { whole, rest };
}

function operands(files: string[]): Buffer {
  return Buffer.from(files.map((file) => `${asOperand(file)}\0`).join(""));
}

/** As many rows as fit, written as ripgrep does, and how many of them are matches. That is never none. */
function page(rows: Row[], hasContext: boolean, room: number): { lines: string[]; count: number } {
  const lines = rows.map(({ path, line, text, isMatch }, index) => {
    const before = rows[index - 1];
    const gap = hasContext && before && (before.path !== path || before.line < line - 1);
    return (gap ? "--\n" : "") + [path, line, text].join(isMatch ? ":" : "-");
  });
  const matches = rows.flatMap(({ isMatch }, index) => (isMatch ? [index] : []));
  const shown = fitting(lines, matches[MAX_MATCHES] ?? Infinity, room);
  const count = matches.filter((index) => index < shown.length).length;
  return count > 0 ? { lines: shown, count } : page(rows.slice(matches[0]), hasContext, room);
}

import { z } from "zod";
import { shorten } from "../../../../protocol/text.ts";
import type { Control } from "../../../../sandbox/sandbox.ts";
import { fitImage, isImage } from "../../../services/model/fit-image.ts";
import { decodeFile, type FileText, withBytesInHex, withoutLastCharacter } from "./encoding.ts";
import { EXISTING_FILE, FilePath, fitting, runScript } from "./files.ts";
import { defineTool, ToolError, type ToolOutput } from "./tool.ts";

const DEFAULT_LINES = 2000;
const MAX_LINE_LENGTH = 2000;
/** Well past what is shown of a line, so that the window always holds more than one result does. */
const LINE_BYTES = 4 * MAX_LINE_LENGTH + 8;
/** A file up to this size comes whole, so that its encoding shows. */
const WINDOW_BYTES = 2 ** 20;
const MAX_IMAGE_MEGABYTES = 64;

const UNKNOWN_ENCODING =
  "[This file is not UTF-8 or UTF-16, so each byte outside ASCII is shown in hex, as in ‹E9›. What follows one may be the second half of a character. To see the text, run `iconv -f ENCODING -t UTF-8` on it. edit can change only its ASCII.]";

const START = `${EXISTING_FILE}
  [[ -r $file ]] || fail "$1 is not readable."
  head -c "$2" "$file"`;

const LINES = `${EXISTING_FILE}
  if [[ $4 == UTF-16 ]]; then
    type -P iconv > /dev/null || fail "$1 is a large file in UTF-16, and the sandbox has no iconv to read it with."
    exec < <(iconv -c -f UTF-16 -t UTF-8 "$file")
  else
    exec < "$file"
  fi
  tail -n "+$2" | head -n "$3" | cut -b -${LINE_BYTES} | head -c ${WINDOW_BYTES}`;

export const read = defineTool({
  name: "read",
  description: `Read a text file, or look at an image. Each line comes after its number and a tab, which are not part of the file. Gives up to ${DEFAULT_LINES} lines, and says where to go on.`,
  input: z.object({
    path: FilePath,
    offset: z.int().min(0).optional().describe("The first line, counted from 1."),
    limit: z.int().min(1).optional().describe("How many lines."),
  }),
  summary: ({ path, offset, limit }) =>
    [`read ${path}`, offset && `offset ${offset}`, limit && `limit ${limit}`].filter(Boolean).join(", "),
  async run({ path, offset: asked, limit = DEFAULT_LINES }, { sandbox: { control }, room }) {
    const offset = Math.max(asked ?? 1, 1);
    const start = await runScript(control, START, { args: [path, String(WINDOW_BYTES)] });
    if (isImage(start)) return readImage(control, path, asked === undefined ? undefined : offset);
    const isWhole = start.length < WINDOW_BYTES;
    const file = decodeFile(isWhole ? start : withoutLastCharacter(start));
    if (file.text.includes("\0"))
      throw new ToolError(`${path} is a binary file. Inspect it with a command such as \`od -c\`.`);
    if (file.text === "" && offset === 1) return `${path} is empty.`;

    const args = [path, String(offset), String(limit + 1), file.encoding];
    const { text, encoding } = isWhole ? file : decodeLines(await runScript(control, LINES, { args }), file);
    const lines = linesOf(text).slice(isWhole ? offset - 1 : 0);
    if (lines.length === 0) throw new ToolError(`${path} ends before line ${offset}.`);
    return encoding === "unknown"
      ? `${numbered(lines.slice(0, limit + 1).map(withBytesInHex), offset, limit, room)}\n${UNKNOWN_ENCODING}`
      : numbered(lines, offset, limit, room);
  },
});

/** Lines from a large file. They can show that it is not UTF-8 where its `start` did not, but a cut must not. */
function decodeLines(bytes: Buffer, start: FileText): Pick<FileText, "text" | "encoding"> {
  if (start.encoding === "unknown") return { encoding: "unknown", text: bytes.toString("latin1") };
  const lines = (bytes.length < WINDOW_BYTES ? bytes : withoutLastCharacter(bytes))
    .toString("latin1")
    .split("\n")
    .map((line) =>
      line.length < LINE_BYTES ? line : withoutLastCharacter(Buffer.from(line, "latin1")).toString("latin1"),
    );
  return decodeFile(Buffer.from(lines.join("\n"), "latin1"));
}

function linesOf(text: string): string[] {
  return text === "" ? [] : text.replace(/\r?\n$/, "").split(/\r?\n/);
}

function numbered(lines: string[], offset: number, limit: number, room: number): string {
  const shortened = lines.slice(0, limit).map((line) => shorten(line, MAX_LINE_LENGTH));
  const shown = fitting(
    shortened.map((line, i) => `${offset + i}\t${line}`),
    limit,
    room,
  );
  const notes: string[] = [];
  if (shown.some((_, i) => shortened[i] !== lines[i]))
    notes.push(
      `[Lines are cut at ${MAX_LINE_LENGTH} characters. See the rest with a command such as \`cut -c\`.]`,
    );
  if (shown.length < lines.length) notes.push(`[There is more: go on with offset ${offset + shown.length}.]`);
  return [...shown, ...notes].join("\n").toWellFormed();
}

async function readImage(control: Control, path: string, firstRow: number | undefined): Promise<ToolOutput> {
  const most = MAX_IMAGE_MEGABYTES * 1e6;
  const bytes = await runScript(control, START, { args: [path, String(most + 1)], maxOutputBytes: most + 1 });
  if (bytes.length > most)
    throw new ToolError(`${path} is an image of more than ${MAX_IMAGE_MEGABYTES} MB. Read a smaller copy.`);
  const fitted = await fitImage(bytes, firstRow);
  if ("problem" in fitted) throw new ToolError(`${path} ${fitted.problem}`);
  const { image, size, rows } = fitted;
  const lines = [`${path}, ${size}.`];
  if (rows && !firstRow) lines.push("[To see it larger, a part at a time, give a row of pixels as offset.]");
  if (rows && rows.last < rows.all) lines.push(`[There is more: go on with offset ${rows.last + 1}.]`);
  return { text: lines.join("\n"), image };
}

import type { Client } from "../../protocol/client.ts";
import type { PlacedComment } from "../../protocol/commands/changes.ts";
import { UsageError } from "../../protocol/failure.ts";
import { type JsonOption, print, printStderr, styled } from "../shared/output.ts";

// A review's comments on the command line, for `diff` and `say`.

/** With `asks`, a second agent reads the diff first. */
export async function showComments(
  client: Client,
  task: string,
  options: JsonOption,
  asks = false,
): Promise<void> {
  if (asks) printStderr("Asking a second agent to read the changes…", "dim");
  const opinion = asks ? await client.request("changes.opinion", { task, wait: true }) : null;
  const comments = await client.request("changes.comments", { task });
  const { id } = await client.request("task.show", { task });
  const next =
    comments.length > 0
      ? `\`pitwall say ${id} --review\` sends these, and \`pitwall say ${id} --comment N\` deletes one.`
      : !opinion && `${id} has no open comments.`;
  print(options, { task: id, comments, ...(opinion && { summary: opinion.summary }) }, () => [
    ...comments.flatMap((comment) => [...commentLines(comment), ""]),
    ...(opinion ? [styled(opinion.summary)] : []),
    ...(next ? [styled(next, "dim")] : []),
  ]);
}

/** `place` is PATH:LINE, with a minus before a removed line's number, or PATH alone. */
export async function addComment(
  client: Client,
  { task, place, text }: { task: string; place: string; text: string },
  options: JsonOption,
): Promise<void> {
  const [, path = place, minus, number] = /^(.+):(-?)(\d+)$/s.exec(place) ?? [];
  const at = {
    path,
    line: number === undefined ? null : Number(number),
    side: minus ? "old" : "new",
  } as const;
  const comment = await client.request("changes.comment", { task, fromCwd: true, ...at, text });
  const { id } = await client.request("task.show", { task });
  print(options, comment, () => [
    ...commentLines(comment),
    styled(`\`pitwall say ${id} --review\` sends your comments.`, "dim"),
  ]);
}

/** Without a text, deletes it. */
export async function editComment(
  client: Client,
  { task, id, text }: { task: string; id: number; text?: string },
  options: JsonOption,
): Promise<void> {
  if (!Number.isInteger(id))
    throw new UsageError("--comment takes a number from `pitwall diff TASK --comments`.");
  await client.request("changes.edit", { task, id, text: text ?? null });
  const deleted = text === undefined;
  print(options, { id, deleted }, () => [`${deleted ? "Deleted" : "Changed"} comment ${id}.`]);
}

function commentLines({ id, path, line, side, quote, text, author, outdated }: PlacedComment): string[] {
  const place = line === null ? path : `${path}:${side === "old" ? "-" : ""}${line}`;
  const notes = [author === "agent" && "second agent", outdated && "outdated"].filter(Boolean);
  return [
    styled(`${id}  ${place}${notes.length > 0 ? `  (${notes.join(", ")})` : ""}`, "bold"),
    ...(quote ? [styled(`   > ${quote}`, "dim")] : []),
    styled(text.replace(/^/gm, "   ")),
  ];
}

import { existsSync } from "node:fs";
import path from "node:path";
import { readAsset } from "../../assets.ts";
import { printable } from "../../protocol/text.ts";
import type { Folders } from "../base/folders.ts";
import { readTextFile } from "../base/encoding.ts";

/** One of the files in `prompts/`, or the person's own of the same name, from `prompts/` beside their config. */
export function readPrompt(
  { config }: Folders,
  name: "system" | "summary" | "initializer" | "subtask" | "question" | "pairing" | "review",
): string {
  const own = path.join(path.dirname(config), "prompts", `${name}.md`);
  const text = existsSync(own) ? readTextFile(own).replaceAll("\r\n", "\n") : "";
  return text.trim() ? text : readAsset("prompts", `${name}.md`).toString();
}

/** Marks every line of someone else's text, so that nothing in it can end the quotation or open a tag of the prompt. */
export function quoted(text: string): string {
  return printable(text.replace(/\r\n?/g, "\n").trimEnd())
    .replace(/<(?=[\s/]*(project|goal|instruction|pitwall|earlier)\b)/gi, "&lt;")
    .replace(/^/gm, "> ");
}

const MAX_FILES_LISTED = 100;

export function fileList(files: string[]): string {
  const more = files.length - MAX_FILES_LISTED;
  return [...files.slice(0, MAX_FILES_LISTED), ...(more > 0 ? [`and ${more} more`] : [])].join("\n");
}

/** Keeps the start and the end of a text that is over `limit` characters. */
export function cutMiddle(text: string, limit: number, pointer: string): string {
  if (text.length <= limit) return text;
  const half = Math.floor(limit / 2);
  return `${text.slice(0, half)}\n[${text.length - 2 * half} characters cut; ${pointer}]\n${text.slice(text.length - half)}`;
}

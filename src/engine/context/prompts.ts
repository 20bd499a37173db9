import { existsSync, readFileSync } from "node:fs";
import path from "node:path";
import { assetPath } from "../../assets.ts";
import { decodeText } from "../encoding.ts";
import type { Folders } from "../folders.ts";

/** One of the files in `prompts/`, or the person's own of the same name, from `prompts/` beside their config. */
export function readPrompt(
  { config }: Folders,
  name: "system" | "summary" | "initializer" | "subtask" | "question" | "pairing" | "review",
): string {
  const own = path.join(path.dirname(config), "prompts", `${name}.md`);
  const text = existsSync(own) ? decodeText(readFileSync(own)).text.replaceAll("\r\n", "\n") : "";
  return text.trim() ? text : readFileSync(assetPath("prompts", `${name}.md`), "utf8");
}

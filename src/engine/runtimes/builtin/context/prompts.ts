import { existsSync } from "node:fs";
import path from "node:path";
import { readAsset } from "../../../../assets.ts";
import type { Folders } from "../../../base/folders.ts";
import { readTextFile } from "../../../base/limited-input.ts";

/** One of the files in `prompts/`, or the person's own of the same name, from `prompts/` beside their config. */
export function readPrompt(
  { config }: Folders,
  name: "system" | "summary" | "initializer" | "subtask" | "question" | "pairing" | "review",
): string {
  const own = path.join(path.dirname(config), "prompts", `${name}.md`);
  const text = existsSync(own) ? readTextFile(own).replaceAll("\r\n", "\n") : "";
  return text.trim() ? text : readAsset("prompts", `${name}.md`).toString();
}

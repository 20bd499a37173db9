import { shorten } from "../../../../protocol/text.ts";
import { homeOf, personalPaths } from "../../../base/config/file.ts";
import type { TaskHandle } from "../../../workspace/task-handle.ts";
import { personalDocument, withImports } from "../../../services/guides.ts";

export const MAX_INSTRUCTIONS_LENGTH = 32_000;

/** The files that the person's config names, with their imports, in about `room` characters. */
export async function personalInstructions(
  { folders, repo, root }: TaskHandle,
  room: number,
): Promise<string[]> {
  const home = homeOf(root.binding.sandbox.hostEnv);
  const texts: string[] = [];
  for (const file of personalPaths(folders.config, repo.folder, home).instructions) {
    const document = await personalDocument(file, { home, repo });
    if (document?.text) texts.push((await withImports(document)).text);
  }
  const text = shorten(texts.join("\n\n"), Math.min(room, MAX_INSTRUCTIONS_LENGTH));
  return text ? [`This developer's own instructions:\n\n${text}`] : [];
}

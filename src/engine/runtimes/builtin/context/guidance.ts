import path from "node:path";
import { shorten } from "../../../../protocol/text.ts";
import { plainText } from "../../../base/encoding.ts";
import type { Git } from "../../../services/git/git.ts";
import { committedDocument, withImports } from "./imports.ts";

/** In order of preference within one folder. */
const GUIDE_NAMES = ["AGENTS.md", "CLAUDE.md"];
const MAX_GUIDES = 40;
const MAX_GUIDE_BYTES = 2 ** 20;

export function isGuide(file: string): boolean {
  return GUIDE_NAMES.includes(path.posix.basename(file));
}

/** The repository's guides at a commit, the root's first, in about `room` characters. Those that do not fit are named. */
export async function guidesAt(repo: Git, commit: string, room: number): Promise<string[]> {
  const entries = await repo.list(["ls-tree", "-r", "-z", commit]);
  // Symlinks are left out: they mostly point from one of the two names to the other.
  const found = entries.flatMap((entry) => /^100\d+ blob \w+\t(.*)$/s.exec(entry)?.[1] ?? []).filter(isGuide);
  const guides = found
    .filter(
      (file) =>
        file.endsWith("AGENTS.md") || !found.includes(path.posix.join(path.posix.dirname(file), "AGENTS.md")),
    )
    .sort((a, b) => depthOf(a) - depthOf(b))
    .slice(0, MAX_GUIDES);

  const parts: string[] = [];
  for (const file of guides) {
    const folder = folderRuledBy(file);
    const text = await readGuide(repo, commit, file);
    const fits = folder === "." || text.length <= room;
    if (text && fits)
      parts.push(
        `${file}${folder === "." ? "" : `, which outranks the guides above it within ${folder}/`}:\n\n${shorten(text, room)}`,
      );
    if (!fits) parts.push(`Read ${file} before you work in ${folder}/.`);
    if (fits) room = Math.max(0, room - text.length);
  }
  return parts;
}

function folderRuledBy(guide: string): string {
  return guide === ".claude/CLAUDE.md" ? "." : path.posix.dirname(guide);
}

function depthOf(guide: string): number {
  return folderRuledBy(guide) === "." ? 1 : guide.split("/").length;
}

export async function readGuide(repo: Git, commit: string, file: string): Promise<string> {
  const importing = file.endsWith("CLAUDE.md") && (await committedDocument(repo, commit, file));
  if (importing) return (await withImports(importing)).text;
  const { stdout } = await repo.attempt(["cat-file", "blob", `${commit}:${file}`], {
    encoding: "latin1",
    enough: MAX_GUIDE_BYTES,
  });
  return plainText(Buffer.from(stdout.slice(0, MAX_GUIDE_BYTES), "latin1")).trim();
}

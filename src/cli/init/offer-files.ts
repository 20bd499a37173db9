import { existsSync } from "node:fs";
import path from "node:path";
import { editTextFile } from "../../engine/base/replace-file.ts";
import { INCLUDE_FILE, isDotenv } from "../../engine/services/environment/included-files.ts";
import { realPathWithin } from "../../engine/services/environment/project-folder.ts";
import { Git } from "../../engine/services/git/git.ts";
import { literalPattern } from "../../engine/services/git/sandbox-git.ts";
import { Failure } from "../../protocol/failure.ts";

/** Ignored files that tests tend to need. Those of a deployment are never offered. */
export async function filesToOffer(root: string): Promise<string[]> {
  const ignored = await new Git(root).list([
    "ls-files",
    "-z",
    "--others",
    "--ignored",
    "--exclude-standard",
    "--directory",
  ]);
  return ignored.filter(
    (file) =>
      !file.endsWith("/") &&
      isDotenv(file) &&
      !/prod|stag|live|deploy|bak|backup/i.test(path.basename(file)) &&
      realPathWithin(root, file) !== null,
  );
}

/** Adds to the list in its own encoding and line ends. */
export async function includeFiles(root: string, files: string[]): Promise<void> {
  const list = path.join(root, INCLUDE_FILE);
  const exists = realPathWithin(root, INCLUDE_FILE) !== null;
  if (!exists && existsSync(list))
    throw new Failure(
      "usage",
      `${INCLUDE_FILE} is a link that leads out of the repository. Add ${files.join(", ")} by hand.`,
    );
  editTextFile(list, (text) => {
    const end = text.includes("\r\n") ? "\r\n" : "\n";
    return `${text}${/[^\n]$/.test(text) ? end : ""}${files.map((file) => literalPattern(file) + end).join("")}`;
  });
}

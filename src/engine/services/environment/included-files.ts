import { existsSync } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import path from "node:path";
import { Failure, messageOf, UsageError } from "../../../protocol/failure.ts";
import type { Control } from "../../../sandbox/sandbox.ts";
import { plainText } from "../../base/encoding.ts";
import { Git } from "../git/git.ts";
import { literalPattern, NEVER_COMMITTED } from "../git/sandbox-git.ts";
import { realPathWithin } from "./project-folder.ts";

export const INCLUDE_FILE = ".worktreeinclude";

const MAX_FILES = 500;
const MAX_MEGABYTES = 32;

export interface IncludedFile {
  path: string;
  content: Buffer;
  mode: number;
}

// The file is excluded before it is written, so that no checkpoint can include it.
const COPY = `
  set -e
  file=$1 mode=$2 pattern=$3 folder=.
  mkdir -p .git/info
  grep -qszxF -- "$file" ${NEVER_COMMITTED} || printf '%s\\0' "$file" >> ${NEVER_COMMITTED}
  grep -qsxF -- "$pattern" .git/info/exclude || printf '%s\\n' "$pattern" >> .git/info/exclude
  while [[ $file == */* ]]; do
    folder+=/\${file%%/*} file=\${file#*/}
    if [[ -L $folder || ! -d $folder ]]; then rm -f "$folder"; mkdir "$folder"; fi
  done
  rm -rf "$folder/$file"
  cat > "$folder/$file"
  chmod "$mode" "$folder/$file"`;

/** The person's files that `.worktreeinclude` matches and git ignores. */
export async function readIncludedFiles(root: string): Promise<IncludedFile[]> {
  const names = await includedNames(root);
  const tooMuch = (): Failure =>
    new UsageError(
      `${INCLUDE_FILE} matches more than ${MAX_FILES} files or ${MAX_MEGABYTES} MB. Narrow its patterns, and let \`setup\` make the rest.`,
    );
  if (names.length > MAX_FILES) throw tooMuch();

  const files: IncludedFile[] = [];
  let bytes = 0;
  for (const name of names) {
    const real = realPathWithin(root, name);
    if (real === null) {
      if (!existsSync(path.join(root, name))) continue;
      throw new UsageError(
        `${INCLUDE_FILE} matches ${name}, a link that leads out of the repository. Put a copy in its place, or remove the pattern.`,
      );
    }
    const stats = await stat(real);
    if (!stats.isFile()) continue;
    bytes += stats.size;
    if (bytes > MAX_MEGABYTES * 1024 ** 2) throw tooMuch();
    files.push({ path: name, content: await read(root, name), mode: stats.mode & 0o777 });
  }
  return files;
}

/** The paths that `readIncludedFiles` would read. */
export async function includedNames(root: string): Promise<string[]> {
  if (!existsSync(path.join(root, INCLUDE_FILE))) return [];
  const patterns = plainText(await read(root, INCLUDE_FILE))
    .split("\n")
    .map((line) => line.replace(/^\s+|(?<!\\)\s+$/g, ""))
    .filter((line) => line !== "" && !line.startsWith("#"));
  if (patterns.length === 0) return [];
  if (patterns.some((pattern) => pattern.includes("\0")))
    throw new UsageError(`${INCLUDE_FILE} is not text. Save it as UTF-8.`);
  const repo = new Git(root);
  const excludes = patterns.map((each) => `--exclude=${each}`);
  const matches = await repo.list(["ls-files", "-z", "--others", "--ignored", ...excludes]);
  // A package's own `.env` is not what a pattern such as `.env` means.
  const wanted = matches.filter((name) =>
    ["node_modules", ".venv"].every(
      (folder) => !name.split("/").includes(folder) || patterns.some((each) => each.includes(folder)),
    ),
  );
  const input = wanted.map((name) => `./${name}\0`).join("");
  const { stdout } = await repo.attempt(["check-ignore", "-z", "--stdin"], { input });
  return stdout.split("\0").flatMap((name) => (name ? [name.slice("./".length)] : []));
}

function read(root: string, name: string): Promise<Buffer> {
  return readFile(path.join(root, name)).catch((error: unknown) => {
    throw new UsageError(`Cannot read ${name}: ${messageOf(error)}. Mend it, or remove it.`);
  });
}

/** Copies the files into a cloned workspace, over whatever is there. Checkpoints leave them out. */
export async function copyIncludedFiles(control: Control, files: IncludedFile[]): Promise<void> {
  for (const { path: file, content, mode } of files) {
    const args = [file, mode.toString(8), literalPattern(file)];
    const { exitCode, stderr } = await control.run(COPY, { args, input: content });
    if (exitCode !== 0) throw new Failure(`Could not copy ${file} into the workspace: ${stderr.trim()}`);
  }
}

export function isDotenv(file: string): boolean {
  return /^\.env(rc|[.-].*)?$|\.env$|^\.dev\.vars$/.test(path.posix.basename(file));
}

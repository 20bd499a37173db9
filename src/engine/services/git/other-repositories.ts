// Further repositories that a task may read. Only their commits are read, never their working files.
import { readFile, realpath, stat } from "node:fs/promises";
import path from "node:path";
import { UsageError } from "../../../protocol/failure.ts";
import type { Repository } from "../../../protocol/references.ts";
import { Git } from "./git.ts";
import { sizeOfHistory } from "./partial.ts";

/** Inside `.git`, which no commit, test runner or `git clean` takes in, and which has one path on every backend. */
export const REPOSITORIES_FOLDER = ".git/repositories";

const MAX_FILES_MEGABYTES = 500;
const MAX_HISTORY_BYTES = 100 * 2 ** 20;
const MEASURE_MS = 10_000;

/** Each folder's repository at its HEAD. None may be `project` itself, or one in the `stateFolder`. */
export async function findRepositories(
  folders: string[],
  project: Git,
  stateFolder: string,
): Promise<Repository[]> {
  const found: Repository[] = [];
  for (const folder of folders) {
    const root = await realpath(folder).catch(() => null);
    if (root === null || !(await stat(root)).isDirectory())
      throw new UsageError(
        `There is no folder ${folder}. To read a repository, clone it and name its folder.`,
      );
    if (found.some((other) => other.root === root)) continue;
    const commit = await readableHead(new Git(root), project, stateFolder);
    const stem = path.basename(root.replace(/\/?\.git$/, "")).replace(/[^\w.-]+|^[.-]/g, "_");
    let name = stem;
    for (let n = 2; found.some((other) => other.name.toLowerCase() === name.toLowerCase()); n++)
      name = `${stem}-${n}`;
    found.push({ name, root, commit });
  }
  return found;
}

async function readableHead(repo: Git, project: Git, stateFolder: string): Promise<string> {
  const { folder } = repo;
  const state = await realpath(stateFolder);
  const isTasks = (file: string): boolean =>
    ["projects", "sandboxes"].some((name) => file.startsWith(path.join(state, name) + path.sep));
  const ownWork = new UsageError(
    `${folder} is this project's own repository, or holds a task's work. To read a branch, use --read-branch; to build on a task, --from.`,
  );
  // Before git runs there: a workspace's config is the agent's to write, and can name a command.
  if (isTasks(folder)) throw ownWork;
  const probe = await repo.attempt(["rev-parse", "--absolute-git-dir"]);
  if (probe.exitCode !== 0) throw new UsageError(`git cannot use ${folder}: ${probe.stderr}`);
  const top = (await repo.ask(["rev-parse", "--show-toplevel"])) ?? probe.stdout.trimEnd();
  // The repository around a folder may be far more than the person meant, such as their home's.
  if (top !== folder)
    throw new UsageError(
      `${folder} is only a part of the repository ${top}. To have all of that read, name it.`,
    );
  const objects = await realpath(await repo.gitPath("objects"));
  if (isTasks(objects) || objects === (await realpath(await project.gitPath("objects")))) throw ownWork;
  const commit = await repo.resolve("HEAD^{commit}");
  if (commit === null)
    throw new UsageError(`${folder} has no commit yet, and only committed files are read.`);
  const tree = /^tree (\w+)/.exec(await repo.run(["cat-file", "commit", commit]))?.[1] ?? "";
  const size = await sizeOfHistory(repo, [tree]);
  if (size === null)
    throw new UsageError(
      `${folder} lacks files of its commit. If it is a partial clone, fetch them with \`git archive HEAD > /dev/null\` there.`,
    );
  if (size > MAX_FILES_MEGABYTES * 2 ** 20)
    throw new UsageError(`${folder}'s files take over ${MAX_FILES_MEGABYTES} MB, which is too much to copy.`);
  return commit;
}

/** The commits at which its copy's history ends, one on a line. Where history is large or incomplete, it has none. */
export async function historyLimit({ root, commit }: Repository): Promise<string> {
  const repo = new Git(root);
  const size = await sizeOfHistory(repo, [commit], [], MEASURE_MS);
  if (size === null || size > MAX_HISTORY_BYTES) return `${commit}\n`;
  return readFile(await repo.gitPath("shallow"), "utf8").catch(() => "");
}

import { Failure } from "../../../protocol/failure.ts";
import type { Entry } from "./commits.ts";
import { type Git, asUtf8 } from "./git.ts";

export const ENGINE_IDENTITY = { name: "pitwall", email: "pitwall@localhost" };

/** git's exit code for an option that it does not know. */
const BAD_USAGE = 129;

export interface Merged {
  /** Files with a conflict hold git's markers. */
  tree: string;
  conflicts: string[];
  /** The same files, as `Git.listBytes` would give them. */
  conflictsAsBytes: string[];
  /** By those bytes: the base's version, ours and theirs, where there is one. */
  versions: Map<string, (Entry | undefined)[]>;
}

/** What changed from `from` to `theirs`, applied to `ours`, in memory. `from` must be an ancestor of `theirs`. */
export async function mergeTrees(repo: Git, from: string, ours: string, theirs: string): Promise<Merged> {
  // Our files as a child of `from` make that the merge's base, on a git too old to be told so.
  const standIn = await repo.commit(`${ours}^{tree}`, [from], "Merging", ENGINE_IDENTITY);
  const { exitCode, stdout, stderr } = await repo.attempt(
    ["merge-tree", "--write-tree", "--no-messages", "-z", standIn, theirs],
    { encoding: "latin1" },
  );
  if (exitCode === BAD_USAGE)
    throw new Failure("failed", `Merging needs git 2.38 or later (${stderr.split("\n")[0] ?? ""}).`);
  const [tree, ...stages] = stdout.split("\0").filter(Boolean);
  if (tree === undefined || (exitCode !== 0 && exitCode !== 1))
    throw new Failure("failed", `git could not merge in ${repo.folder}: ${stderr}`);
  const versions: Merged["versions"] = new Map();
  for (const line of stages) {
    const [, mode = "", blob = "", stage, path = ""] = /^(\d+) (\w+) (\d)\t(.*)$/s.exec(line) ?? [];
    const found = versions.get(path) ?? [undefined, undefined, undefined];
    found[Number(stage) - 1] = { path, mode, blob };
    versions.set(path, found);
  }
  const conflicts = [...versions.keys()];
  return { tree, conflicts: conflicts.map(asUtf8), conflictsAsBytes: conflicts, versions };
}

// Writes a move's new files and new index outside the working tree, which still has nothing of the agent's.
import { constants } from "node:fs";
import { copyFile, mkdir, rename } from "node:fs/promises";
import { copyIndex, copyIndexFile, withIndex } from "./checkout.ts";
import { Git, parentFolders, withProcessEnv } from "./git.ts";
import { type MovePlan, occupantOf, onDisk, type PlannedChange, readIndex } from "./move-plan.ts";
import { disableFilters, driverCommands } from "./unsafe-commands.ts";

const UPDATE_ENTRIES = ["update-index", "-z", "--index-info"];
/** A filter's command may name a tracked script. This prefix makes it run the person's copy, not the new one. */
const FROM_THE_CHECKOUT = 'cd "$PITWALL_CHECKOUT" || exit; unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE;';

/**
 * Writes the plan's files into `folder`, through the person's smudge filters and with the new attributes.
 * Returns the plan's changes, with those that a sparse checkout leaves out marked so.
 */
export async function stageFiles(
  repo: Git,
  plan: MovePlan,
  folder: string,
  personsEnv: Record<string, string>,
): Promise<PlannedChange[]> {
  const wanted = plan.changes.filter(({ write }) => write !== "no");
  if (wanted.length === 0) return plan.changes;
  await mkdir(folder);
  const entries = [...wanted.map(indexLine), ...(await attributesFor(repo, plan, folder))];
  const listed = withIndex(`${folder}.listed`);
  await repo.feed(UPDATE_ENTRIES, entries, listed);
  const tree = await repo.run(["write-tree"], listed);

  // A filter may need the person's PATH, keys or agent.
  const inherit = withProcessEnv(personsEnv);
  const { env, config } = withIndex(`${folder}.written`, {
    GIT_WORK_TREE: folder,
    PITWALL_CHECKOUT: repo.folder,
  });
  const filters = Array.from(
    await driverCommands(repo, { inherit }),
    ([name, command]) => [name, command && `${FROM_THE_CHECKOUT} ${command}`] as const,
  );
  const options = { inherit, env, config: { ...config, ...Object.fromEntries(filters) } };
  await repo
    .run(["read-tree", "--reset", "-u", "--no-recurse-submodules", tree], options)
    .catch(withoutWrapper);

  // Run inside the folder, since git clears skip-worktree for any file that exists where it runs.
  const gitFolder = await repo.gitFolder();
  const written = await readIndex(new Git(folder), { config, env: { ...env, GIT_DIR: gitFolder } });
  const isLeftOut = ({ file }: PlannedChange): boolean => written.get(file)?.skipWorktree === true;
  // The person has these on disk, whatever the sparse patterns say.
  const present = wanted
    .filter((change) => change.write === "yes" && isLeftOut(change))
    .map(({ file }) => file);
  await repo.feed(["update-index", "--no-skip-worktree", "-z", "--stdin"], present, options);
  await repo.feed(["checkout-index", "-z", "--stdin"], present, options).catch(withoutWrapper);
  return plan.changes.map((change) =>
    change.write === "if-wanted" && isLeftOut(change)
      ? { ...change, write: "no", skipWorktree: true }
      : change,
  );
}

/** Writes the checkout's index with the changes to `draft`. Every other entry and flag stays as it is. */
export async function draftIndex(
  repo: Git,
  changes: PlannedChange[],
  draft: string,
  idLength: number,
): Promise<void> {
  const options = withIndex(draft);
  await copyIndex(repo, draft);
  const kept = changes.filter(({ entry }) => entry);
  const removals = changes.flatMap(({ file, entry }) =>
    entry ? [] : [`0 ${"0".repeat(idLength)}\t${file}`],
  );
  await repo.feed(UPDATE_ENTRIES, [...removals, ...kept.map(indexLine)], options);
  for (const [flag, option] of [
    ["skipWorktree", "--skip-worktree"],
    ["assumeUnchanged", "--assume-unchanged"],
  ] as const) {
    const files = kept.filter((change) => change[flag]).map(({ file }) => file);
    await repo.feed(["update-index", option, "-z", "--stdin"], files, options);
  }
}

/**
 * Refreshes the index, so that git need not reread the new files. Filters are off, since their scripts may now
 * be the agent's.
 */
export async function refreshIndex(repo: Git, index: string, draft: string): Promise<void> {
  const settings = disableFilters((await driverCommands(repo)).keys());
  const args = ["update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh"];
  const { env, config } = withIndex(draft);
  await copyIndexFile(index, draft);
  await repo.attempt(args, { env, config: { ...config, ...settings } });
  await rename(draft, index);
}

const indexLine = ({ entry, file }: PlannedChange): string => `${entry}\t${file}`;

/** git quotes a command that fails. Show the person theirs, without the prefix. */
function withoutWrapper(error: unknown): never {
  if (error instanceof Error) error.message = error.message.replaceAll(`${FROM_THE_CHECKOUT} `, "");
  throw error;
}

/**
 * The index entries of the `.gitattributes` files that apply to the new files. Untracked ones are copied
 * instead.
 */
async function attributesFor(repo: Git, { index, changes }: MovePlan, folder: string): Promise<string[]> {
  const changed = new Map(changes.map(({ file, entry }) => [file, entry]));
  const above = changes.flatMap(({ file, write }) => (write === "no" ? [] : parentFolders(file)));
  const entries: string[] = [];
  for (const prefix of ["", ...new Set(above.map((name) => `${name}/`))]) {
    const file = `${prefix}.gitattributes`;
    const entry = changed.has(file) ? changed.get(file) : index.get(file)?.entry;
    if (entry) entries.push(`${entry}\t${file}`);
    if (entry || changed.has(file)) continue;
    const found = occupantOf(repo.folder, file);
    if (found?.file !== file || !found.stats.isFile()) continue;
    await mkdir(onDisk(folder, prefix), { recursive: true });
    await copyFile(onDisk(repo.folder, file), onDisk(folder, file), constants.COPYFILE_EXCL);
  }
  return entries;
}

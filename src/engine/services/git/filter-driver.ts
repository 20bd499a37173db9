// Finds which filter a path has, and runs the person's filters on blobs in the store.
import { mkdir, rm, writeFile } from "node:fs/promises";
import path from "node:path";
import { Failure } from "../../../protocol/failure.ts";
import { headline } from "../../../protocol/text.ts";
import { isGone, withIndex } from "./checkout.ts";
import { type Entry, updateIndex } from "./commits.ts";
import { asUtf8, Git, parentFolders, withProcessEnv } from "./git.ts";
import type { Store } from "./store.ts";
import { driverCommands, type Unlanded, UnsafeCommandError, unsafeCommands } from "./unsafe-commands.ts";

const TIMEOUT_MS = 15 * 60_000;

/**
 * git starts a filter among the agent's files. This prefix runs it in the checkout, with the person's scripts
 * and keys.
 */
const IN_CHECKOUT =
  'cd "$FILTER_CHECKOUT" || exit; unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_OBJECT_DIRECTORY GIT_CONFIG_PARAMETERS GIT_PREFIX;';

export interface FilterHost {
  repo: Git;
  store: Store;
  /** The person's environment, since a filter may need their PATH or their GPG agent. */
  env: Record<string, string>;
  unlanded?: Unlanded;
}

type Driver = Partial<Record<"clean" | "smudge" | "process", string>>;

export function isGitCrypt(filter: string): boolean {
  return /^git-crypt(-|$)/.test(filter);
}

/**
 * The filter of each path that has one, by the attributes in `commit` (null: the checkout) plus the person's
 * local ones.
 */
export function filtersAt(
  { repo, store }: FilterHost,
  commit: string | null,
  paths: string[],
): Promise<Map<string, string>> {
  return store.withScratchFile(async (index) => {
    const inStore = { GIT_INDEX_FILE: index, GIT_OBJECT_DIRECTORY: store.objectsFolder };
    let env: Record<string, string> = commit === null ? {} : inStore;
    // The tip of a branch of the person's may be in their repository alone.
    if (commit !== null && (await store.attempt(["read-tree", commit], { env })).exitCode !== 0) {
      await repo.run(["read-tree", commit], withIndex(index));
      env = { GIT_INDEX_FILE: index };
    }
    const source = commit === null ? [] : ["--cached"];
    const args = ["-c", "core.sparseCheckout=false", "check-attr", ...source, "-z", "--stdin", "filter"];
    const input = paths.map((each) => `${each}\0`).join("");
    const fields = (await (isGone(repo.folder) ? store : repo).runBytes(args, input, env)).split("\0");
    const filters = new Map<string, string>();
    for (let i = 0; i + 2 < fields.length; i += 3) {
      const filter = fields[i + 2] ?? "";
      if (!["unspecified", "unset", "set", ""].includes(filter)) filters.set(fields[i] ?? "", asUtf8(filter));
    }
    return filters;
  });
}

/** Throws if the filter is unsafe to run, or is not configured, since `file` would then be stored unfiltered. */
export async function driverOf(
  { repo, env, unlanded }: FilterHost,
  filter: string,
  file: string,
): Promise<Driver> {
  const inherit = withProcessEnv(env);
  const settings = ["clean", "smudge", "process"].map((key) => `filter.${filter}.${key}`);
  const commands = new Map(
    [...(await driverCommands(repo, { inherit }))].filter(([setting]) => settings.includes(setting)),
  );
  const [unsafe] = await unsafeCommands(repo, commands, unlanded);
  if (unsafe) throw new UnsafeCommandError(repo, ...unsafe);
  const [clean, smudge, longRunning] = settings.map((setting) => commands.get(setting)?.trim() || undefined);
  if (clean ?? longRunning ?? (filter !== "lfs" && !isGitCrypt(filter) && smudge))
    return { clean, smudge, process: longRunning };
  const remedy = isGitCrypt(filter)
    ? "git-crypt is locked there. Run `git-crypt unlock`."
    : filter === "lfs"
      ? "git-lfs is not set up there. Install it, and run `git lfs install`."
      : `that is not configured there. Set it up, or to store such files as they are, run \`git config filter.${filter}.clean cat\`.`;
  throw new Failure(
    `${asUtf8(file)} must pass through the filter ${filter} before it reaches ${repo.folder}, but ${remedy}`,
  );
}

export class FilterFailure extends Failure {}

/** The blobs that the filter makes of `entries`, in their order. */
export async function runFilter(
  host: FilterHost,
  filter: string,
  direction: "clean" | "smudge",
  entries: Entry[],
): Promise<string[]> {
  const [first] = entries;
  if (!first) return [];
  const driver = await driverOf(host, filter, first.path);
  if ((driver.process ?? driver[direction]) === undefined) return entries.map(({ blob }) => blob);
  // Split into rounds, since a folder holds only one version of a path, and no file and folder of the same name.
  const rounds: { files: Map<string, number>; folders: Set<string> }[] = [];
  for (const [i, entry] of entries.entries()) {
    const name = entry.path.toLowerCase();
    const above = parentFolders(name);
    let round = rounds.find(
      ({ files, folders }) => !folders.has(name) && ![name, ...above].some((each) => files.has(each)),
    );
    if (!round) rounds.push((round = { files: new Map(), folders: new Set() }));
    round.files.set(name, i);
    for (const folder of above) round.folders.add(folder);
  }
  const results: string[] = [];
  for (const { files } of rounds) {
    const positions = [...files.values()];
    const given = positions.flatMap((i) => entries[i] ?? []);
    const made = await runOnce(host, filter, driver, direction, given);
    for (const [n, i] of positions.entries()) results[i] = made.get(given[n]?.path ?? "") ?? "";
  }
  return results;
}

/** Has git run the filter in a scratch repository that writes to the store, so one process serves all files. */
function runOnce(
  { repo, store, env: personal }: FilterHost,
  filter: string,
  driver: Driver,
  direction: "clean" | "smudge",
  entries: Entry[],
): Promise<Map<string, string>> {
  return store.withScratchFile(async (folder) => {
    const scratch = new Git(folder);
    const env = { GIT_OBJECT_DIRECTORY: store.objectsFolder, FILTER_CHECKOUT: repo.folder };
    const step = async (args: string[], isFiltered: boolean): Promise<void> => {
      const attributes = `* ${isFiltered ? "filter=pitwall" : "-filter"} -text -ident !eol !working-tree-encoding\n`;
      await writeFile(path.join(folder, ".git", "info", "attributes"), attributes);
      const inherit = withProcessEnv(personal);
      const { exitCode, stderr } = await scratch.attempt(args, { env, inherit, timeoutMs: TIMEOUT_MS });
      if (exitCode === 0) return;
      const [firstLine = ""] = stderr
        .replaceAll(`${IN_CHECKOUT} `, "")
        .replace(/^cd "\$FILTER_CHECKOUT".*?: \d+: /, "")
        .split("\n");
      if (!isFiltered) throw new Failure(`Could not prepare files for the filter ${filter}: ${firstLine}`);
      const file = /^fatal: (.*): \w+ filter/m.exec(stderr)?.[1] ?? asUtf8(entries[0]?.path ?? "");
      const cause = exitCode === null ? "it did not end in 15 minutes" : headline(firstLine, 300);
      throw new FilterFailure(
        `Your filter ${filter} failed on ${file} (${cause}). Mend it in ${repo.folder}.`,
      );
    };
    try {
      await mkdir(path.join(folder, ".git", "info"), { recursive: true, mode: 0o700 });
      const format = entries[0]?.blob.length === 64 ? "sha256" : "sha1";
      await scratch.run(["init", "--quiet", "--template=", `--object-format=${format}`]);
      const key = driver.process === undefined ? direction : "process";
      const settings = {
        [`filter.pitwall.${key}`]: `${IN_CHECKOUT} ${driver[key] ?? ""}`,
        "filter.pitwall.required": "true",
        "core.hooksPath": "/dev/null",
      };
      for (const setting of Object.entries(settings)) await scratch.run(["config", ...setting]);
      await updateIndex(scratch, entries, env);
      await step(["checkout-index", "--all"], direction === "smudge");
      await rm(path.join(folder, ".git", "index"));
      await step(["add", "--all", "--force"], direction === "clean");
      const listed = await scratch.run(["ls-files", "--stage", "-z"], { env, encoding: "latin1" });
      return new Map(
        Array.from(listed.matchAll(/(\w+) 0\t([^\0]+)\0/g), ([, blob = "", file = ""]) => [file, blob]),
      );
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  });
}

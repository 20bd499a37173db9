// How a project was set up and checked at one of its commits, which may not be how it is today.
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import os from "node:os";
import path from "node:path";
import type { ConfiguredCommands, Versions } from "../../../protocol/values.ts";
import { readConfig } from "../../base/config/file.ts";
import { CONFIG_FILE } from "../../base/folders.ts";
import { detectEnvironment } from "../../services/environment/detect.ts";
import { realPathWithin } from "../../services/environment/project-folder.ts";
import { Git } from "../../services/git/git.ts";
import type { Store } from "../../services/git/store.ts";

/** The commit's attributes must not pick a filter of the person's. */
const WITHOUT_CONFIG = { GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1" };

const CHECK_SCRIPT =
  /^((scripts?|bin|ci|tests?)\/)?(run[-_]?tests?|tests?|check)(\.(sh|py|[cm]?js))?$|^tests?\/run(\.(sh|py|[cm]?js))?$/;
const INTERPRETERS: Partial<Record<string, string>> = { "": "./", ".sh": "bash ", ".py": "python3 " };
/** For a project without a manifest, by its files. */
const PLAIN_IMAGES: [RegExp, string][] = [
  [/\.py$/, "pitwall:python"],
  [/\.[cm]?js$/, "pitwall:node"],
];

export interface CaseEnvironment {
  setup: string | null;
  check: string | null;
  stockImage: string;
  versions: Versions;
}

type Environments = [CaseEnvironment, ...CaseEnvironment[]];

interface Change extends ConfiguredCommands {
  base: string;
  commit: string;
  /** The check of the task that made it. */
  checkedWith?: string | null;
}

/**
 * Those worth trying for a change, the likeliest first: by its base's own config, by `today`'s, and as detected at the
 * base. The commands that the change itself names hold in each.
 */
export async function environmentsOf(
  store: Store,
  change: Change,
  today: ConfiguredCommands,
): Promise<Environments> {
  const files = await store.list(["ls-tree", "-r", "-z", "--name-only", change.commit]);
  const hasCheck = (some: Environments): boolean => some.some(({ check }) => check !== null);
  const before = await environmentsAt(store, change.base, [change, today], files);
  if (hasCheck(before)) return before;
  // A project's first tests come with their check.
  const after = await environmentsAt(store, change.commit, [change, today], files);
  if (hasCheck(after)) return after;
  const [plain] = before;
  const [first = null, ...others] = [
    ...(change.checkedWith ? [change.checkedWith] : []),
    ...plainChecks(files),
  ];
  return [{ ...plain, check: first }, ...others.map((check) => ({ ...plain, check }))];
}

async function environmentsAt(
  store: Store,
  commit: string,
  [given, today]: [ConfiguredCommands, ConfiguredCommands],
  files: string[],
): Promise<Environments> {
  const { detected, configured } = await withCheckout(store, commit, async (folder) => ({
    detected: await detectEnvironment(folder),
    configured: commandsIn(folder),
  }));
  const { stacks, versions } = detected;
  const plainImage = PLAIN_IMAGES.find(([language]) => files.some((file) => language.test(file)))?.[1];
  const stockImage = (stacks.length === 0 && plainImage) || detected.stockImage;
  function layered(...layers: ConfiguredCommands[]): CaseEnvironment {
    const pick = (key: keyof ConfiguredCommands): string | null =>
      [given, ...layers, detected].map((layer) => layer[key]).find((value) => value !== undefined) ?? null;
    return { setup: pick("setup"), check: pick("check"), stockImage, versions };
  }
  const first = layered(configured, today);
  const others = new Map([layered(today), layered()].map((each) => [JSON.stringify(each), each]));
  others.delete(JSON.stringify(first));
  return [first, ...others.values()];
}

/** For a project without a manifest. A guess is safe here, since a case must prove itself with it. */
export function plainChecks(files: string[]): string[] {
  const has = (pattern: RegExp): boolean => files.some((file) => pattern.test(file));
  const scripts = files.filter((file) => CHECK_SCRIPT.test(file));
  const folders = ["test", "tests"].filter((folder) => has(new RegExp(`^${folder}/`)));
  return [
    ...scripts.map((file) => `${INTERPRETERS[path.posix.extname(file)] ?? "node "}${file}`),
    ...(has(/(^|\/)(test\/.*|test-[^/]*|[^/]*[._-]test)\.[cm]?js$/) ? ["node --test"] : []),
    ...(has(/(^|\/)test_\w*\.py$/)
      ? ["python3 -m pytest", `python3 -m unittest${folders[0] ? ` discover -s ${folders[0]}` : ""}`]
      : []),
    ...folders
      .filter((folder) => has(new RegExp(`^${folder}/[^/]+\\.sh$`)))
      .map((folder) => `(for file in ${folder}/*.sh; do bash "$file" || exit 1; done)`),
  ];
}

function commandsIn(folder: string): ConfiguredCommands {
  // A stranger's commit may have a link in its place.
  const file = realPathWithin(folder, CONFIG_FILE);
  try {
    return file === null ? {} : readConfig(file).values;
  } catch {
    // Nobody can mend the config of a commit in the past.
    return {};
  }
}

/** A repository and not only files, since detection pins the dependencies of an old commit to its date. */
async function withCheckout<Result>(
  store: Store,
  commit: string,
  use: (folder: string) => Promise<Result>,
): Promise<Result> {
  const folder = await mkdtemp(path.join(os.tmpdir(), "pitwall-case-"));
  try {
    const git = new Git(folder);
    const format = `--object-format=${commit.length > 40 ? "sha256" : "sha1"}`;
    await git.run(["init", "--quiet", "--template=", format], { env: WITHOUT_CONFIG });
    await writeFile(path.join(folder, ".git/objects/info/alternates"), store.objectsFolder);
    if (store.shallowCommits) await writeFile(path.join(folder, ".git/shallow"), store.shallowCommits);
    await git.run(["checkout", "--quiet", "--detach", commit], { env: WITHOUT_CONFIG });
    return await use(folder);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

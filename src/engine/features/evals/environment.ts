// How a project was set up and checked at one of its commits, which may not be how it is today.
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import os from "node:os";
import path from "node:path";
import type { ConfiguredCommands, Versions } from "../../../protocol/values.ts";
import { readConfig } from "../../base/config/file.ts";
import { CONFIG_FILE } from "../../base/folders.ts";
import { detectEnvironment } from "../../services/environment/detect.ts";
import { Git } from "../../services/git/git.ts";
import type { Store } from "../../services/git/store.ts";

/** The commit's attributes must not pick a filter of the person's. */
const WITHOUT_CONFIG = { GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1" };

export interface CaseEnvironment {
  setup: string | null;
  check: string | null;
  stockImage: string;
  versions: Versions;
}

/**
 * Those worth trying, the likeliest first: by the commit's own config, by `today`'s, and as detected at the commit.
 * What is `given` holds in each.
 */
export async function environmentsAt(
  store: Store,
  commit: string,
  today: ConfiguredCommands,
  given: ConfiguredCommands,
): Promise<[CaseEnvironment, ...CaseEnvironment[]]> {
  const { detected, configured } = await withCheckout(store, commit, async (folder) => ({
    detected: await detectEnvironment(folder),
    configured: commandsIn(folder),
  }));
  const { stockImage, versions } = detected;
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

function commandsIn(folder: string): ConfiguredCommands {
  try {
    return readConfig(path.join(folder, CONFIG_FILE)).values;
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

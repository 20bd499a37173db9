import { existsSync, mkdirSync, readdirSync, renameSync, rmdirSync } from "node:fs";
import { rm } from "node:fs/promises";
import path from "node:path";
import { privateCacheFolder, removeStaleRunFolders } from "../../../sandbox/backends/folders.ts";
import type { Engine } from "../../server/engine.ts";
import type { Journal } from "../../services/journal/journal.ts";
import { checkWorkspaceOf } from "../../tasks/checks/run.ts";
import { hostOf } from "../../workspace/sandboxes.ts";
import { isUnusedPrewarm } from "../../workspace/template.ts";

/**
 * Clears away what a killed engine left in the state folder, and nothing that could hold work.
 * Call it before any task runs: what is left over is decided at once, and deleted in the background.
 */
export function sweepLeftovers({ folders, journal }: Engine): void {
  const host = hostOf(folders.state, { hostEnv: {}, workspaces: "auto" });
  const [workspaces, running] = [path.join(host.folder, "workspaces"), path.join(host.folder, "running")];
  const known = new Set(Object.values(journal.state.executions).map(({ workspaceName }) => workspaceName));
  const unknown = namesIn(workspaces).filter((name) => !known.has(name));
  for (const name of unknown) {
    const folder = path.join(workspaces, name);
    try {
      if (namesIn(folder).length === 0) rmdirSync(folder);
      else if (
        name.startsWith(checkWorkspaceOf("")) ||
        isUnusedPrewarm(folder) ||
        wasRemoved(journal, name)
      ) {
        // Moved first, since the next check takes the same name.
        mkdirSync(running, { recursive: true, mode: 0o700 });
        renameSync(folder, path.join(running, `${name}-${process.pid}`));
      }
    } catch (error) {
      console.error(`Could not clear ${folder} away:`, error);
    }
  }
  for (const name of namesIn(privateCacheFolder(host, ""))) {
    if (existsSync(path.join(workspaces, name))) continue;
    try {
      mkdirSync(running, { recursive: true, mode: 0o700 });
      renameSync(privateCacheFolder(host, name), path.join(running, `cache-${name}-${process.pid}`));
    } catch (error) {
      console.error(`Could not clear the cache of ${name} away:`, error);
    }
  }
  const scratch = namesIn(path.join(folders.state, "projects")).flatMap((project) =>
    scratchFilesOf(path.join(folders.state, "projects", project)),
  );
  const removals = scratch.map((file) => rm(file, { recursive: true, force: true }));
  Promise.all([...removals, removeStaleRunFolders(host)]).catch((error: unknown) =>
    console.error("Could not clear leftovers away:", error),
  );
}

/** The journal records a removal before it is carried out. */
function wasRemoved(journal: Journal, workspace: string): boolean {
  const { tasks, executions } = journal.state;
  return Object.values(tasks).some(
    ({ id, execution }) =>
      executions[execution ?? ""]?.workspaceName === null &&
      journal.eventsOfType(id, "workspace.assigned").at(-1)?.name === workspace &&
      journal.eventsOfType(id, "workspace.removed").length > 0,
  );
}

/** Half-made stores, and packs that were on their way in or out. */
function scratchFilesOf(project: string): string[] {
  const starting = (prefix: string, ...parts: string[]): string[] =>
    namesIn(path.join(project, ...parts))
      .filter((name) => name.startsWith(prefix))
      .map((name) => path.join(project, ...parts, name));
  return [
    ...starting("store.git."),
    ...starting("tmp_", "store.git", "objects"),
    ...starting("tmp_", "store.git", "objects", "pack"),
  ];
}

function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch {
    return [];
  }
}

import path from "node:path";
import type { Project } from "../../protocol/state.ts";
import type { Engine } from "../server/engine.ts";
import { findRoot, isGone } from "../services/git/checkout.ts";
import { Git } from "../services/git/git.ts";
import { Store } from "../services/git/store.ts";
import { knownProject } from "./caller.ts";

/** A repository that pitwall has not met takes over a project whose folder is gone, if it has that project's history. */
export async function followMovedRepository(engine: Engine, cwd: string): Promise<void> {
  const { journal } = engine;
  const projects = Object.values(journal.state.projects);
  if (projects.some(({ root }) => `${cwd}/`.startsWith(`${root}/`))) return;
  const gone = projects.filter(({ root }) => isGone(root));
  const root = gone.length === 0 ? null : await findRoot(cwd).catch(() => null);
  if (root === null) return;

  const name = path.basename(root);
  const likeliestFirst = gone.toReversed().sort((a, b) => Number(b.name === name) - Number(a.name === name));
  for (const project of likeliestFirst) {
    if (!(await hasHistoryOf(engine, project, new Git(root)))) continue;
    if (!knownProject(journal, root))
      journal.append({ type: "project.moved", project: project.id, root, name });
    return;
  }
}

/** Of the first task's start or the latest's, since a new clone lacks what was never pushed. */
async function hasHistoryOf({ journal, folders }: Engine, { id }: Project, repo: Git): Promise<boolean> {
  const tasks = Object.values(journal.state.tasks).filter(
    (task) => task.project === id && task.parent === null,
  );
  for (const { base } of [...tasks.slice(-1), ...tasks.slice(0, 1)]) {
    const start = base.includesUncommitted
      ? await new Store(folders.state, id).resolve(`${base.commit}^`)
      : base.commit;
    if (start !== null && (await repo.resolve(`${start}^{commit}`))) return true;
  }
  return false;
}

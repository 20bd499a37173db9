import path from "node:path";
import { locateFolders } from "../../engine/base/folders.ts";
import { peekState } from "../../engine/services/journal/database.ts";
import { findRoot } from "../../engine/services/git/checkout.ts";
import type { Candidate } from "./candidates.ts";

/** This project's open tasks, straight from the journal: a press of Tab starts no engine, and dials no server. */
export async function openTasks(): Promise<Candidate[]> {
  if (process.env.PITWALL_HOST) return [];
  const root = await findRoot(process.cwd());
  const { tasks, projects } = peekState(path.join(locateFolders(process.env).state, "journal.db"));
  return Object.values(tasks)
    .filter(({ project, archived }) => projects[project]?.root === root && !archived)
    .map(({ alias, title }) => ({ word: alias, meaning: title }));
}

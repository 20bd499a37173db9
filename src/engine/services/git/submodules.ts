import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import path from "node:path";
import { Failure } from "../../../protocol/failure.ts";
import { Git } from "./git.ts";
import { WorkspaceGitFailure } from "./inside.ts";
import type { Store } from "./store.ts";

export const GITLINK = "160000";

interface Gitlink {
  path: string;
  commit: string;
}

async function gitlinksOf(objects: Git, commit: string): Promise<Gitlink[]> {
  // `-d` leaves out files, and keeps gitlinks.
  const entries = await objects.list(["ls-tree", "-r", "-d", "-z", commit]);
  return entries.flatMap((entry) => {
    const [, id, file] = /^160000 commit (\w+)\t(.*)$/s.exec(entry) ?? [];
    return id && file ? [{ path: file, commit: id }] : [];
  });
}

export async function changedGitlinks(
  store: Store,
  from: string,
  to: string,
): Promise<(Gitlink & { isNew: boolean })[]> {
  const changes = await store.run(["diff-tree", "-r", "-z", "--ignore-submodules=none", from, to]);
  return [...changes.matchAll(/:(\d+) (\d+) \w+ (\w+) \w+\0([^\0]+)\0/g)].flatMap(
    ([, before, after, commit = "", file = ""]) =>
      after === GITLINK ? [{ path: file, commit, isNew: before !== GITLINK }] : [],
  );
}

/** Saves clones of other projects the search for gitlinks. */
const markOf = (store: Store): string => path.join(store.folder, "has-submodules");

export function markSubmodules(store: Store): Promise<void> {
  return writeFile(markOf(store), "");
}

/** The submodules of a commit that the store can fill, each before those inside it. */
export async function storedSubmodules(store: Store, commit: string): Promise<Gitlink[]> {
  if (!existsSync(markOf(store))) return [];
  const found: Gitlink[] = [];
  for (const link of await gitlinksOf(store, commit)) {
    if (!(await store.resolve(`${link.commit}^{commit}`))) continue;
    const nested = await storedSubmodules(store, link.commit);
    found.push(link, ...nested.map((inner) => ({ ...inner, path: `${link.path}/${inner.path}` })));
  }
  return found;
}

interface Submodules {
  /** The person's copies, nested ones too, each with the commit that it should be at. */
  initialised: { repo: Git; commit: string }[];
  /** Folders on this machine. */
  empty: string[];
}

/** `objects` holds `commit`, if the person's repository does not. */
export async function findSubmodules(repo: Git, commit: string, objects: Git = repo): Promise<Submodules> {
  const found: Submodules = { initialised: [], empty: [] };
  if (!existsSync(path.join(repo.folder, ".gitmodules"))) return found;
  for (const link of await gitlinksOf(objects, commit)) {
    const inner = new Git(path.join(repo.folder, link.path));
    if (!existsSync(path.join(inner.folder, ".git"))) {
      found.empty.push(inner.folder);
      continue;
    }
    if (!(await inner.resolve(`${link.commit}^{commit}`))) {
      throw new Failure(
        "usage",
        `The submodule at ${inner.folder} lacks its commit ${link.commit.slice(0, 12)}. Run \`git submodule update --recursive\`.`,
      );
    }
    const nested = await findSubmodules(inner, link.commit);
    found.initialised.push({ repo: inner, commit: link.commit }, ...nested.initialised);
    found.empty.push(...nested.empty);
  }
  return found;
}

export async function submoduleNotices(repo: Git): Promise<string[]> {
  if (!existsSync(path.join(repo.folder, ".gitmodules")) || !(await repo.resolve("HEAD"))) return [];
  const { initialised, empty } = await findSubmodules(repo, "HEAD");
  const names = (folders: string[]): string =>
    folders.map((folder) => path.relative(repo.folder, folder)).join(", ");
  const notices: string[] = [];
  if (initialised.length > 0) {
    const folders = initialised.map(({ repo: { folder } }) => folder);
    notices.push(
      `Agents get submodules as committed, and cannot deliver changes to them: ${names(folders)}.`,
    );
  }
  if (empty.length > 0) {
    notices.push(
      `Submodules that you have not initialised are empty for agents: ${names(empty)}. Run \`git submodule update --init --recursive\`.`,
    );
  }
  return notices;
}

/** Throws when a checkpoint's commit would lose work that lies in another repository inside the workspace. */
export async function refuseNestedWork(store: Store, tip: string, checkpoint: string): Promise<void> {
  const [message, links] = await Promise.all([
    store.run(["cat-file", "commit", checkpoint]),
    changedGitlinks(store, tip, checkpoint),
  ]);
  const changed = new Set(
    Array.from(message.matchAll(/^Changed-Submodule: (.+)$/gm), ([, folder = ""]) => folder),
  );
  const added: string[] = [];
  for (const { path: folder, commit, isNew } of links) {
    if (isNew) added.push(folder);
    else if (!(await store.resolve(`${commit}^{commit}`))) changed.add(folder);
  }
  const problems = [
    ...[...changed].map(
      (folder) =>
        `Changes inside the submodule ${folder} cannot be delivered. Undo them, and say in your answer what should change there.`,
    ),
    ...added.map(
      (folder) =>
        `${folder} is a git repository of its own, so its files would be lost. Remove its .git and \`git rm --cached\` it, or remove or ignore the folder.`,
    ),
  ];
  if (problems.length > 0) throw new WorkspaceGitFailure(problems.join("\n"));
}

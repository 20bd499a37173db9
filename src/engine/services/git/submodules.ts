import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import path from "node:path";
import { UsageError } from "../../../protocol/failure.ts";
import { changesBetween, entriesOf, type Entry, GITLINK } from "./commits.ts";
import { asUtf8, Git } from "./git.ts";
import { WorkspaceGitFailure } from "./sandbox-git.ts";
import type { Store } from "./store.ts";

interface Gitlink {
  path: string;
  commit: string;
}

interface Submodules {
  /** The person's copies, nested ones too, each with the commit that it should be at. */
  initialised: { repo: Git; commit: string }[];
  /** The folders of uninitialised submodules. */
  empty: string[];
}

export async function changedGitlinks(
  store: Store,
  from: string,
  to: string,
): Promise<(Gitlink & { isNew: boolean })[]> {
  const changes = (await changesBetween(store, from, to)).filter(isGitlink);
  return changes.map((change) => ({ ...asGitlink(change), isNew: change.modeBefore !== GITLINK }));
}

export function markSubmodules(store: Store): Promise<void> {
  return writeFile(markerOf(store), "");
}

/** The submodules of a commit whose commits the store has, outer ones first. */
export async function storedSubmodules(store: Store, commit: string): Promise<Gitlink[]> {
  if (!existsSync(markerOf(store))) return [];
  const found: Gitlink[] = [];
  for (const link of await gitlinksOf(store, commit)) {
    if (!(await store.resolve(`${link.commit}^{commit}`))) continue;
    const nested = await storedSubmodules(store, link.commit);
    found.push(link, ...nested.map((inner) => ({ ...inner, path: `${link.path}/${inner.path}` })));
  }
  return found;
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
      throw new UsageError(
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

/** Throws if a checkpoint would lose work that is in a submodule or nested repository of the workspace. */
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

async function gitlinksOf(objects: Git, commit: string): Promise<Gitlink[]> {
  // `-d` leaves out files, and keeps gitlinks.
  return (await entriesOf(objects, commit, "-d")).filter(isGitlink).map(asGitlink);
}

/** A marker file, so that projects without submodules skip the search for gitlinks. */
const markerOf = (store: Store): string => path.join(store.folder, "has-submodules");

const isGitlink = ({ mode }: Entry): boolean => mode === GITLINK;
const asGitlink = (entry: Entry): Gitlink => ({ path: asUtf8(entry.path), commit: entry.blob });

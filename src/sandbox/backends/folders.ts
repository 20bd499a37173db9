// Workspaces, caches and per-sandbox folders on this machine's disk.
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readdir, rename, rm } from "node:fs/promises";
import path from "node:path";
import { promisify } from "node:util";
import {
  CACHE_PATH,
  type Caches,
  type Host,
  PROGRAMS_PATH,
  type SandboxSpec,
  SHARED_CACHE_PATH,
} from "../backend.ts";

const inUse = new Set<string>();

export const workspaceFolder = (host: Host, workspace: string): string =>
  path.resolve(host.folder, "workspaces", workspace);

export const privateCacheFolder = (host: Host, workspace: string): string =>
  path.resolve(host.folder, "private-caches", workspace);

/** The programs of hosted agents, a folder for each. All sandboxes see all of it, so it holds nothing private. */
export const programsFolder = (host: Pick<Host, "folder">): string => path.resolve(host.folder, "programs");

const runsFolder = (host: Pick<Host, "folder">): string => path.resolve(host.folder, "running");

/** The folders that one sandbox has for as long as it runs. */
export interface RunFolders {
  root: string;
  home: string;
  tmp: string;
  scratch: string;
}

export interface FolderMount {
  outside: string;
  inside: string;
  readOnly: boolean;
}

export function makeWorkspaceFolder(host: Host, workspace: string): Promise<string> {
  return makePrivateFolder(workspaceFolder(host, workspace));
}

export function makeCacheFolder(host: Host, cache: string): Promise<string> {
  return makePrivateFolder(cacheFolder(host, cache));
}

/** What is kept there later shows too, so a sandbox can start before its agent is known. */
export async function makeProgramsMount(host: Host): Promise<FolderMount> {
  return { outside: await makePrivateFolder(programsFolder(host)), inside: PROGRAMS_PATH, readOnly: true };
}

export async function makeCacheMounts(host: Host, spec: SandboxSpec): Promise<FolderMount[]> {
  const { cache, workspace, fillsCacheFrom } = spec;
  if (cache === null) return [];
  const [own, shared] = await Promise.all([
    makePrivateFolder(privateCacheFolder(host, fillsCacheFrom ?? workspace)),
    makeCacheFolder(host, cache),
  ]);
  return [
    { outside: own, inside: CACHE_PATH, readOnly: false },
    { outside: shared, inside: SHARED_CACHE_PATH, readOnly: fillsCacheFrom === undefined },
  ];
}

export function listWorkspaceFolders(host: Host): Promise<string[]> {
  return readdir(path.resolve(host.folder, "workspaces")).catch(() => []);
}

export function cacheFolder(host: Host, cache: string): string {
  return path.resolve(host.folder, "caches", cache);
}

export async function removeWorkspaceFolder(host: Host, workspace: string): Promise<void> {
  await removeAtomically(host, privateCacheFolder(host, workspace));
  await removeAtomically(host, workspaceFolder(host, workspace));
}

/** `cp` is several times quicker than Node's own, follows no link, and shares blocks where the disk can. */
export async function copyWorkspaceFolder(
  host: Host,
  from: string,
  to: string,
  signal: AbortSignal,
): Promise<void> {
  signal.throwIfAborted();
  const root = await makeRunRoot(host);
  try {
    // An installed tree may point into its cache, as Yarn's does.
    const hasCache = existsSync(privateCacheFolder(host, from));
    const parts = hasCache ? [privateCacheFolder, workspaceFolder] : [workspaceFolder];
    const copies = parts.map((folderOf, index) =>
      promisify(execFile)("/bin/cp", ["-a", folderOf(host, from), `${root}/${index}`], { signal }),
    );
    await Promise.allSettled(copies).then(() => Promise.all(copies));
    for (const [index, folderOf] of parts.entries()) await rename(`${root}/${index}`, folderOf(host, to));
  } finally {
    await removeRunFolders({ root });
  }
}

export async function makeRunFolders(host: Host): Promise<RunFolders> {
  const root = await makeRunRoot(host);
  const inside = { home: `${root}/home`, tmp: `${root}/tmp`, scratch: `${root}/scratch` };
  await Promise.all(Object.values(inside).map((folder) => mkdir(folder)));
  return { root, ...inside };
}

/** Never fails: whatever stays behind goes with the next engine's leftovers. */
export async function removeRunFolders({ root }: Pick<RunFolders, "root">): Promise<void> {
  await removeFolder(root).catch(() => undefined);
  inUse.delete(root);
}

export async function removeStaleRunFolders(host: Host): Promise<void> {
  for (const name of await readdir(runsFolder(host)).catch(() => [])) {
    const root = path.join(runsFolder(host), name);
    if (!inUse.has(root)) await removeRunFolders({ root });
  }
}

async function removeFolder(folder: string): Promise<void> {
  const remove = (): Promise<void> => rm(folder, { recursive: true, force: true });
  // Some tools leave read-only folders, Go's module cache among them. Neither step follows symlinks.
  // A failed `rm` goes on removing other entries, so chmod may fail on one that has just gone.
  await remove().catch(() => promisify(execFile)("/bin/chmod", ["-R", "u+rwX", folder]).then(remove, remove));
}

/** The caches that are folders on this machine, whichever backend made them. */
export function folderCaches(host: Host): Caches {
  return {
    list: () => readdir(cacheFolder(host, "")).catch(() => []),
    measure: (cache) => diskUsage(cacheFolder(host, cache)),
    remove: (cache) => removeFolder(cacheFolder(host, cache)),
  };
}

/** Renamed first, since a half-removed workspace left by a crash could be mistaken for someone's work. */
export async function removeAtomically(host: Pick<Host, "folder">, folder: string): Promise<void> {
  const away = path.join(runsFolder(host), `removed-${randomUUID()}`);
  inUse.add(away);
  // A full disk, or a folder that is read-only, may refuse the move.
  const place = await rename(folder, away).then(
    () => away,
    () => folder,
  );
  // Node's own takes seconds of the engine's time for an installed tree, and holds up all its other work on files.
  if (place === away) await promisify(execFile)("/bin/rm", ["-rf", away]).catch(() => undefined);
  await removeFolder(place).finally(() => inUse.delete(away));
}

export async function makeRunRoot(host: Pick<Host, "folder">): Promise<string> {
  await mkdir(runsFolder(host), { recursive: true, mode: 0o700 });
  const root = await mkdtemp(runsFolder(host) + path.sep);
  inUse.add(root);
  return root;
}

/** The folder above keeps other users out, whatever mode an agent gives this one. */
async function makePrivateFolder(folder: string): Promise<string> {
  await mkdir(path.dirname(folder), { recursive: true, mode: 0o700 });
  await mkdir(folder, { recursive: true });
  return folder;
}

/** `du` follows no symlink, and still gives a sum when it cannot enter some folder. */
export function diskUsage(folder: string): Promise<number | null> {
  return new Promise((resolve) => {
    execFile("du", ["-skx", folder], (_error, stdout) => resolve(stdout ? parseInt(stdout) * 1024 : null));
  });
}

import { execFile } from "node:child_process";
import { readdir } from "node:fs/promises";
import type { Caches, Host } from "../backend.ts";
import { cacheFolder, removeFolder } from "./folders.ts";

/** The caches that are folders on this machine, whichever backend made them. */
export function folderCaches(host: Host): Caches {
  return {
    list: () => readdir(cacheFolder(host, "")).catch(() => []),
    measure: (cache) => diskUsage(cacheFolder(host, cache)),
    remove: (cache) => removeFolder(cacheFolder(host, cache)),
  };
}

/** `du` follows no symlink, and still gives a sum when it cannot enter some folder. */
function diskUsage(folder: string): Promise<number | null> {
  return new Promise((resolve) => {
    execFile("du", ["-skx", folder], (_error, stdout) => resolve(stdout ? parseInt(stdout) * 1024 : null));
  });
}

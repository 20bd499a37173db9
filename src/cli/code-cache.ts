// Loads the bundles with V8's code cache, so that a start need not compile them again. Node's own cache needs
// Node 22, and holds only what is compiled before the code runs.
import * as fs from "node:fs";
import { createRequire } from "node:module";
import * as path from "node:path";
import { Script } from "node:vm";

type Wrapper = (exports: unknown, require: unknown, module: unknown, file: string, folder: string) => void;

export interface Program {
  exports: unknown;
  /** Stores what has been compiled so far, of the files that had no usable cache. */
  saveCache: () => void;
}

/** Runs a `.fn.js` file of `dist`, which is a CommonJS module as a function. Each `use` has a cache of its own, since each runs other functions. */
export function loadProgram(dist: string, entry: string, use: string): Program {
  const folder = path.join(cacheFolder(dist), `${process.version}-${process.arch}`, use);
  const requirePackage = createRequire(path.join(dist, entry));
  const modules = new Map<string, { exports: unknown }>();
  const unsaved: { cache: string; stamp: Buffer; script: Script }[] = [];

  function load(name: string): unknown {
    if (!name.endsWith(".fn.js")) return requirePackage(name);
    const known = modules.get(name);
    if (known) return known.exports;
    const [file, cache] = [path.join(dist, name), path.join(folder, `${name}.bin`)];
    const { source, stamp } = readSource(file);
    const cachedData = readCache(cache, stamp);
    const script = new Script(source, { filename: file, cachedData });
    if (!cachedData || script.cachedDataRejected) unsaved.push({ cache, stamp, script });
    const module = { exports: {} };
    modules.set(name, module);
    (script.runInThisContext() as Wrapper)(module.exports, load, module, file, dist);
    return module.exports;
  }

  function saveCache(): void {
    try {
      for (const { cache, stamp, script } of unsaved.splice(0)) {
        fs.mkdirSync(folder, { recursive: true, mode: 0o755 });
        writeWhole(cache, Buffer.concat([stamp, script.createCachedData()]));
      }
    } catch {
      // The next start compiles again.
    }
  }

  return { exports: load(`./${entry}`), saveCache };
}

/** A cache is code, so it is kept where only the code's owner, or else the person, can change it. */
function cacheFolder(dist: string): string {
  const { XDG_CACHE_HOME = "", HOME = "" } = process.env;
  if (fs.statSync(dist).uid === process.getuid?.()) return path.join(dist, "cache");
  // A relative path would lead into the repository that pitwall is run in.
  const caches = [XDG_CACHE_HOME, path.join(HOME, ".cache")].find((each) => path.isAbsolute(each));
  return path.join(caches ?? "/nonexistent", "pitwall", "code");
}

/** V8 compares only a source's length, so the stamp says which file and which Node a cache is for. */
function readSource(file: string): { source: string; stamp: Buffer } {
  const descriptor = fs.openSync(file, "r");
  const { ino, size, ctimeMs } = fs.fstatSync(descriptor);
  // The build writes ASCII, and V8 keeps a large Latin-1 text outside its heap.
  const source = fs.readFileSync(descriptor, "latin1");
  fs.closeSync(descriptor);
  return { source, stamp: Buffer.from(`${[process.execPath, ino, size, ctimeMs].join()}\n`) };
}

function readCache(file: string, stamp: Buffer): Buffer | undefined {
  try {
    const stored = fs.readFileSync(file);
    return stamp.equals(stored.subarray(0, stamp.length)) ? stored.subarray(stamp.length) : undefined;
  } catch {
    return undefined;
  }
}

/** V8 trusts what it is given, so a file must be whole before it gets its name. */
function writeWhole(file: string, bytes: Buffer): void {
  const draft = `${file}.${process.pid}`;
  try {
    fs.writeFileSync(draft, bytes, { flush: true, mode: 0o644 });
    fs.renameSync(draft, file);
  } finally {
    // On a full disk, each command would leave one more.
    fs.rmSync(draft, { force: true });
  }
}

// Finds the programs that the person has installed. Nothing inside the repository counts as one.
import { execFile } from "node:child_process";
import { existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import path from "node:path";
import { z } from "zod";
import type { Environment } from "../../../protocol/environment.ts";
import { SHIPPED_AGENTS, type ShippedAgent } from "../../../protocol/hosted.ts";
import { linkageOf, readAt } from "../../../sandbox/backends/elf.ts";
import { attempt } from "../../../sandbox/backends/etc.ts";
import { isProgram } from "../../../sandbox/backends/local-process.ts";
import { isWithin, resolved } from "../../../sandbox/backends/program-needs.ts";
import { type Platform, type ProgramSource, SOURCES, versionIn } from "./packages.ts";

const VERSION_TIMEOUT_MS = 20_000;
const MAX_WRAPPERS = 4;
const ELF_MACHINES: Record<number, string> = { 62: "x64", 183: "arm64" };
/** The last line of a wrapper script, such as pnpm's, that hands its arguments to one file. */
const HANDS_ON = /^\s*exec .*?"?(\$basedir|\$HOME|)(\/[^"$\s]+|(?<=")\/[^"$]+)"? +"\$@"\s*$/m;

const Manifest = z.object({
  name: z.string().optional(),
  version: z.string().optional(),
  engines: z.object({ node: z.string().optional() }).optional().catch(undefined),
  dependencies: z.record(z.string(), z.string()).optional(),
  optionalDependencies: z.record(z.string(), z.string()).optional(),
  peerDependencies: z.record(z.string(), z.string()).optional(),
});

export interface Install {
  /** As it is on the PATH. */
  found: string;
  /** The program itself, behind any link, wrapper or npm launcher. Null if what is there cannot be followed. */
  file: string | null;
}

const versions = new Map<string, Promise<string | null>>();

/** Starts nothing. */
export function installedAgents(env: Environment, repository?: string): ShippedAgent[] {
  return SHIPPED_AGENTS.filter((agent) => findOnPath(SOURCES[agent].command, env, repository));
}

export function findOnPath(name: string, env: Environment, repository?: string): string | undefined {
  return foldersOnPath(env, repository)
    .map((folder) => path.join(folder, name))
    .find((file) => isProgram(file) && !isInCheckout(file, env, repository));
}

export function foldersOnPath(env: Environment, repository?: string): string[] {
  return (env.PATH ?? "")
    .split(":")
    .filter((folder) => path.isAbsolute(folder) && !isInCheckout(folder, env, repository));
}

/** Whether the repository has a say in what this path leads to, as it has with a link of its own on the way. */
export function isInCheckout(file: string, env: Environment, repository?: string): boolean {
  // A home folder may be a repository of dotfiles.
  if (!repository || isWithin(env.HOME ?? "/", repository)) return false;
  const parent = path.dirname(file);
  return (
    isWithin(resolved(file), resolved(repository)) ||
    (parent !== file && isInCheckout(parent, env, repository))
  );
}

export function findInstall(source: ProgramSource, env: Environment, repository?: string): Install | null {
  const found = findOnPath(source.command, env, repository);
  if (!found) return null;
  const file = behindWrappers(found, env);
  const root = packageRootOf(file);
  if (root && source.launcher && manifestOf(root).name === source.launcher.name)
    return { found, file: programOfLauncher(source, root) ?? file };
  // Any other script may hold a key, and a version manager's shim is a link to the manager.
  const isItself = path.basename(file).startsWith(source.command) || versionIn(path.basename(file));
  return { found, file: !isScript(file) && isItself ? file : null };
}

export function behindWrappers(program: string, env: Environment): string {
  let file = realpathSync(program);
  for (let depth = 0; depth < MAX_WRAPPERS && isScript(file); depth++) {
    const [, base, rest] = HANDS_ON.exec(readAt(file, 0).toString()) ?? [];
    const target =
      rest && path.join(base === "$basedir" ? path.dirname(file) : base ? (env.HOME ?? "") : "", rest);
    if (!target || !existsSync(target)) break;
    file = realpathSync(target);
  }
  return file;
}

function programOfLauncher(source: ProgramSource, root: string): string | undefined {
  const here = { os: process.platform, cpu: process.arch };
  const platforms = [false, true].flatMap((musl) =>
    [false, true].map((baseline) => ({ ...here, musl, baseline })),
  );
  return platforms
    .map((platform) => {
      const folder = source.launcher && findDependency(source.launcher.dependency(platform), root);
      return path.join(folder ? realpathSync(folder) : root, source.packageFor(platform).file);
    })
    .find(isProgram);
}

/** Whether it is worth trying there. */
export function mayRunOn(file: string, { os, cpu, musl }: Platform): boolean {
  if (isScript(file)) return true;
  const linkage = linkageOf(file);
  if (!linkage) return os === process.platform && cpu === process.arch;
  const fitsLibrary = linkage.loader === undefined || linkage.loader.includes("musl") === musl;
  return os === "linux" && ELF_MACHINES[readAt(file, 18, 2).readUInt16LE()] === cpu && fitsLibrary;
}

/** Changes when the file does. */
export function stampOf(file: string): string {
  const { size, mtimeMs } = statSync(file);
  return `${file} ${size} ${mtimeMs}`;
}

/** From its package or its name where those tell, and otherwise by asking it. */
export function versionOf(file: string): Promise<string | null> {
  const root = packageRootOf(file);
  const written = versionIn((root && manifestOf(root).version) ?? path.basename(file));
  if (written) return Promise.resolve(written);
  const stamp = stampOf(file);
  const version = versions.get(stamp) ?? askVersion(file);
  versions.set(stamp, version);
  return version;
}

/** With an empty home, so that it touches none of the person's settings. */
async function askVersion(file: string): Promise<string | null> {
  const home = await mkdtemp(path.join(tmpdir(), "pitwall-version-"));
  const options = {
    env: { HOME: home },
    cwd: home,
    timeout: VERSION_TIMEOUT_MS,
    killSignal: "SIGKILL",
  } as const;
  return new Promise<string | null>((resolve) => {
    execFile(file, ["--version"], options, (_error, stdout) => resolve(versionIn(stdout))).stdin?.end();
  }).finally(() => rm(home, { recursive: true, force: true }));
}

export function isScript(file: string): boolean {
  return readAt(file, 0, 2).toString() === "#!";
}

/** The installed npm package that a file is part of. */
export function packageRootOf(file: string): string | undefined {
  return /^.*\/node_modules\/(@[^/]+\/)?[^/.][^/]*(?=\/)/.exec(file)?.[0];
}

export function manifestOf(root: string): z.infer<typeof Manifest> {
  return (
    attempt(() => Manifest.parse(JSON.parse(readFileSync(path.join(root, "package.json"), "utf8")))) ?? {}
  );
}

/** Where Node would find a package from this folder. That may be a link. */
export function findDependency(name: string, from: string): string | undefined {
  const folder = path.join(from, "node_modules", name);
  if (existsSync(path.join(folder, "package.json"))) return folder;
  return from === path.dirname(from) ? undefined : findDependency(name, path.dirname(from));
}

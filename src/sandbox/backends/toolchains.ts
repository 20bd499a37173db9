import { existsSync, readdirSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import path from "node:path";
import type { Host } from "../backend.ts";
import { WORKSPACE_PATH } from "../sandbox.ts";
import { isProgram, SYSTEM_PATH } from "./local-process.ts";

export const SYSTEM_FOLDERS = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"];

/** Version managers whose shims need the manager's whole folder, and the variable that names it. */
const MANAGERS = Object.entries({
  ".pyenv": "PYENV_ROOT",
  ".rbenv": "RBENV_ROOT",
  ".nodenv": "NODENV_ROOT",
  ".goenv": "GOENV_ROOT",
  ".asdf": "ASDF_DATA_DIR",
  ".volta": "VOLTA_HOME",
  ".local/share/mise": "MISE_DATA_DIR",
});

/** What an installation keeps beside its `bin`. Not `etc`, where npm keeps tokens. */
const BESIDE_BIN = ["lib", "lib64", "libexec", "include", "share", "Cellar", "opt", "pyvenv.cfg"];
/** Go and the JDK, which need all of their folder. */
const SDK_MARKERS = ["pkg/tool", "lib/jrt-fs.jar"];
/** Git clones that are installations and not someone's work. */
const CLONED_TOOLS = /\/(\.nvm|\.linuxbrew|[Hh]omebrew)$/;
/** Projects' own packages, and Windows drives under WSL, where every file looks like a program. */
const EXCLUDED = /\/node_modules(\/|$)|^\/mnt\/[a-z]\//;
const MAX_LOOSE_PROGRAMS = 200;

interface Toolchains {
  /** Host paths to show read-only, each at its own place. */
  visible: string[];
  /** PATH, and what the tools need to find their files under another HOME. */
  env: Record<string, string>;
}

export function isWithin(file: string, folder: string): boolean {
  return file === folder || file.startsWith(folder.replace(/\/?$/, "/"));
}

/** The person's home and the engine's folder. */
export function privateFolders(host: Host): [home: string, engine: string] {
  return [resolved(host.env.HOME ?? homedir()), resolved(host.folder)];
}

/** Works out what the tools on the person's PATH need, and no more: a PATH entry never opens up its surroundings. */
export function findToolchains(host: Host): Toolchains {
  const [home, engine] = privateFolders(host);
  const isSafe = (file: string): boolean =>
    ![home, engine].some((folder) => isWithin(folder, file)) &&
    ![engine, WORKSPACE_PATH].some((folder) => isWithin(file, folder));

  const folders = new Set<string>();
  const visible = new Set<string>();
  const env: Record<string, string> = {};
  for (const entry of (host.env.PATH ?? "").split(":").filter((each) => path.isAbsolute(each))) {
    const folder = resolved(entry);
    if (!existsSync(folder) || !isSafe(folder) || EXCLUDED.test(folder)) continue;
    if (SYSTEM_FOLDERS.some((system) => isWithin(folder, system)) && !isWithin(folder, home)) {
      folders.add(folder);
      continue;
    }
    const needs = needsOf(folder, home);
    const files = needs.visible.filter((file) => existsSync(file) && isSafe(resolved(file)));
    if (files.length > 0) folders.add(folder);
    for (const file of files) visible.add(file);
    Object.assign(env, needs.env);
  }
  env.PATH = [...new Set([...folders, ...SYSTEM_PATH.split(":")])].join(":");
  return { visible: [...visible], env };
}

function needsOf(folder: string, home: string): Toolchains {
  for (const [name, variable] of MANAGERS) {
    const root = path.join(home, name);
    if (isWithin(folder, root)) return { visible: [root], env: { [variable]: root } };
  }
  if (isInCheckout(folder, home)) return { visible: [], env: {} };

  const prefix = path.dirname(folder);
  const isInstallation = path.basename(folder) === "bin" && ![home, `${home}/.local`, "/"].includes(prefix);
  if (!isInstallation) return { visible: programsIn(folder), env: {} };

  if (existsSync(`${folder}/rustup`)) {
    const rustup = path.join(path.dirname(prefix), path.basename(prefix).replace("cargo", "rustup"));
    if (rustup !== prefix) return { visible: [folder, rustup], env: { RUSTUP_HOME: rustup } };
  }
  if (SDK_MARKERS.some((marker) => existsSync(path.join(prefix, marker))))
    return { visible: [prefix], env: {} };
  return { visible: [folder, ...BESIDE_BIN.map((name) => path.join(prefix, name))], env: {} };
}

/** A folder such as ~/bin can hold anything, so only its programs are shown. */
function programsIn(folder: string): string[] {
  try {
    const names = readdirSync(folder).filter((name) => !name.startsWith("."));
    return names
      .map((name) => path.join(folder, name))
      .filter(isProgram)
      .slice(0, MAX_LOOSE_PROGRAMS);
  } catch {
    return [];
  }
}

function isInCheckout(folder: string, home: string): boolean {
  if (isWithin(home, folder) || CLONED_TOOLS.test(folder)) return false;
  return existsSync(path.join(folder, ".git")) || isInCheckout(path.dirname(folder), home);
}

function resolved(file: string): string {
  try {
    return realpathSync(file);
  } catch {
    return path.resolve(file);
  }
}

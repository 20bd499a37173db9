// Works out what a program of the person's needs in order to run in a sandbox, or that it cannot be given that.
import { existsSync, lstatSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import path from "node:path";
import { HOME_PATH, type Host } from "../backend.ts";
import { WORKSPACE_PATH } from "../sandbox.ts";
import { type Linkage, linkageOf, readAt, systemLibraries } from "./elf.ts";
import { attempt, entriesOf, neededSettings } from "./etc.ts";
import { isProgram } from "./local-process.ts";
import { findManagers, type Manager, newestIn, textOf } from "./version-managers.ts";

export const SYSTEM_FOLDERS = [
  ...["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"],
  ...["/nix/store", "/gnu/store"],
];
/** Where people keep checkouts and settings inside the system folders. */
export const HIDDEN_FOLDERS = ["/usr/src", "/usr/local/src", "/usr/local/etc"];

/** What an installation keeps beside its `bin`. Not `etc`, where npm keeps tokens. */
const BESIDE_BIN =
  /^(s?bin|lib(32|64|exec)?|include|share|pyvenv\.cfg|Cellar|opt|compiler_compat|[\w]+-conda\w*-linux-gnu)$/;
/** Maven, Ant, Groovy and their kin, which are known by a jar in `lib`. */
const BESIDE_JARS = /^(boot|conf|plugins|modules|jre|jbr|build\.txt|VERSION)$/;
/** Go, a JDK, .NET and Google's Cloud SDK need all of their folder. */
const SDK_MARKERS = ["pkg/tool", "lib/jrt-fs.jar", "jre/lib/rt.jar", "host/fxr", "lib/googlecloudsdk"];
/** What an unpacked application keeps beside its program. */
const BESIDE_PROGRAM =
  /^(lib(64|exec)?|share|locales|resources|_internal|jre|jbr|runtime|icudtl\.dat|\w*snapshot\w*\.bin|\w+_icd\.json)$|\.(so[.\d]*|jar|pak|dll|node)$/;
/** Global packages of npm, pnpm, Yarn, Bun and Composer. */
const GLOBAL_PACKAGES =
  /^.*?\/(?:lib\/node_modules|global\/(?:\w+\/)?(?:node_modules|\.pnpm)|\.?composer\/vendor)(?=\/)/;
/** Git clones that are installations and not someone's work. */
const CLONED_TOOLS = /\/(\.?nvm|\.linuxbrew|homebrew)$/;
/** Windows drives under WSL, where every file looks like a program, and what needs a daemon of the host. */
const NEVER_RUNS = /^\/mnt\/[a-z]\/|\/flatpak\/|\/bin\/snap$|\.AppImage$/;
/** A script does without what it names here, or finds the sandbox's own. */
const NOT_A_NEED = /^\/(etc|dev|proc|sys|run|var\/(run|log))\//;
/** A path in a script: absolute, or after `~`, a variable or a command's output. */
const NAMED_PATH = /(~|\$\{?HOME\}?"?|\$\w+"?|[)}`]"?|(?<=["'])\.(?=[./])|(?<![\w./]))((?:\.?\/[\w.@+-]+)+)/g;
const MAX_LINKS = 40;

export type Need =
  /** A file or folder, read-only at its own place. */
  | { kind: "file"; path: string }
  | { kind: "link"; path: string; target: string }
  /** A link in the sandbox's home folder, by its path from there. */
  | { kind: "homeLink"; path: string; target: string }
  /** Python's packages of one user, to add to those at this path from the sandbox's home folder. */
  | { kind: "userSite"; path: string; target: string }
  | { kind: "variable"; name: string; value: string }
  /** Its settings are screened for secrets, and if it is a JDK it is told of the proxy. */
  | { kind: "installation"; path: string };

/** Null: it would be broken inside, or would open up something private. */
type Needs = Need[] | null;

export function isWithin(file: string, folder: string): boolean {
  return file === folder || file.startsWith(folder.endsWith("/") ? folder : `${folder}/`);
}

export function resolved(file: string): string {
  return attempt(() => realpathSync.native(file)) ?? path.resolve(file);
}

/** The person's home and the engine's folder. */
export function privateFolders(host: Host): [home: string, engine: string] {
  return [resolved(host.env.HOME ?? homedir()), resolved(host.folder)];
}

const show = (file: string): Need => ({ kind: "file", path: file });
const variable = (name: string, value: string): Need => ({ kind: "variable", name, value });
const all = (...parts: Needs[]): Needs =>
  parts.includes(null) ? null : [...new Set(parts.flatMap((part) => part ?? []))];

/** Remembers its answers, so it serves for as long as the person's tools stay as they are. */
export class ProgramNeeds {
  readonly home: string;
  readonly managers: Manager[];
  /** The loose scripts that it has read. An edit changes what they need. */
  readonly scripts: string[] = [];
  readonly #engine: string;
  readonly #env: Host["env"];
  readonly #answers = new Map<string, unknown>();

  constructor(host: Host) {
    [this.home, this.#engine] = privateFolders(host);
    this.#env = host.env;
    this.managers = findManagers(host.env, this.home).filter(
      ({ root }) => this.#isSafe(resolved(root)) && !this.#isInCheckout(path.dirname(resolved(root))),
    );
  }

  /** Whether a real path is in every sandbox anyway. */
  isSystem(file: string): boolean {
    const isIn = (folder: string): boolean => folder !== "/" && isWithin(file, folder);
    return SYSTEM_FOLDERS.some(isIn) && ![...HIDDEN_FOLDERS, this.home, this.#engine].some(isIn);
  }

  /** Whether programs may be taken from this real folder at all. */
  mayUse(folder: string): boolean {
    return this.#once(`use ${folder}`, () => {
      if (this.isSystem(folder) || this.#managerOf(folder)) return true;
      if ([this.#engine, WORKSPACE_PATH, ...HIDDEN_FOLDERS].some((it) => isWithin(folder, it))) return false;
      const isProjects = /\/node_modules(\/|$)/.test(folder) && !GLOBAL_PACKAGES.test(`${folder}/`);
      return !isProjects && !NEVER_RUNS.test(`${folder}/`) && !this.#isInCheckout(folder);
    });
  }

  /** Its links, its installation, its interpreter and its libraries. */
  of(file: string): Needs {
    return this.#once(`program ${file}`, () => {
      if (!isProgram(file)) return null;
      const real = resolved(file);
      // While it is being worked out, a script that names itself needs nothing more.
      const own = this.#once<Needs>(`real ${real}`, () => this.#ofReal(real), []);
      return all(own, this.linksTo(file));
    });
  }

  /** The links on the way to a file, each of which must be there inside too. */
  linksTo(file: string): Need[] {
    const links: Need[] = [];
    const rest = file.split("/");
    let at = "/";
    for (let name = rest.shift(); name !== undefined && links.length < MAX_LINKS; name = rest.shift()) {
      const next = path.join(at, name);
      const link = this.#once(`link ${next}`, () => linkAt(next));
      if (!link) at = next;
      else {
        // Some systems have a link for /home, where the sandbox needs a folder.
        const below = isWithin(HOME_PATH, next) ? (rest[0] ?? "") : "";
        links.push(
          below ? { ...link, path: `${next}/${below}`, target: resolved(`${next}/${below}`) } : link,
        );
        rest.unshift(...link.target.split("/"));
        if (path.isAbsolute(link.target)) at = "/";
      }
    }
    return links;
  }

  /** What the programs in this real folder share. Undefined if it is a loose one, which can hold anything. */
  installationOf(folder: string): Need[] | undefined {
    return this.#once(`installation ${folder}`, () => {
      const prefix = path.basename(folder) === "bin" ? path.dirname(folder) : folder;
      const marked: Need = { kind: "installation", path: prefix };
      if (this.isSystem(folder)) return [marked];
      const manager = this.#managerOf(folder);
      if (manager) return [marked, ...this.ofManager(manager)];
      const [whole] = GLOBAL_PACKAGES.exec(`${folder}/`) ?? /^\/snap\/[^/]+\/[^/]+/.exec(folder) ?? [];
      if (whole && this.#isSafe(whole)) return [marked, show(whole)];
      if (!this.#isSafe(folder) || [this.home, `${this.home}/.local`, "/"].includes(prefix)) return undefined;
      if (this.#isSafe(prefix) && SDK_MARKERS.some((marker) => existsSync(`${prefix}/${marker}`)))
        return [marked, show(prefix)];
      return prefix === folder ? undefined : [marked, ...this.#besideBin(prefix)];
    });
  }

  ofManager({ root, variable: name, installed }: Manager): Need[] {
    return this.#once(`manager ${root}`, () => [
      show(resolved(root)),
      variable(name, root),
      ...this.linksTo(root),
      ...installed().map((folder): Need => ({ kind: "installation", path: resolved(folder) })),
    ]);
  }

  #ofReal(file: string): Needs {
    const folder = path.dirname(file);
    if (NEVER_RUNS.test(file) || !this.mayUse(folder)) return null;
    if (this.#editableScripts(path.dirname(folder)).has(path.basename(file))) return null;
    const installation = this.installationOf(folder);
    const isPackaged = this.isSystem(file) && !isWithin(file, "/usr/local");
    if (isPackaged) return installation ?? [];

    const application = installation ? undefined : this.#applicationOf(file);
    const own = installation ?? [show(file), ...(application ?? [])];
    const head = attempt(() => readAt(file, 0).toString()) ?? "";
    if (!head.startsWith("#!")) return all(own, this.#ofBinary(file, []));
    const interpreter = this.#interpreterOf(head);
    if (installation && folder !== "/usr/local/bin") return all(own, interpreter);

    this.scripts.push(file);
    const named = this.#namedIn(head, folder);
    // An application names files that it can do without.
    return all(own, interpreter, ...(application ? named.filter(Boolean) : named));
  }

  #besideBin(prefix: string): Need[] {
    const has = (name: string): boolean => existsSync(`${prefix}/${name}`);
    const hasJars = entriesOf(`${prefix}/lib`).some(({ name }) => name.endsWith(".jar"));
    const hasGems = has("specifications");
    const isNeeded = (name: string): boolean =>
      BESIDE_BIN.test(name) ||
      (hasJars && BESIDE_JARS.test(name)) ||
      (hasGems && /^(gems|specifications|extensions)$/.test(name));
    const files = [
      ...newestIn(prefix).filter((file) => isNeeded(path.basename(file))),
      ...neededSettings(`${prefix}/etc`),
      ...(has("conda-meta")
        ? ["cacert.pem", "cert.pem", "openssl.cnf"].map((it) => `${prefix}/ssl/${it}`)
        : []),
    ];
    return [
      ...files.flatMap((file) => this.#ofFile(file) ?? []),
      // These are otherwise looked for in the home folder. The colon keeps Ruby's own gems.
      ...(hasGems ? [variable("GEM_PATH", `${prefix}:`)] : []),
      ...(path.basename(prefix) === "perl5" ? [variable("PERL5LIB", `${prefix}/lib/perl5`)] : []),
    ];
  }

  /** What lies beside a program in a folder that is evidently its own. */
  #applicationOf(file: string): Need[] | undefined {
    const folder = path.dirname(file);
    const isOwn =
      isWithin(folder, "/opt") ||
      (folder.startsWith(`${this.home}/.`) && !/\/(bin|\.local|pnpm)$/.test(folder)) ||
      path.basename(folder).toLowerCase().startsWith(path.basename(file).toLowerCase());
    if (!isOwn || !this.#isSafe(folder)) return undefined;
    return this.#once(`application ${folder}`, () =>
      newestIn(folder)
        .filter((each) => BESIDE_PROGRAM.test(path.basename(each)) || (isProgram(each) && linkageOf(each)))
        .flatMap((each) => this.#ofFile(each) ?? []),
    );
  }

  /** One file or folder, without what surrounds it. */
  #ofFile(file: string): Needs {
    const real = resolved(file);
    const stats = attempt(() => statSync(real));
    if (!stats || !this.#isSafe(real) || !this.mayUse(stats.isDirectory() ? real : path.dirname(real)))
      return null;
    // A link called `share` must not open up whichever folder it leads to.
    const isElsewhere = stats.isDirectory() && path.basename(real) !== path.basename(file);
    if (isElsewhere && !this.isSystem(real) && !BESIDE_BIN.test(path.basename(real))) return null;
    return real === `${this.home}/.local/share` ? null : [show(real), ...this.linksTo(file)];
  }

  /** `inherited` are the folders of the binary that loads this one. */
  #ofBinary(file: string, inherited: string[]): Needs {
    const linkage: Linkage = linkageOf(file) ?? { loader: undefined, libraries: [], folders: [] };
    const folders = [...new Set([...linkage.folders, ...inherited])];
    const ofLibrary = (library: string): Needs => {
      const real = resolved(library);
      const deeper = (): Needs => (this.isSystem(real) ? [] : this.#ofBinary(real, folders));
      return this.#once<Needs>(`library ${library}`, () => all(this.#ofFile(library), deeper()), []);
    };
    const libraries = linkage.libraries.map((name) => {
      const inFolder = (folder: string): boolean =>
        path.isAbsolute(folder) && existsSync(`${folder}/${name}`);
      const own = folders.find(inFolder);
      const found = own ? `${own}/${name}` : this.#once("libraries", systemLibraries).get(name);
      if (found) return ofLibrary(found);
      // The person's LD_LIBRARY_PATH would change every program inside, so one that depends on it is left out.
      return (this.#env.LD_LIBRARY_PATH ?? "").split(":").some(inFolder) ? null : [];
    });
    return all(linkage.loader ? ofLibrary(linkage.loader) : [], ...libraries);
  }

  #interpreterOf(script: string): Needs {
    // pip and uv start Python by way of sh when its path is long or has a space.
    const [, quoted, bare] = /^#!\/bin\/sh\n'''exec' (?:["']([^"']+)["']|(\S+)) /.exec(script) ?? [];
    const python = quoted ?? bare;
    if (python?.startsWith("/")) return this.of(python);
    const [program = "", ...words] = (script.split("\n", 1)[0] ?? "").slice(2).trim().split(/\s+/);
    if (!program.endsWith("/env")) return this.of(program);
    const name = words.find((word) => !/^-|=/.test(word)) ?? "";
    return this.#once(`name ${name}`, () => {
      const folders = [...(this.#env.PATH ?? "").split(":"), "/usr/bin", "/bin"];
      const isThere = (folder: string): boolean =>
        path.isAbsolute(folder) && this.of(path.resolve(folder, name)) !== null;
      return folders.some(isThere) ? [] : null;
    });
  }

  /** What a loose script runs, reads or imports, as far as its text tells. */
  #namedIn(script: string, folder: string): Needs[] {
    const code = script.replace(/^\s*#.*/gm, "");
    const modules = /^#!.*python/.test(script) ? [...code.matchAll(/^(?:from|import) (\w+)/gm)] : [];
    const imported = modules.flatMap(([, name = ""]) => [
      `${folder}/${name}.py`,
      `${folder}/${name}/__init__.py`,
    ]);
    const named = [...code.matchAll(NAMED_PATH)].map(([, start = "", rest = ""]): Needs => {
      const isInHome = /^(~|\$\{?HOME\b)/.test(start);
      const from = isInHome ? this.home : start === "" ? "/" : folder;
      const file = path.join(from, start === "." ? `.${rest}` : rest);
      const needs = this.#ofNamed(file, folder);
      if (!isInHome || !needs?.length || this.home === HOME_PATH || !isWithin(file, this.home)) return needs;
      return [...needs, { kind: "homeLink", path: path.relative(this.home, file), target: file }];
    });
    return [...named, ...imported.map((file) => this.#ofNamed(file, folder))];
  }

  /** Code is shown. Any other file of the person's is private, and the script that names it is left out. */
  #ofNamed(file: string, scriptFolder: string): Needs {
    if (NOT_A_NEED.test(file) || !attempt(() => statSync(file).isFile())) return [];
    const real = resolved(file);
    const folder = path.dirname(real);
    if (this.isSystem(real)) return NEVER_RUNS.test(real) ? null : this.linksTo(file);
    if (!this.mayUse(folder)) return null;
    const installation = this.installationOf(folder);
    if (isProgram(real)) {
      // A lone script elsewhere, or a hidden one beside it, may be one that sets the person's keys.
      const isTool = installation ?? linkageOf(real) ?? this.#applicationOf(real)?.length;
      const isSibling = folder === scriptFolder && !path.basename(real).startsWith(".");
      return isTool || isSibling ? this.of(file) : null;
    }
    if (installation?.some((need) => need.kind === "file" && isWithin(real, need.path)))
      return all(installation, this.linksTo(file));
    return /\.(jar|phar)$/.test(real) ? this.#ofFile(file) : null;
  }

  /** The commands of Python packages that were installed from a working folder, and import from there. */
  #editableScripts(prefix: string): Set<string> {
    return this.#once(`editable ${prefix}`, () => {
      const packages = newestIn(`${prefix}/lib`)
        .filter((folder) => /\/python[\d.]+$/.test(folder))
        .flatMap((folder) => ["site", "dist"].flatMap((kind) => newestIn(`${folder}/${kind}-packages`)))
        .filter((folder) => folder.endsWith(".dist-info") && existsSync(`${folder}/direct_url.json`))
        .filter((folder) => /"editable":\s*true/.test(textOf(`${folder}/direct_url.json`)));
      const names = (folder: string): string[] =>
        textOf(`${folder}/RECORD`).match(/(?<=\/bin\/)[^,/]+/g) ?? [];
      return new Set(packages.flatMap(names));
    });
  }

  #managerOf(folder: string): Manager | undefined {
    return this.managers.find(({ root }) =>
      isWithin(
        folder,
        this.#once(`root ${root}`, () => resolved(root)),
      ),
    );
  }

  /** Showing it would show neither the whole home folder nor anything of the engine's. */
  #isSafe(file: string): boolean {
    return (
      ![this.home, this.#engine].some((folder) => isWithin(folder, file)) &&
      ![this.#engine, WORKSPACE_PATH].some((folder) => isWithin(file, folder))
    );
  }

  #isInCheckout(folder: string): boolean {
    if (isWithin(this.home, folder) || CLONED_TOOLS.test(folder)) return false;
    return existsSync(path.join(folder, ".git")) || this.#isInCheckout(path.dirname(folder));
  }

  /** `meanwhile` is the answer to a question that comes up again while it is being worked out. */
  #once<T>(question: string, work: () => T, meanwhile?: T): T {
    if (!this.#answers.has(question)) {
      if (meanwhile !== undefined) this.#answers.set(question, meanwhile);
      this.#answers.set(question, work());
    }
    return this.#answers.get(question) as T;
  }
}

function linkAt(file: string): Extract<Need, { kind: "link" }> | undefined {
  const isLink = attempt(() => lstatSync(file).isSymbolicLink());
  return isLink ? { kind: "link", path: file, target: readlinkSync(file) } : undefined;
}

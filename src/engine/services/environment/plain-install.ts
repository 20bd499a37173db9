import path from "node:path";
import type { Git } from "../git/git.ts";

// Tells a set-up that only installs dependencies from any other, and a commit that would change what it installs.

const WORD = String.raw`([\w@%+=:,./[\]-]+|'[^']*'|"[^"$\x60\\]*")`;
const WORDS = `( ${WORD})*`;
const FOLDER = String.raw`(?!/|\.\./)[\w./-]+`;
const PYTHON = String.raw`(${FOLDER}/bin/)?python[\d.]*`;
const NODE_TOOL = String.raw`(npx (--yes|-y) |corepack )?(npm|pnpm|yarn|bun|@yarnpkg/cli-dist)(@[\w.-]+)?`;
const whole = (...patterns: string[]): RegExp => new RegExp(`^(${patterns.join("|")})$`);

const INSTALLS = whole(
  String.raw`(\w+=\w+ )*${NODE_TOOL}( (ci|install|i))?( --?[\w=.-]+)*`,
  `uv (sync|pip (install|sync))${WORDS}`,
  String.raw`((${FOLDER}/bin/)?pip[\d.]*|${PYTHON} -m pip|poetry) install${WORDS}`,
);
/** These leave something in the shell, which a copy of the files does not have. */
const SHELL_STEPS = whole(
  `cd ${WORD}`,
  String.raw`(\.|source) ${FOLDER}/bin/activate`,
  String.raw`PATH=\$PATH:~/\.(uv|poetry)/bin`,
);
/** What comes with an install, in a detected set-up or in one like it. */
const OTHER_STEPS = whole(
  `${PYTHON} -m venv ${FOLDER}`,
  `uv venv${WORDS}`,
  String.raw`command -v \w+|python3 -m venv ~/\.(uv|poetry)|~/\.(uv|poetry)/bin/pip install \w+`,
  String.raw`printf '%s\\n'${WORDS} >> \.git/info/exclude`,
  String.raw`python -c 'import sys; sys\.exit\(sys\.version_info\[:2\] > \(\d+, \d+\)\)'`,
);
const INSTALLS_ELSEWHERE = / (-g|--global|--system|--user)\b/;

/** An install looks for these, so a new one matters too. */
const DECLARES_DEPENDENCIES = new RegExp(
  [
    String.raw`(^|/)(package|npm-shrinkwrap|package-lock)\.(json5?|yaml)$`,
    String.raw`(^|/)(go\.(mod|sum|work)|setup\.(py|cfg)|pnpm-[\w.-]+|\.pnpmfile\.[cm]js|\.(npm|yarn)rc[\w.]*|binding\.gyp|tox\.ini|Pipfile|MANIFEST\.in)$`,
    String.raw`(^|/)\.(nvmrc|(node|python)-versions?|tool-versions|gitattributes|gitmodules|pnp\.\w+)$`,
    String.raw`(^|/)(patches|\.yarn|requirements|node_modules|\.venv)/|(requirements|constraints)[^/]*\.(txt|in)$`,
    String.raw`\.(lockb?|toml)$`,
  ].join("|"),
);
/** An install reads these for a package's metadata, and not because it works through their folder. */
const METADATA =
  /(^|\/)(\.[^/]*|(readme|licen[cs]e|copying|notice|authors|change|history)[^/]*|(__init__|__about__|_*version_*)(\.\w+)?)$/i;
export const PYTHON_MANIFEST = /(^|\/)(pyproject\.toml|setup\.(py|cfg))$/;

const MANIFESTS = ["package.json", "binding.gyp", "setup.py", "pyproject.toml"];
/** In a manifest, these make an install build from the project's source. A script is matched with its command. */
const BUILDS = String.raw`"((pre|post|pnpm:devPre)?(install|prepare)|prepublish)"[[:space:]]*:[[:space:]]*("[^"]*")?|ext.modules|cmdclass|cython|maturin|meson|scikit.build|setuptools.rust|backend-path|\.hooks[].]|["']targets["']`;
const GIT_HOOKS = String.raw`husky( install)?|simple-git-hooks|lefthook install`;
const BUILDS_NOTHING = new RegExp(
  String.raw`: *"(npx (-y )?)?(${GIT_HOOKS}|only-allow \w+|patch-package)( \|\| true)?"$`,
);

/** What one run of an install was seen to do with the project's files. */
export interface Footprint {
  /** The tracked files that it opened. */
  read: string[];
  /** The untracked files and folders that were there after it. */
  made: string[];
}

function stepsOf(setup: string): string[] {
  return setup
    .split(/&&|\|\||; *\}|\n/)
    .map((step) => step.replace(/^[\s{]+/, "").trim())
    .filter(Boolean);
}

/** Whether a set-up does nothing but install Node or Python packages into the workspace. */
export function isPlainInstall(setup: string): boolean {
  const steps = stepsOf(setup);
  return (
    steps.some((step) => INSTALLS.test(step)) &&
    steps.every((step) => [INSTALLS, SHELL_STEPS, OTHER_STEPS].some((kind) => kind.test(step))) &&
    !INSTALLS_ELSEWHERE.test(setup)
  );
}

/** The command that leaves a new shell as the set-up left its own. Empty if there is no need. */
export function shellStepsOf(setup: string): string {
  return stepsOf(setup)
    .filter((step) => SHELL_STEPS.test(step))
    .join(" && ");
}

/** What the manifests have an install run of the project's own. Without `among`, all in the commit are read. */
export async function ownScripts(
  git: Git,
  commit: string,
  among?: string[],
): Promise<{ builds: boolean; installsHooks: boolean }> {
  const paths = among
    ? among.filter((file) => MANIFESTS.includes(path.posix.basename(file))).map((file) => `:(literal)${file}`)
    : MANIFESTS.map((name) => `*${name}`);
  const found = paths.length > 0 ? await git.ask(["grep", "-hoiE", BUILDS, commit, "--", ...paths]) : null;
  const scripts = found?.split("\n") ?? [];
  return {
    builds: scripts.some((script) => !BUILDS_NOTHING.test(script)),
    installsHooks: scripts.some((script) => new RegExp(GIT_HOOKS).test(script)),
  };
}

/** Whether a clone of this commit can become one of another. Only a new one brings submodules and filtered files. */
export async function isMovable(git: Git, commit: string): Promise<boolean> {
  const marks = ["-e", "filter=", "-e", "[submodule", commit, "--", "*.gitattributes", ".gitmodules"];
  return (await git.ask(["grep", "--quiet", "--fixed-strings", ...marks])) === null;
}

/** Whether an install at `to` could differ from the one at `from`: by the names of the changed files, and by its footprint. */
export async function changesInstall(
  git: Git,
  from: string,
  to: string,
  { read, made }: Footprint = { read: [], made: [] },
): Promise<boolean> {
  const dirname = (file: string): string => path.posix.dirname(file);
  const inputs = new Set([...read, ...made]);
  const sources = read.filter((file) => !DECLARES_DEPENDENCIES.test(file) && !METADATA.test(file));
  const sourceFolders = new Set(sources.map(dirname));
  const pythonProjects = read.filter((file) => PYTHON_MANIFEST.test(file)).map(dirname);
  // An editable install notes which packages and modules it finds there.
  const pythonRoots = pythonProjects.flatMap((folder) => [folder, path.posix.join(folder, "src")]);

  const printed = await git.run(["diff-tree", "-r", "-t", "-z", "--ignore-submodules=none", from, to]);
  const changes = Array.from(printed.matchAll(/:(\d+) (\d+) [^\0]+\0([^\0]+)\0/g));
  const differs = changes.some(([, was, is, file = ""]) => {
    const modes = `${was} ${is}`;
    // A link may stand for any file, and a name that is not UTF-8 cannot be watched.
    if (/1[26]0000/.test(modes) || file.includes("\uFFFD")) return true;
    if (modes === "040000 040000") return false;
    if (DECLARES_DEPENDENCIES.test(file) || inputs.has(file)) return true;
    if (made.some((each) => file.startsWith(`${each}/`) || (!Number(is) && each.startsWith(`${file}/`))))
      return true;
    if (!modes.includes("000000")) return false;
    // A build backend fails on a package that is listed and missing, at any depth, and opens none to find out.
    const losesPackage = !Number(is) && (was === "040000" || file.endsWith("/__init__.py"));
    if (losesPackage && pythonProjects.some((folder) => nameIn(folder, file) !== null)) return true;
    const isModule = modes.includes("040000") || file.endsWith(".py");
    const place = dirname(file.replace(/\/__init__\.py$/, ""));
    return sourceFolders.has(dirname(file)) || (isModule && pythonRoots.includes(place));
  });
  const addedOrRemoved = changes.flatMap(([, was, is, file = ""]) =>
    /^(000000 100|100\d+ 000000)/.test(`${was} ${is}`) ? file : [],
  );
  return differs || isAnyNamed(git, from, read, addedOrRemoved);
}

/** An install may only look whether a file that a manifest names is there, as npm does before it links a `bin`. */
async function isAnyNamed(git: Git, commit: string, read: string[], files: string[]): Promise<boolean> {
  const manifests = read.filter((file) => PYTHON_MANIFEST.test(file) || /(^|\/)package\.json$/.test(file));
  const names = manifests.flatMap((manifest) =>
    files.flatMap((file) => nameIn(path.posix.dirname(manifest), file) ?? []),
  );
  if (names.length === 0) return false;
  const paths = manifests.map((file) => `:(literal)${file}`);
  const args = ["grep", "--quiet", "--fixed-strings", "--word-regexp", "-f", "-", commit, "--", ...paths];
  return (await git.attempt(args, { input: names.join("\n") })).exitCode !== 1;
}

/** Null for a file outside the folder. */
function nameIn(folder: string, file: string): string | null {
  if (folder === ".") return file;
  return file.startsWith(`${folder}/`) ? file.slice(folder.length + 1) : null;
}

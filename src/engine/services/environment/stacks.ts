// Detects how to install and test a folder, for each supported language.
import { z } from "zod";
import { messageOf } from "../../../protocol/failure.ts";
import { shellWord } from "../../../sandbox/quote.ts";
import { parsePythonIni, parseToml, type Table, valueAt } from "../../base/formats.ts";
import type { ProjectFolder } from "./project-folder.ts";

const anyRecord = z.record(z.string(), z.unknown()).catch({});
const Manifest = z.object({
  packageManager: z.string().catch(""),
  scripts: anyRecord,
  dependencies: anyRecord,
  devDependencies: anyRecord,
  optionalDependencies: anyRecord,
  workspaces: z.unknown().optional(),
});
type Manifest = z.infer<typeof Manifest>;

const LOCK_FILES = {
  pnpm: ["pnpm-lock.yaml"],
  yarn: ["yarn.lock"],
  bun: ["bun.lock", "bun.lockb"],
  npm: ["package-lock.json", "npm-shrinkwrap.json"],
};
type ToolName = keyof typeof LOCK_FILES;
const TOOL_NAMES = Object.keys(LOCK_FILES) as ToolName[];

/** Names for what tests need, the most specific first. */
const TEST_NAMES = ["test", "tests", "testing", "dev", "develop", "development"];
const ACTIVATE = ". .venv/bin/activate";
const NEW_VENV = ["python3 -m venv .venv", ACTIVATE];

export type Language = "node" | "python" | "go" | "rust";

/** How to install and test what one folder holds in one language. Commands run in that folder. */
export interface Stack {
  /** For the person, such as "Node (pnpm)". */
  title: string;
  /** Of the language, when the project pins one. */
  version?: string;
  setup: string[];
  check: string | null;
  /** Files that the commands create and git must ignore, besides LOCAL_EXCLUDES. */
  artifacts?: string[];
  notes?: string[];
}

interface NodeTool {
  /** Through npx, which every Node has, so that it is the project's version whatever is installed. */
  program: string;
  install: string;
  /** Runs the test script of every workspace. */
  testAll: string;
  artifacts?: string[];
}

export function detectNode(folder: ProjectFolder): Stack | null {
  const text = folder.text("package.json");
  if (text === null) return null;
  let manifest: Manifest;
  try {
    manifest = Manifest.parse(JSON.parse(text));
  } catch (error) {
    const problem = error instanceof z.ZodError ? "it is not an object" : messageOf(error);
    return unreadable("Node", folder.nameOf("package.json"), problem);
  }

  const [, named, pinned] = /^(npm|pnpm|yarn|bun)@(\d[\w.-]*)/.exec(manifest.packageManager) ?? [];
  const locked = TOOL_NAMES.filter((each) => LOCK_FILES[each].some((file) => folder.has(file)));
  const isPnpmWorkspace = folder.has("pnpm-workspace.yaml");
  const name = TOOL_NAMES.find((each) => each === named) ?? locked[0] ?? (isPnpmWorkspace ? "pnpm" : "npm");
  const tool = nodeTool(name, pinned, locked.includes(name), folder);

  const hasWorkspaces = isPnpmWorkspace || manifest.workspaces !== undefined;
  const { dependencies, devDependencies, optionalDependencies, scripts } = manifest;
  const hasPackages =
    Object.keys({ ...dependencies, ...devDependencies, ...optionalDependencies }).length > 0;
  const test = hasTests(scripts) ? (name === "bun" ? "run test" : "test") : null;
  const check = test ?? (hasWorkspaces && workspacesHaveTests(folder) ? tool.testAll : null);
  return {
    title: `Node (${name}${hasWorkspaces ? " workspaces" : ""})`,
    version: /^v?(\d+)/.exec((folder.text(".nvmrc") ?? folder.text(".node-version") ?? "").trim())?.[1],
    setup: hasPackages || hasWorkspaces ? [`${tool.program} ${tool.install}`] : [],
    check: check && `${tool.program} ${check}`,
    artifacts: tool.artifacts,
    notes:
      !named && locked.length > 1
        ? [`There are lock files of ${locked.join(" and ")}. ${name} is used.`]
        : [],
  };
}

export function detectPython(folder: ProjectFolder): Stack | null {
  const parsed = parseToml(folder.text("pyproject.toml") ?? "");
  const pyproject = parsed ?? {};
  const hasTable = (...keys: string[]): boolean => valueAt(pyproject, ...keys) !== undefined;
  const isPackage = hasTable("project") || hasTable("build-system") || folder.has("setup.py");
  const requirements = requirementFiles(folder);
  const tool =
    folder.has("uv.lock") || hasTable("tool", "uv")
      ? "uv"
      : folder.has("poetry.lock") || hasTable("tool", "poetry")
        ? "poetry"
        : "pip";
  const check = pythonCheck(folder, pyproject);
  const isProject = tool !== "pip" || isPackage || requirements.length > 0;
  if (!isProject && !parsed)
    return unreadable("Python", folder.nameOf("pyproject.toml"), "it is not valid TOML");
  if (!isProject && !(folder.has("pyproject.toml") && check)) return null;

  const extra = testName(
    valueAt(pyproject, "project", "optional-dependencies") ??
      valueAt(pyproject, "tool", "poetry", "extras") ??
      valueAt(parsePythonIni(folder.text("setup.cfg") ?? ""), "options", "extras_require") ??
      setupPyExtras(folder.text("setup.py") ?? ""),
  );
  const group = testName(pyproject["dependency-groups"]);
  const lockFile = `${tool}.lock`;
  const lacksPytest = check?.includes("pytest") && !/^name = "pytest"$/m.test(folder.text(lockFile) ?? "");
  const flag = (name: string, value: string | undefined): string => (value ? ` ${name} ${value}` : "");

  const pipTargets = [
    ...requirements.map((file) => `-r ${shellWord(file)}`),
    ...(isPackage ? [`-e ${shellWord(extra ? `.[${extra}]` : ".")}`] : []),
    ...(group ? [`--group ${group}`] : []),
    ...(lacksPytest ? ["pytest"] : []),
  ];
  const setups = {
    uv: [
      installTool("uv"),
      `uv sync${folder.has(lockFile) ? " --frozen" : ""}${flag("--extra", extra)}${flag("--group", group)}`,
      ACTIVATE,
      ...(lacksPytest ? ["uv pip install pytest"] : []),
    ],
    poetry: [
      installTool("poetry"),
      ...NEW_VENV,
      `poetry install --no-interaction${flag("--extras", extra)}`,
      ...(lacksPytest ? ["pip install pytest"] : []),
    ],
    pip: [
      ...NEW_VENV,
      ...(group ? ["pip install 'pip>=25.1'"] : []),
      ...(pipTargets.length > 0 ? [`pip install ${pipTargets.join(" ")}`] : []),
    ],
  };
  return {
    title: `Python (${tool})`,
    version: /^3\.\d+/.exec(folder.text(".python-version")?.trim() ?? "")?.[0],
    setup: setups[tool],
    check,
    artifacts: tool === "pip" || folder.has(lockFile) ? [] : [lockFile],
  };
}

export function detectGo(folder: ProjectFolder): Stack | null {
  if (folder.has("go.work"))
    return { title: "Go (workspace)", setup: [], check: "go test $(go list -m -f '{{.Path}}/...')" };
  const module = folder.text("go.mod");
  if (module === null) return null;
  const downloads = /^\s*require\b/m.test(module) && !folder.has("vendor/modules.txt");
  return { title: "Go", setup: downloads ? ["go mod download"] : [], check: "go test ./..." };
}

export function detectRust(folder: ProjectFolder): Stack | null {
  const manifest = folder.text("Cargo.toml");
  if (manifest === null) return null;
  const isWorkspace = parseToml(manifest)?.workspace !== undefined;
  const toolchain = folder.text("rust-toolchain.toml") ?? folder.text("rust-toolchain") ?? "";
  // The older `rust-toolchain` file may hold the channel alone.
  const channel = valueAt(parseToml(toolchain), "toolchain", "channel");
  const ignoresTarget = /^(\*\*)?\/?target\/?$/m.test(folder.text(".gitignore") ?? "");
  return {
    title: isWorkspace ? "Rust (workspace)" : "Rust",
    version: /^1\.\d+(\.\d+)?/.exec(typeof channel === "string" ? channel : toolchain.trim())?.[0],
    setup: ["cargo fetch"],
    check: isWorkspace ? "cargo test --workspace" : "cargo test",
    artifacts: [...(ignoresTarget ? [] : ["target"]), ...(folder.has("Cargo.lock") ? [] : ["Cargo.lock"])],
  };
}

function unreadable(title: string, file: string, problem: string): Stack {
  const note = `${file} cannot be read (${problem}), so it gave no setup and no check.`;
  return { title, setup: [], check: null, notes: [note] };
}

function nodeTool(
  name: ToolName,
  pinned: string | undefined,
  locked: boolean,
  folder: ProjectFolder,
): NodeTool {
  const install = (withoutLock: string): string => `install ${locked ? "--frozen-lockfile" : withoutLock}`;
  switch (name) {
    case "npm":
      return {
        program: "npm",
        install: locked ? "ci" : "install --no-package-lock",
        testAll: "test --workspaces --if-present",
      };
    case "pnpm": {
      const format = /^lockfileVersion: ['"]?(\d+)/m.exec(folder.text("pnpm-lock.yaml") ?? "")?.[1];
      const version = pinned ?? (format === "5" ? "7" : format === "6" ? "8" : "10");
      return { program: `npx --yes pnpm@${version}`, install: install("--no-lockfile"), testAll: "-r test" };
    }
    case "bun":
      return {
        program: `npx --yes bun@${pinned ?? "1"}`,
        install: install("--no-save"),
        testAll: "run --filter '*' test",
      };
    case "yarn": {
      const format = /^__metadata:\n +version: (\d+)/m.exec(folder.text("yarn.lock") ?? "")?.[1];
      const version = pinned ?? (format === undefined ? "1" : Number(format) < 7 ? "3" : "4");
      if (/^1\b/.test(version))
        return {
          program: `npx --yes yarn@${version}`,
          // Otherwise it looks for a newer Yarn, on a host that is no registry.
          install: `${install("--no-lockfile")} --non-interactive`,
          testAll: "workspaces run test",
        };
      return {
        program: `npx --yes @yarnpkg/cli-dist@${version}`,
        install: locked ? "install --immutable" : "install --no-immutable",
        testAll: "workspaces foreach --all run test",
        artifacts: [".yarn/install-state.gz", ".yarn/unplugged", ".pnp.*", ...(locked ? [] : ["yarn.lock"])],
      };
    }
  }
}

function hasTests({ test }: Manifest["scripts"]): boolean {
  return typeof test === "string" && test.trim() !== "" && !test.includes("no test specified");
}

/** Workspaces are nearly always one or two folders down. */
function workspacesHaveTests(root: ProjectFolder): boolean {
  const inner = (folder: ProjectFolder): ProjectFolder[] =>
    folder.folders().filter(({ path }) => !/(^|\/)(\.|node_modules$)/.test(path));
  return inner(root)
    .flatMap((folder) => [folder, ...inner(folder)])
    .some((folder) => {
      try {
        return hasTests(Manifest.parse(JSON.parse(folder.text("package.json") ?? "{}")).scripts);
      } catch {
        return false;
      }
    });
}

/** Installs it in a virtual environment of its own, apart from the project's packages. */
function installTool(tool: string): string {
  return `{ command -v ${tool} || { python3 -m venv ~/.${tool} && ~/.${tool}/bin/pip install ${tool} && PATH=$PATH:~/.${tool}/bin; }; }`;
}

function pythonCheck(folder: ProjectFolder, pyproject: Table): string | null {
  const configured =
    valueAt(pyproject, "tool", "pytest") !== undefined ||
    ["pytest.ini", "conftest.py"].some((file) => folder.has(file)) ||
    ["setup.cfg", "tox.ini"]
      .map((file) => parsePythonIni(folder.text(file) ?? ""))
      .some((sections) => "pytest" in sections || "tool:pytest" in sections);
  if (!configured && folder.has("manage.py")) return ".venv/bin/python manage.py test";
  const isTest = (file: string): boolean => /^(test_.*|.*_test|conftest)\.py$/.test(file);
  const near = folder
    .folders()
    .flatMap((inner) => (/(^|\/)tests?$/.test(inner.path) ? [inner, ...inner.folders()] : [inner]));
  const hasTests = [folder, ...near].some((each) => [...each.files(), ...each.files("tests")].some(isTest));
  return configured || hasTests ? ".venv/bin/python -m pytest" : null;
}

/** The main file, and the one that is most clearly for tests. */
function requirementFiles(folder: ProjectFolder): string[] {
  const forTests = TEST_NAMES.flatMap((name) => [
    `requirements-${name}.txt`,
    `requirements_${name}.txt`,
    `${name}-requirements.txt`,
    `${name}_requirements.txt`,
    `requirements/${name}.txt`,
    `${name}/requirements.txt`,
  ]);
  return [["requirements.txt", "requirements/base.txt"], forTests].flatMap(
    (names) => names.find((name) => folder.has(name)) ?? [],
  );
}

/** The keys of `extras_require`, which is code and so can only be matched. */
function setupPyExtras(source: string): Table {
  const [, extras = ""] = /extras_require\s*=\s*(?:\{|dict\()([^}]*)/.exec(source) ?? [];
  const keys = extras.matchAll(/(?:^|[{,])\s*["']?([\w-]+)["']?\s*[=:]/gm);
  return Object.fromEntries(Array.from(keys, ([, name = ""]) => [name, true]));
}

function testName(extras: unknown): string | undefined {
  return TEST_NAMES.find((name) => valueAt(extras, name) !== undefined);
}

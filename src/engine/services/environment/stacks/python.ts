import { shellWord } from "../../../../sandbox/quote.ts";
import { parsePythonIni, parseToml, type Table, valueAt } from "../../../base/formats.ts";
import type { ProjectFolder } from "../project-folder.ts";
import { isListed, pathWord, type Stack, strings, unreadable } from "./stack.ts";

/** Names for what tests need, the most specific first. */
const TEST_NAMES = ["test", "tests", "testing", "dev", "develop", "development"];
const ACTIVATE = ". .venv/bin/activate";
const NEW_VENV = ["python3 -m venv .venv", ACTIVATE];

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
    member(inner, path) {
      const members = strings(valueAt(pyproject, "tool", "uv", "workspace", "members"));
      if (!inner.has("pyproject.toml") || !isListed(path, members)) return null;
      return { check: pythonCheck(inner, {}) && `.venv/bin/python -m pytest ${pathWord(path)}` };
    },
  };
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

import type { ProjectFolder } from "../project-folder.ts";
import { shellWord, type Stack } from "./stack.ts";

/** Names for what tests need, the most specific first. */
const TEST_NAMES = ["test", "tests", "testing", "dev", "develop", "development"];
const ACTIVATE = ". .venv/bin/activate";
const NEW_VENV = ["python3 -m venv .venv", ACTIVATE];

export function detectPython(folder: ProjectFolder): Stack | null {
  const pyproject = folder.text("pyproject.toml") ?? "";
  const hasTable = (name: string): boolean => tableOf(pyproject, name) !== null;
  const isPackage = ["project", "build-system"].some(hasTable) || folder.has("setup.py");
  const requirements = requirementFiles(folder);
  const tool =
    folder.has("uv.lock") || hasTable("tool.uv")
      ? "uv"
      : folder.has("poetry.lock") || hasTable("tool.poetry")
        ? "poetry"
        : "pip";
  const check = checkOf(folder, pyproject);
  if (tool === "pip" && !isPackage && requirements.length === 0 && !(pyproject && check)) return null;

  const extra = testName(
    tableOf(pyproject, "project.optional-dependencies") ??
      tableOf(pyproject, "tool.poetry.extras") ??
      tableOf(folder.text("setup.cfg") ?? "", "options.extras_require") ??
      /extras_require\s*=\s*(?:\{|dict\()([^}]*)/.exec(folder.text("setup.py") ?? "")?.[1],
  );
  const group = testName(tableOf(pyproject, "dependency-groups"));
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
      obtain("uv"),
      `uv sync${folder.has(lockFile) ? " --frozen" : ""}${flag("--extra", extra)}${flag("--group", group)}`,
      ACTIVATE,
      ...(lacksPytest ? ["uv pip install pytest"] : []),
    ],
    poetry: [
      obtain("poetry"),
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
    leaves: tool === "pip" || folder.has(lockFile) ? [] : [lockFile],
  };
}

/** In an environment of its own, where it cannot disturb the project's packages. */
function obtain(tool: string): string {
  return `{ command -v ${tool} || { python3 -m venv ~/.${tool} && ~/.${tool}/bin/pip install ${tool} && PATH=$PATH:~/.${tool}/bin; }; }`;
}

function checkOf(folder: ProjectFolder, pyproject: string): string | null {
  const configured =
    /^\[tool\.pytest/m.test(pyproject) ||
    ["pytest.ini", "conftest.py"].some((file) => folder.has(file)) ||
    /^\[(tool:)?pytest\]/m.test(`${folder.text("setup.cfg") ?? ""}\n${folder.text("tox.ini") ?? ""}`);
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

/** The lines under a `[name]` heading of a TOML or INI file. */
function tableOf(text: string, name: string): string | null {
  const table = text
    .split(/^(?=[ \t]*\[+[\w. "-]+\]+[ \t]*(?:#.*)?$)/m)
    .find((part) => part.trimStart().startsWith(`[${name}]`));
  return table ?? null;
}

function testName(table: string | null | undefined): string | undefined {
  return TEST_NAMES.find((name) =>
    new RegExp(`(^|[{,])\\s*["']?${name}["']?\\s*[=:]`, "m").test(table ?? ""),
  );
}

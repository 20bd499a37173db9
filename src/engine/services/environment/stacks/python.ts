import type { VersionRange } from "../../../../protocol/values.ts";
import { shellWord } from "../../../../sandbox/quote.ts";
import { parseToml, type Table, valueAt } from "../../../base/formats.ts";
import type { ProjectFolder } from "../project-folder.ts";
import { commandsIn } from "../sources/ci.ts";
import { readTox, type Tox } from "../sources/tox.ts";
import {
  isWithin,
  narrowed,
  newestPythonOn,
  pinOf,
  preferredVersion,
  requiredRange,
  spanOf,
  testedRange,
} from "../sources/versions.ts";
import { hasTestFiles, mainTestJob, PYTHON, pythonCheck } from "./python-check.ts";
import { type Needs, pythonNeeds, requirementFiles } from "./python-needs.ts";
import { type Project, strings } from "../sources/project.ts";
import { dayOf, firstPassing, isListed, pathWord, type Stack, unreadable } from "./stack.ts";

const ACTIVATE = ". .venv/bin/activate";
const NEW_VENV = ["python3 -m venv .venv", ACTIVATE];
/** That of `sandbox-images/python`. */
const IMAGE_VERSION = "3.13";
/** Before this day, the usual build backends could not install a project as editable in the standard way. */
const EDITABLE_SINCE = "2022-12-01";
const BACKENDS = ["setuptools", "flit-core", "poetry-core"];

interface Install {
  folder: ProjectFolder;
  pyproject: Table;
  needs: Needs;
  isPackage: boolean;
  /** `pytest`, if the check runs it and no lock file has it. */
  runner: string[];
  asOf: Date | null;
}

export function detectPython(folder: ProjectFolder, project: Project): Stack | null {
  const parsed = parseToml(folder.text("pyproject.toml") ?? "");
  const pyproject = parsed ?? {};
  const hasTable = (...keys: string[]): boolean => valueAt(pyproject, ...keys) !== undefined;
  const isPackage = hasTable("project") || hasTable("build-system") || folder.has("setup.py");
  const tool =
    folder.has("uv.lock") || hasTable("tool", "uv")
      ? "uv"
      : folder.has("poetry.lock") || hasTable("tool", "poetry")
        ? "poetry"
        : "pip";
  const isProject =
    tool !== "pip" || isPackage || folder.has("Pipfile") || requirementFiles(folder).length > 0;
  if (!isProject && !parsed)
    return unreadable("Python", folder.nameOf("pyproject.toml"), "it is not valid TOML");
  if (!isProject && !folder.has("pyproject.toml")) return null;

  const tox = readTox(folder, pyproject);
  const job = mainTestJob(folder, commandsIn(project.ci, folder));
  const check = pythonCheck(folder, pyproject, tox, job);
  if (!isProject && !check) return null;

  const needs = pythonNeeds(folder, pyproject, tox, job);
  const lockFile = `${tool}.lock`;
  const lacksPytest =
    check?.includes("-m pytest") &&
    !/^name = "pytest"$/m.test(folder.text(lockFile) ?? "") &&
    !(tool === "pip" && needs.packages.includes("pytest"));
  const install = {
    folder,
    pyproject,
    needs,
    isPackage,
    runner: lacksPytest ? ["pytest"] : [],
    asOf: project.asOf,
  };
  const pin = pinOf("python", folder, project);
  const supported = pin ? { min: pin, max: pin } : supportedRange(folder, pyproject, tox, project);
  return {
    title: `Python (${tool})`,
    version:
      pin ??
      supported.preferred ??
      (isWithin(IMAGE_VERSION, supported)
        ? undefined
        : isWithin(IMAGE_VERSION, { min: supported.min })
          ? supported.max
          : supported.min),
    supported,
    setup: { uv: withUv, poetry: withPoetry, pip: withPip }[tool](install),
    check,
    artifacts: [
      ...(tool === "pip" || folder.has(lockFile) ? [] : [lockFile]),
      ...(/setup_requires/.test(`${folder.text("setup.py")}${folder.text("setup.cfg")}`) ? [".eggs"] : []),
    ],
    member(inner, path) {
      const listed = (key: string): boolean =>
        isListed(path, strings(valueAt(pyproject, "tool", "uv", "workspace", key)));
      if (!inner.has("pyproject.toml") || !listed("members") || listed("exclude")) return null;
      return { check: hasTestFiles(inner) ? `${PYTHON} -m pytest ${pathWord(path)}` : null };
    },
  };
}

function supportedRange(
  folder: ProjectFolder,
  pyproject: Table,
  tox: Tox | null,
  project: Project,
): VersionRange {
  const manifests = ["pyproject.toml", "setup.cfg", "setup.py"]
    .map((file) => folder.text(file) ?? "")
    .join("\n");
  const [requirement = ""] = strings([
    valueAt(pyproject, "project", "requires-python"),
    valueAt(pyproject, "tool", "poetry", "dependencies", "python"),
    /python_requires\s*=\s*["']?([^"'\n]*)/.exec(manifests)?.[1],
  ]);
  const required = requiredRange("python", requirement);
  const inCi = testedRange("python", project);
  const classifiers = spanOf(manifests.match(/(?<=Programming Language :: Python :: )3\.\d+/g) ?? []);
  const inTox = spanOf(tox?.pythons ?? []);
  const { preferred } = preferredVersion("python", project);
  const { min, max } = spanOf([inCi, classifiers, inTox].flatMap((range) => [range.min, range.max]));
  // A list that nothing runs goes stale while the project's dependencies move on, so only CI's limits a live project.
  const isLimited = inCi.max !== undefined || project.asOf !== null;
  const released = newestPythonOn(project.asOf ?? new Date());
  const newest = isLimited ? spanOf([spanOf([max, released]).min, preferred]).max : undefined;
  return narrowed(required, { min: required.min ? undefined : min, max: newest, preferred });
}

function withUv({ folder, pyproject, needs, runner, asOf }: Install): string[] {
  const isLocked = folder.has("uv.lock");
  const sync = [
    "uv sync",
    ...(isLocked ? ["--frozen"] : []),
    ...(valueAt(pyproject, "tool", "uv", "workspace") ? ["--all-packages"] : []),
    ...needs.extras.map((name) => `--extra ${name}`),
    ...needs.groups.map((name) => `--group ${name}`),
  ].join(" ");
  const attempts = [
    ...(asOf && !isLocked ? [`${sync} --exclude-newer ${dayOf(asOf)}`] : []),
    // uv would download the pinned Python, from a host that is no registry, although another may do.
    ...(folder.has(".python-version") ? [`${sync} --no-python-downloads`, `${sync} --python python3`] : []),
  ];
  const more = runner.length > 0 ? [...runner, ...needs.packages.filter((name) => name !== "pytest")] : [];
  return [
    installTool("uv"),
    attempts.length > 0 ? firstPassing(...attempts, sync) : sync,
    ACTIVATE,
    ...(more.length > 0 ? [`uv pip install ${more.map(shellWord).join(" ")}`] : []),
  ];
}

function withPoetry({ pyproject, needs, runner }: Install): string[] {
  const optional = ["test", "tests", "testing"].filter(
    (name) => valueAt(pyproject, "tool", "poetry", "group", name, "optional") === true,
  );
  const options = [
    ...needs.extras.map((name) => ` --extras ${name}`),
    ...optional.map((name) => ` --with ${name}`),
  ];
  return [
    installTool("poetry"),
    ...NEW_VENV,
    `poetry install --no-interaction${options.join("")}`,
    ...runner.map((name) => `pip install ${name}`),
  ];
}

function withPip({ needs, isPackage, runner, asOf }: Install): string[] {
  const { requirements, constraints, extras, groups, packages } = needs;
  const targets = [
    ...requirements.map((file) => `-r ${pathWord(file)}`),
    ...(isPackage ? [`-e ${shellWord(extras.length > 0 ? `.[${extras.join(",")}]` : ".")}`] : []),
    ...groups.map((name) => `--group ${name}`),
    ...[...packages, ...runner].map(shellWord),
  ];
  if (targets.length === 0) return NEW_VENV;
  const all = [...constraints.map((file) => `-c ${pathWord(file)}`), ...targets].join(" ");
  const latest = [...(groups.length > 0 ? ["pip install 'pip>=25.1'"] : []), `pip install ${all}`];
  if (!asOf) return [...NEW_VENV, ...latest];

  const backends = dayOf(asOf) < EDITABLE_SINCE ? BACKENDS : [];
  const dated = [
    // The packages of that day do not run on a Python that came out later.
    `python -c 'import sys; sys.exit(sys.version_info[:2] > (${newestPythonOn(asOf).replace(".", ", ")}))'`,
    "pip install --ignore-requires-python --only-binary uv uv",
    [
      // As pip does. Otherwise an old package warns when it is imported, which fails a strict test suite.
      `uv pip install --compile-bytecode --exclude-newer ${dayOf(asOf)}`,
      ...backends.map((name) => `--exclude-newer-package ${name}=${EDITABLE_SINCE}`),
      all,
    ].join(" "),
  ];
  const fallback = latest.join(" && ");
  return [...NEW_VENV, firstPassing(dated.join(" && "), latest.length > 1 ? `{ ${fallback}; }` : fallback)];
}

/** Installs it in a virtual environment of its own, apart from the project's packages. */
function installTool(tool: string): string {
  return `{ command -v ${tool} || { python3 -m venv ~/.${tool} && ~/.${tool}/bin/pip install ${tool} && PATH=$PATH:~/.${tool}/bin; }; }`;
}

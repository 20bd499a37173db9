// Reads the jobs of GitHub Actions and GitLab CI: what they run, and on which versions of a language.
import path from "node:path";
import { parse } from "yaml";
import { type Table, valueAt } from "../../../base/formats.ts";
import type { ProjectFolder } from "../project-folder.ts";
import { commandsOf } from "./shell-text.ts";

const WORKFLOWS = ".github/workflows";
const MOST_WORKFLOWS = 40;
const MOST_CHARACTERS = 100_000;
const RUNS_TESTS = /(\b|_)(py|c|vi|unit)?tests?(\b|_)|\b(tox|nox|jest|mocha|coverage|mvnw?|gradlew?)\b/;
/** Jobs that try something other than the project as it is meant to be used. */
const SIDE_JOB =
  /lint|docs?\b|publish|release|deploy|bench|fuzz|nightly|canary|codeql|e2e|browser|downstream|ecosystem|upstream|minimum|lowest|oldest/i;
const EXPRESSION = /^\$\{\{\s*(matrix|env)\.([\w.-]+)\s*\}\}$/;
const IMAGE = /(?:^|\/)(python|node|openjdk|eclipse-temurin):(\d+(?:\.\d+)?|latest|lts)/;

export type Versioned = "python" | "node" | "java";

export interface CiCommand {
  words: string[];
  /** From the repository's root. */
  folder: string;
  /** It runs only for some of the job's matrix, or some events. */
  isConditional: boolean;
}

export interface CiJob {
  commands: CiCommand[];
  /** As written, such as "3.12", "lts/*" or "pypy3.10". */
  versions: Record<Versioned, string[]>;
  /** Its Rust is always the nightly one. */
  isNightly?: boolean;
}

export interface Ci {
  /** Those that test the project on Linux, those of its main workflow first. */
  jobs: CiJob[];
  /** The files from which any job takes a language's version, from the repository's root. */
  versionFiles: Record<Versioned, string[]>;
}

export function readCi(top: ProjectFolder): Ci {
  const rank = (file: string): number => Number(!/^(ci|tests?|main|build)\./i.test(file));
  const workflows = top
    .files(WORKFLOWS)
    .filter((file) => /\.ya?ml$/.test(file) && !SIDE_JOB.test(file.replace(/.*(test|\bci\b).*/i, "")))
    .sort((a, b) => rank(a) - rank(b))
    .slice(0, MOST_WORKFLOWS)
    .map((file) => documentOf(top, `${WORKFLOWS}/${file}`));
  const jobs = [
    ...workflows.flatMap((workflow) => githubJobs(top, workflow)),
    ...gitlabJobs(documentOf(top, ".gitlab-ci.yml")),
  ].filter(({ commands }) => commands.some(({ words }) => RUNS_TESTS.test(words.join(" "))));
  // Where the tests run on a matrix, only the other jobs name the usual version.
  const steps = workflows
    .flatMap((workflow) => entriesOf(valueAt(workflow, "jobs")))
    .sort(([a], [b]) => Number(SIDE_JOB.test(a)) - Number(SIDE_JOB.test(b)))
    .flatMap(([, job]) => stepsOf(top, job));
  const filesOf = (language: Versioned): string[] => [
    ...new Set(steps.flatMap((step) => textsOf(valueAt(step, "with", `${language}-version-file`)))),
  ];
  return { jobs, versionFiles: { python: filesOf("python"), node: filesOf("node"), java: filesOf("java") } };
}

/** For each job, the commands that it always runs in `folder`. */
export function commandsIn({ jobs }: Ci, folder: ProjectFolder): string[][][] {
  return jobs.map(({ commands }) =>
    commands.flatMap((command) =>
      command.folder === folder.path && !command.isConditional ? [command.words] : [],
    ),
  );
}

function documentOf(top: ProjectFolder, file: string): unknown {
  const text = top.text(file) ?? "";
  return text.length <= MOST_CHARACTERS ? parseYaml(text) : null;
}

function githubJobs(top: ProjectFolder, workflow: unknown): CiJob[] {
  return entriesOf(valueAt(workflow, "jobs")).flatMap(([id, job]) => {
    const isElsewhere = /^(windows|macos)/i.test(textsOf(valueAt(job, "runs-on"))[0] ?? "");
    if (isElsewhere || (SIDE_JOB.test(id) && !/(^|and.)(unit.?)?tests?$|^test.and/i.test(id))) return [];
    const steps = stepsOf(top, job);
    const matrix = valueAt(job, "strategy", "matrix");
    const rows = [matrix, ...listOf(valueAt(matrix, "include"))];
    const resolve = (text: string): string[] => {
      const [, scope, name = ""] = EXPRESSION.exec(text) ?? [];
      if (!scope) return [text];
      if (scope === "env") return textsOf(valueAt(job, "env", name) ?? valueAt(workflow, "env", name));
      const [key = "", ...inner] = name.split(".");
      return rows.flatMap((row) => listOf(valueAt(row, key))).flatMap((v) => textsOf(valueAt(v, ...inner)));
    };
    const versionsOf = (language: Versioned): string[] => {
      const named = steps
        .flatMap((step) => textsOf(valueAt(step, "with", `${language}-version`)))
        .flatMap((text) => (text.includes("${{") ? resolve(text) : text.trim().split("\n")));
      // The step may compute its version, or a tool such as uv may take it from the matrix.
      const keys = [language, `${language}-version`, `${language}_version`];
      return [...named, ...keys.flatMap((key) => resolve(`\${{ matrix.${key} }}`))];
    };
    const usualFolder = [job, workflow].map((each) => valueAt(each, "defaults", "run", "working-directory"));
    const commands = steps.flatMap((step) => {
      const [folder = "."] = textsOf([valueAt(step, "working-directory"), ...usualFolder]);
      return commandsFrom(textsOf(valueAt(step, "run")), folder, valueAt(step, "if") !== undefined);
    });
    const toolchains = steps.flatMap((step) =>
      textsOf(
        valueAt(step, "with", "toolchain") ??
          /toolchain@(.*)/.exec(textsOf(valueAt(step, "uses")).join())?.[1],
      ).flatMap(resolve),
    );
    return {
      commands,
      isNightly: toolchains.length > 0 && toolchains.every((name) => name.startsWith("nightly")),
      versions: { python: versionsOf("python"), node: versionsOf("node"), java: versionsOf("java") },
    };
  });
}

function stepsOf(top: ProjectFolder, job: unknown): unknown[] {
  return listOf(valueAt(job, "steps")).flatMap((step) => [step, ...stepsOfAction(top, step)]);
}

/** The steps of an action that the repository itself holds. */
function stepsOfAction(top: ProjectFolder, step: unknown): unknown[] {
  const [uses = ""] = textsOf(valueAt(step, "uses"));
  if (!uses.startsWith("./")) return [];
  const action = documentOf(top, `${uses}/action.yml`) ?? documentOf(top, `${uses}/action.yaml`);
  return listOf(valueAt(action, "runs", "steps"));
}

function gitlabJobs(pipeline: unknown): CiJob[] {
  return entriesOf(pipeline).flatMap(([name, job]) => {
    if (name.startsWith(".") || SIDE_JOB.test(name)) return [];
    const parents = textsOf(valueAt(job, "extends")).map((parent) => valueAt(pipeline, parent));
    const scopes = [job, ...parents.reverse(), valueAt(pipeline, "default"), pipeline];
    const setting = (key: string): unknown => scopes.map((scope) => valueAt(scope, key)).find(Boolean);
    const [image = ""] = textsOf(valueAt(setting("image"), "name") ?? setting("image"));
    const [, language, version = ""] = IMAGE.exec(image) ?? [];
    const on = (...names: string[]): string[] => (language && names.includes(language) ? [version] : []);
    return {
      commands: commandsFrom(textsOf([setting("before_script"), setting("script")]), ".", false),
      versions: { python: on("python"), node: on("node"), java: on("openjdk", "eclipse-temurin") },
    };
  });
}

function commandsFrom(scripts: string[], start: string, isConditional: boolean): CiCommand[] {
  const tidy = (folder: string): string => path.posix.join(folder, ".").replace(/\/$/, "");
  let folder = tidy(start);
  let depth = 0;
  return scripts.flatMap(commandsOf).map((words) => {
    const [program = "", operand = "."] = words;
    if (program === "cd") folder = tidy(`${folder}/${operand}`);
    depth += Number(/^(if|case)$/.test(program)) - Number(/^(fi|esac)$/.test(program));
    return { words, folder, isConditional: isConditional || depth > 0 };
  });
}

function entriesOf(value: unknown): [string, unknown][] {
  return typeof value === "object" && value !== null ? Object.entries(value as Table) : [];
}

function listOf(value: unknown): unknown[] {
  return value === undefined ? [] : [value].flat(3);
}

function textsOf(value: unknown): string[] {
  return listOf(value).filter((item) => typeof item === "string");
}

/** Every scalar stays a string, so that 3.10 is not 3.1. Null when the text is not valid YAML. */
export function parseYaml(text: string): unknown {
  try {
    return parse(text, { schema: "failsafe", merge: true, uniqueKeys: false, logLevel: "error" });
  } catch {
    return null;
  }
}

import { z } from "zod";
import { messageOf } from "../../../../protocol/failure.ts";
import { parseJsonc, valueAt } from "../../../base/formats.ts";
import type { ProjectFolder } from "../project-folder.ts";
import { commandsIn, parseYaml } from "../sources/ci.ts";
import {
  isWithin,
  narrowed,
  newestNodeOn,
  pinOf,
  preferredVersion,
  releaseOf,
  requiredRange,
  testedRange,
} from "../sources/versions.ts";
import { nodeCheck, scriptCalled, type ScriptRunner, type Scripts } from "./node-scripts.ts";
import { type Project, strings } from "../sources/project.ts";
import { dayOf, firstPassing, inFolder, isListed, pathWord, type Stack, unreadable } from "./stack.ts";

const anyRecord = z.record(z.string(), z.unknown()).catch({});
const Manifest = z.looseObject({
  packageManager: z.string().catch(""),
  scripts: anyRecord.transform((scripts): Scripts =>
    Object.fromEntries(
      Object.entries(scripts).flatMap(([name, text]) => (typeof text === "string" ? [[name, text]] : [])),
    ),
  ),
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

const OLDEST_IMAGE = 12;

interface NodeTool {
  /** Through npx, which every Node has, so that it is the project's version whatever is installed. */
  program: string;
  install: string;
  /** Runs the test script of every workspace. */
  testAll: string;
  /** Runs a quoted command with the package's programs, where `npx -c` would not. */
  exec?: string;
  oldestNode?: string;
  artifacts?: string[];
}

export function detectNode(folder: ProjectFolder, project: Project): Stack | null {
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
  const packages = Object.keys({ ...dependencies, ...devDependencies, ...optionalDependencies });
  const runner: ScriptRunner = {
    run: (script) =>
      `${tool.program} ${script === "test" && name !== "bun" ? "" : "run "}${pathWord(script)}`,
    exec: (command) => `${tool.exec ? `${tool.program} ${tool.exec}` : "npx -c"} ${command}`,
  };
  const jobs = commandsIn(project.ci, folder).map((commands) =>
    commands.flatMap((words) => scriptCalled(words, scripts) ?? []),
  );
  const own = nodeCheck(folder, scripts, jobs.flat(), runner);
  const patterns = strings(
    isPnpmWorkspace
      ? valueAt(parseYaml(folder.text("pnpm-workspace.yaml") ?? ""), "packages")
      : (valueAt(manifest.workspaces, "packages") ?? manifest.workspaces),
  );
  const tests =
    own?.command ??
    (hasWorkspaces && workspacesHaveTests(folder, patterns, runner)
      ? `${tool.program} ${tool.testAll}`
      : null);
  // An application's tests seldom need its build, which is slow. Those of a library may import what it builds.
  const isLibrary = hasWorkspaces || ["main", "exports", "bin"].some((key) => key in manifest);
  const build =
    isLibrary && buildsFirst(jobs, own?.script ?? "test", scripts) ? `${runner.run("build")} && ` : "";

  const skips = own?.needsBrowser ? "" : browserDownloadSkips(packages);
  const install = `${skips}${tool.program} ${tool.install}`;
  const asOf = name === "npm" && locked.length === 0 ? project.asOf : null;
  return {
    title: `Node (${name}${hasWorkspaces ? " workspaces" : ""})`,
    ...versionsOf(folder, manifest, tool, project),
    setup:
      packages.length > 0 || hasWorkspaces
        ? [asOf ? firstPassing(`${install} --before=${dayOf(asOf)}`, install) : install]
        : [],
    check: tests && build + tests,
    needsBrowser: own?.needsBrowser,
    artifacts: tool.artifacts,
    member(inner, path) {
      if (!inner.has("package.json") || !isListed(path, patterns)) return null;
      const check = nodeCheck(inner, scriptsIn(inner), [], runner);
      return { check: check && !check.needsBrowser ? build + inFolder(path, check.command) : null };
    },
    notes: [
      ...(!named && locked.length > 1
        ? [`There are lock files of ${locked.join(" and ")}. ${name} is used.`]
        : []),
      ...(own?.onlyLints
        ? [
            `The ${own.script} script of ${folder.nameOf("package.json")} only lints, so the check runs no tests.`,
          ]
        : []),
      ...(own && own.leftOut.length > 0
        ? [
            `The check is the ${own.script} script of ${folder.nameOf("package.json")} without ${own.leftOut.join(", ")}.`,
          ]
        : []),
    ],
  };
}

function versionsOf(
  folder: ProjectFolder,
  manifest: Manifest,
  tool: NodeTool,
  project: Project,
): Pick<Stack, "version" | "supported"> {
  const [volta = ""] = strings(valueAt(manifest, "volta", "node"));
  const pin = pinOf("node", folder, project) ?? releaseOf("node", volta);
  if (pin) return { version: pin, supported: { min: pin, max: pin } };
  const [engines = ""] = strings(valueAt(manifest, "engines", "node"));
  const supported = narrowed(
    requiredRange("node", engines),
    { min: tool.oldestNode },
    testedRange("node", project),
    preferredVersion("node", project),
  );
  if (supported.preferred) return { supported, version: supported.preferred };
  if (isWithin(newestNodeOn(new Date()), supported)) return { supported };
  // Odd releases are short-lived, and the oldest images lack what a sandbox needs.
  const newest = Number(supported.max ?? supported.min);
  const even = String(newest - (newest % 2));
  return {
    supported,
    version: String(Math.max(OLDEST_IMAGE, isWithin(even, supported) ? Number(even) : newest)),
  };
}

/** Whether CI runs the build script before the tests, and the tests do not run it themselves. */
function buildsFirst(jobs: string[][], test: string, scripts: Scripts): boolean {
  if (/\bbuild\b|\b(turbo|nx)\b/.test(`${scripts[`pre${test}`] ?? ""} ${scripts[test] ?? ""}`)) return false;
  const before = jobs.flatMap((called) => {
    const index = called.findIndex((script) => script === test || /^test([:-](ci|cov\w*))?$/.test(script));
    return index < 0 ? [] : [called.slice(0, index)];
  });
  return before.length > 0 && before.every((called) => called.includes("build"));
}

/** Installing these downloads a browser, from a host that is no registry, for tests that the check leaves out. */
function browserDownloadSkips(packages: string[]): string {
  const isForKarma = packages.includes("puppeteer") && packages.includes("karma");
  return `${packages.includes("cypress") ? "CYPRESS_INSTALL_BINARY=0 " : ""}${isForKarma ? "PUPPETEER_SKIP_DOWNLOAD=1 " : ""}`;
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
      return {
        program: `npx --yes pnpm@${version}`,
        install: install("--no-lockfile"),
        testAll: "-r test",
        exec: "exec sh -c",
        oldestNode: parseInt(version) >= 11 ? "22" : undefined,
      };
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
        exec: "exec",
        artifacts: [".yarn/install-state.gz", ".yarn/unplugged", ".pnp.*", ...(locked ? [] : ["yarn.lock"])],
      };
    }
  }
}

function scriptsIn(folder: ProjectFolder): Scripts {
  return Manifest.safeParse(parseJsonc(folder.text("package.json") ?? "").value).data?.scripts ?? {};
}

/** Without any, the command that tests them all passes. */
function workspacesHaveTests(root: ProjectFolder, patterns: string[], runner: ScriptRunner): boolean {
  return root.someFile((file) => {
    const [, path] = /^(.*)\/package\.json$/.exec(file) ?? [];
    if (path === undefined || !isListed(path, patterns)) return false;
    const inner = root.inner(path);
    return nodeCheck(inner, scriptsIn(inner), [], runner)?.script === "test";
  });
}

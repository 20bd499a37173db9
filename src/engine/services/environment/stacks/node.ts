import { z } from "zod";
import { messageOf } from "../../../../protocol/failure.ts";
import { parseJsonc, valueAt } from "../../../base/formats.ts";
import type { ProjectFolder } from "../project-folder.ts";
import { inFolder, isListed, type Stack, strings, unreadable } from "./stack.ts";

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
    member(inner, path) {
      const patterns = isPnpmWorkspace
        ? Array.from(
            (folder.text("pnpm-workspace.yaml") ?? "").matchAll(/^\s*- *["']?([^"'\s]+)/gm),
            (match) => match[1] ?? "",
          )
        : strings(valueAt(manifest.workspaces, "packages") ?? manifest.workspaces);
      if (!inner.has("package.json") || !isListed(path, patterns)) return null;
      const own = Manifest.safeParse(parseJsonc(inner.text("package.json") ?? "").value).data;
      return { check: own && hasTests(own.scripts) ? inFolder(path, `${tool.program} run test`) : null };
    },
    notes:
      !named && locked.length > 1
        ? [`There are lock files of ${locked.join(" and ")}. ${name} is used.`]
        : [],
  };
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

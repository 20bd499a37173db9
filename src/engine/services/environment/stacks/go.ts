import type { ProjectFolder } from "../project-folder.ts";
import { pinOf } from "../sources/versions.ts";
import type { Project } from "../sources/project.ts";
import { inFolder, onlyCompiles, SKIPPED_FOLDERS, type Stack } from "./stack.ts";

const MOST_MODULES = 8;

export function detectGo(folder: ProjectFolder, project: Project): Stack | null {
  const version = pinOf("go", folder, project);
  const workspace = folder.text("go.work");
  const member: Stack["member"] = (inner, path) => {
    if (!inner.has("go.mod")) return null;
    const isOutside = workspace?.split(/[\s"()]+/).every((word) => word.replace(/^\.\/|\/$/g, "") !== path);
    return {
      check: hasTests(inner) ? inFolder(path, `${isOutside ? "GOWORK=off " : ""}go test ./...`) : null,
    };
  };
  if (workspace !== null)
    return {
      title: "Go (workspace)",
      setup: [],
      check: "go test $(go list -m -f '{{.Path}}/...')",
      member,
      version,
    };
  const module = folder.text("go.mod");
  if (module === null) return null;
  const downloads = /^[ \t]*require\b/m.test(module) && !folder.has("vendor/modules.txt");
  // `./...` stops at a folder that is a module of its own.
  const modules = innerModules(folder);
  const checked = modules.length <= MOST_MODULES ? modules : [];
  return {
    title: "Go",
    setup: downloads ? ["go mod download"] : [],
    check: [".", ...checked].map((each) => inFolder(each, "go test ./...")).join(" && "),
    notes: [
      ...(hasTests(folder) ? [] : [onlyCompiles(folder.nameOf("go.mod"))]),
      ...(checked === modules
        ? []
        : [
            `The check leaves out the ${modules.length} modules below ${folder.nameOf("go.mod")}. Start a task in one to check it.`,
          ]),
    ],
    member,
    version,
  };
}

function hasTests(folder: ProjectFolder): boolean {
  return folder.someFile((file) => file.endsWith("_test.go"));
}

/** Those that are part of the product and have tests. */
function innerModules(folder: ProjectFolder): string[] {
  return folder
    .allFiles()
    .flatMap((file) => /^(.*)\/go\.mod$/.exec(file)?.[1] ?? [])
    .filter((each) => !each.split("/").some((name) => SKIPPED_FOLDERS.test(name)))
    .filter((each) => !folder.has(`${each}/.git`) && hasTests(folder.inner(each)));
}

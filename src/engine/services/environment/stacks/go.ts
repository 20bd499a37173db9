import type { ProjectFolder } from "../project-folder.ts";
import { pinOf } from "../sources/versions.ts";
import type { Project } from "../sources/project.ts";
import { inFolder, type Stack } from "./stack.ts";

export function detectGo(folder: ProjectFolder, project: Project): Stack | null {
  const version = pinOf("go", folder, project);
  const workspace = folder.text("go.work");
  const member: Stack["member"] = (inner, path) => {
    if (!inner.has("go.mod")) return null;
    const isOutside = workspace?.split(/[\s"()]+/).every((word) => word.replace(/^\.\/|\/$/g, "") !== path);
    const hasTests = inner.someFile((file) => file.endsWith("_test.go"));
    return { check: hasTests ? inFolder(path, `${isOutside ? "GOWORK=off " : ""}go test ./...`) : null };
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
  const downloads = /^\s*require\b/m.test(module) && !folder.has("vendor/modules.txt");
  return {
    title: "Go",
    setup: downloads ? ["go mod download"] : [],
    check: "go test ./...",
    member,
    version,
  };
}

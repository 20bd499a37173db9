import type { ProjectFolder } from "../project-folder.ts";
import type { Stack } from "./stack.ts";

export function detectGo(folder: ProjectFolder): Stack | null {
  if (folder.has("go.work"))
    return { title: "Go (workspace)", setup: [], check: "go test $(go list -m -f '{{.Path}}/...')" };
  const module = folder.text("go.mod");
  if (module === null) return null;
  const downloads = /^\s*require\b/m.test(module) && !folder.has("vendor/modules.txt");
  return { title: "Go", setup: downloads ? ["go mod download"] : [], check: "go test ./..." };
}

import type { ProjectFolder } from "../project-folder.ts";
import type { Ci } from "./ci.ts";

export type Language = "node" | "python" | "go" | "rust" | "java" | "cmake";

/** What holds for the whole repository. */
export interface Project {
  top: ProjectFolder;
  ci: Ci;
  /** The day after its last commit, if that is so long ago that its dependencies have moved on. */
  asOf: Date | null;
}

/** The strings of a list, or the one string. */
export function strings(value: unknown): string[] {
  return [value].flat().filter((item) => typeof item === "string");
}

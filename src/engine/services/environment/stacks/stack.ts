import type { VersionRange } from "../../../../protocol/values.ts";
import { shellWord } from "../../../../sandbox/quote.ts";
import type { ProjectFolder } from "../project-folder.ts";

const MOST_WILDCARDS = 4;

/** Folders whose manifests are not part of the project's own build. */
export const SKIPPED_FOLDERS =
  /^([._].*|node_modules|vendor|third[_-]?party|docs?|website|examples?|samples?|demos?|tests?|testdata|fixtures|e2e|bench(marks?|es)?|fuzz|scripts|tools|templates?|build|dist|target|venv|android|ios|buildSrc|contrib|deps|extern(al)?)$/i;

/** How to install and test what one folder holds in one language. Commands run in that folder. */
export interface Stack {
  /** For the person, such as "Node (pnpm)". */
  title: string;
  /** Of the language, for the image, unless its default will do. */
  version?: string;
  supported?: VersionRange;
  setup: string[];
  check: string | null;
  /** Its only tests run in a browser, so it gives way to a stack that has others. */
  needsBrowser?: boolean;
  /** Files that the commands create and git must ignore, besides LOCAL_EXCLUDES. */
  artifacts?: string[];
  notes?: string[];
  /** For a folder further down: null unless it is one of this stack's packages. Its check runs in the stack's folder. */
  member?(inner: ProjectFolder, path: string): { check: string | null } | null;
}

export function unreadable(title: string, file: string, problem: string): Stack {
  const note = `${file} cannot be read (${problem}), so it gave no setup and no check.`;
  return { title, setup: [], check: null, notes: [note] };
}

/** A command that tests nothing, whatever it prints. */
export function isIdle(command: string): boolean {
  return /^(echo|printf|true|:|exit)( |$)/.test(command) && !/\$\(|`/.test(command);
}

/** For a build whose test command passes without any tests. */
export function onlyCompiles(manifest: string): string {
  return `No tests were found beside ${manifest}, so the check shows only that the code compiles.`;
}

/** A pattern for git that matches this path alone. */
export function literalPattern(path: string): string {
  return path.replace(/[*?[\\]/g, "\\$&");
}

/** A path that no program takes for an option. */
export function pathWord(path: string): string {
  return shellWord(path.replace(/^-/, "./-"));
}

export function inFolder(path: string, command: string): string {
  return path === "." ? command : `(cd ${pathWord(path)} && ${command})`;
}

/** By a workspace's patterns, of which one that starts with `!` excludes. */
export function isListed(path: string, patterns: string[]): boolean {
  const matches = (pattern: string): boolean => {
    // Each one multiplies the time that a match can take.
    if (pattern.split(/\*+/).length > MOST_WILDCARDS + 1) return false;
    const source = pattern
      .replace(/^!?(\.\/)?|\/$/g, "")
      .replace(/[$()+.?[\\\]^|]/g, "\\$&")
      .replace(/\*\*\/|\*+/g, (stars) => (stars === "*" ? "[^/]*" : stars === "**/" ? "(.*/)?" : ".*"))
      .replace(/\{([^{}]*)\}|[{}]/g, (_, choices?: string) => `(${choices?.replaceAll(",", "|") ?? ""})`);
    return new RegExp(`^${source}$`).test(path);
  };
  const matching = patterns.filter(matches);
  return matching.length > 0 && !matching.some((pattern) => pattern.startsWith("!"));
}

/** Runs the commands in turn until one passes. */
export function firstPassing(...commands: string[]): string {
  return `{ ${commands.join(" || ")}; }`;
}

export function dayOf(date: Date): string {
  return date.toISOString().slice(0, 10);
}

/** Those of a build's folders that the project does not have git ignore at every depth already. */
export function unignored(folder: ProjectFolder, name: string, parents: string[]): string[] {
  const lines = (folder.text(".gitignore") ?? "").split("\n").map((line) => line.trim());
  const isIgnored = lines.some((line) => line.replace(/^\*\*\/|\/$/g, "") === name);
  return isIgnored ? [] : parents.map((parent) => `${literalPattern(parent)}/${name}`);
}

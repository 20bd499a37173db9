import path from "node:path";
import type { Versions } from "../../../protocol/values.ts";
import { shellWord } from "../../../sandbox/quote.ts";
import { Git } from "../git/git.ts";
import { type DetectedServices, detectServices } from "./compose.ts";
import { detectDevcontainer } from "./image.ts";
import { ProjectFolder } from "./project-folder.ts";
import { type Ci, readCi } from "./sources/ci.ts";
import { commandsOf } from "./sources/shell-text.ts";
import { narrowed } from "./sources/versions.ts";
import { detectCmake } from "./stacks/cmake.ts";
import { detectGo } from "./stacks/go.ts";
import { detectJava } from "./stacks/java.ts";
import { detectNode } from "./stacks/node.ts";
import { detectPython } from "./stacks/python.ts";
import { detectRust } from "./stacks/rust.ts";
import type { Language, Project } from "./sources/project.ts";
import { inFolder, isIdle, literalPattern, pathWord, SKIPPED_FOLDERS, type Stack } from "./stacks/stack.ts";

export interface Detected extends DetectedServices {
  stacks: string[];
  setup: string | null;
  check: string | null;
  /** A value for `sandbox.image`. */
  image: string;
  /** The bundled image for the stack, whatever a devcontainer says. */
  stockImage: string;
  versions: Versions;
}

type Found = Stack & { language: Language; folder: ProjectFolder };

/** The first language found gives the image, so those whose Debian packages are most outdated come first. */
const DETECTORS: [Language, (folder: ProjectFolder, project: Project) => Stack | null][] = [
  ["rust", detectRust],
  ["go", detectGo],
  ["java", detectJava],
  ["node", detectNode],
  ["python", detectPython],
  ["cmake", detectCmake],
];

/** Dependencies are taken as of a last commit that is older. */
const DORMANT_MS = 180 * 86_400_000;

/** Works out how to install and test a project, by reading its files. It runs nothing of the project. */
export async function detectEnvironment(root: string): Promise<Detected> {
  const top = new ProjectFolder(root);
  const found = await findDatedStacks(top, root);
  const check = chain(found.flatMap(checkOf)) ?? makeTest(top);
  const devcontainer = detectDevcontainer(top);
  const stockImage = bundledImage(found);
  const { services, servicesFromDotenv, notes } = await detectServices(top);
  notes.unshift(...found.flatMap((stack) => stack.notes ?? []), ...devcontainer.notes);
  if (devcontainer.image === null && top.has("Dockerfile")) {
    notes.push(
      'Dockerfile is not used, as it usually builds a production image. To use it, set sandbox.image to "./Dockerfile".',
    );
  }
  return {
    stacks: found.map(({ title, folder }) => (folder === top ? title : `${title} in ${folder.path}`)),
    setup: chain([...exclusionsOf(found), ...found.flatMap(setupOf)]),
    check,
    image: devcontainer.image ?? stockImage,
    stockImage,
    versions: versionsOf(found),
    services,
    servicesFromDotenv,
    notes,
  };
}

/** git is asked for the date only if a stack uses it, which one with a lockfile may not. */
async function findDatedStacks(top: ProjectFolder, root: string): Promise<Found[]> {
  const date = { isUsed: false };
  const found = findStacks(top, () => {
    date.isUsed = true;
    return null;
  });
  const since = date.isUsed ? await dormantSince(root) : null;
  return since ? findStacks(top, () => since) : found;
}

export function findStacks(top: ProjectFolder, asOf = (): Date | null => null): Found[] {
  let ci: Ci | undefined;
  const project: Project = {
    top,
    get asOf() {
      return asOf();
    },
    // Parsing workflows takes longer than all the rest, and not every stack needs them.
    get ci() {
      return (ci ??= readCi(top));
    },
  };
  // A folder with a `.git` is another repository.
  const inner = top.folders().filter((folder) => !SKIPPED_FOLDERS.test(folder.path) && !folder.has(".git"));
  const found = DETECTORS.flatMap(([language, detect]) => {
    const detectIn = (folder: ProjectFolder): Found[] => {
      const stack = detect(folder, project);
      return stack ? [{ ...stack, language, folder }] : [];
    };
    const atTop = detectIn(top);
    if (atTop.length === 0) return inner.flatMap(detectIn);
    // A manifest at the root may be there only for tools, such as a formatter.
    const isForTools = atTop.every(({ check, notes = [] }) => check === null && notes.length === 0);
    return [...atTop, ...(isForTools ? inner.flatMap(detectIn).filter(({ check }) => check !== null) : [])];
  });

  const tested = found.filter(({ check, needsBrowser }) => check !== null && !needsBrowser);
  const testedAtTop = tested.filter(({ folder }) => folder === top);
  // Beside another language CMake builds its extension, and below a CMake project lie its bindings.
  const isExtension = testedAtTop.some(({ language }) => language !== "cmake");
  const isNative = !isExtension && testedAtTop.length > 0;
  return found.filter(
    ({ language, folder, needsBrowser }) =>
      !(needsBrowser && tested.length > 0) &&
      !(isExtension && language === "cmake") &&
      !(isNative && folder !== top),
  );
}

/** Work that pitwall landed does not count, as it was checked with the old dependencies. */
async function dormantSince(root: string): Promise<Date | null> {
  const log = ["log", "-1", "--no-show-signature", "--format=%ct", "--invert-grep", "--grep=^Pitwall-Task: "];
  const { stdout } = await new Git(root).attempt(log);
  const committed = Number(stdout) * 1000;
  return committed > 0 && Date.now() - committed > DORMANT_MS ? new Date(committed + 86_400_000) : null;
}

function versionsOf(found: Found[]): Versions {
  const versions: Versions = {};
  for (const { language, supported = {} } of found) {
    const range = narrowed(versions[language] ?? {}, supported);
    if (range.min ?? range.max ?? range.preferred) versions[language] = range;
  }
  return versions;
}

function chain(commands: string[]): string | null {
  return commands.length > 0 ? commands.join(" && ") : null;
}

function exclusionsOf(found: Found[]): string[] {
  const patterns = found.flatMap(({ artifacts = [], folder }) =>
    artifacts.map((name) => `/${path.posix.join(literalPattern(folder.path), name)}`),
  );
  return patterns.length > 0
    ? [`printf '%s\\n' ${patterns.map(shellWord).join(" ")} >> .git/info/exclude`]
    : [];
}

// No subshell, so that an environment that the set-up activates stays active.
function setupOf({ setup, folder }: Found): string[] {
  return folder.path === "." || setup.length === 0
    ? setup
    : [`cd ${pathWord(folder.path)}`, ...setup, "cd .."];
}

function checkOf({ check, folder }: Found): string[] {
  return check === null ? [] : [inFolder(folder.path, check)];
}

function makeTest(top: ProjectFolder): string | null {
  const makefile = top.text("GNUmakefile") ?? top.text("makefile") ?? top.text("Makefile") ?? "";
  const rules = [
    ...makefile.matchAll(
      /^(?:[\w-]+ +)*test(?: +[\w-]+)* *::?(?![:=])(.*)((?:\n(?:\t.*|#.*|ifn?(?:eq|def)\b.*|(?=\n)))*)/gm,
    ),
  ];
  const doesWork = rules.some(([, needs = "", recipe = ""]) => {
    const commands = commandsOf(`${needs.replace(/^\s*;/, "")}${recipe.replace(/^\t[@+-]*/gm, "")}`);
    return !commands.every((words) => isIdle(words.join(" ")));
  });
  if (!doesWork) return null;
  // Otherwise make finds a folder of that name up to date, and runs nothing.
  const isPhony = /^\.PHONY *:(.*[ \t])?test(\s|$)/m.test(makefile.replaceAll("\\\n", " "));
  return top.has("test") && !isPhony ? "make -B test" : "make test";
}

function bundledImage(found: Found[]): string {
  const [first] = found;
  if (!first) return "pitwall:base";
  const others = new Set(found.map(({ language }) => language).filter((name) => name !== first.language));
  return [`pitwall:${first.language}${first.version ? `@${first.version}` : ""}`, ...others].join("+");
}

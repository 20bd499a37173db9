import path from "node:path";
import { isDeepStrictEqual } from "node:util";
import { diffArrays } from "diff";
import { escapeRegex } from "../../../protocol/text.ts";
import { changesIn, type Entry, treeWith } from "../../services/git/commits.ts";
import { asUtf8, ENGINE_IDENTITY } from "../../services/git/git.ts";
import type { Store } from "../../services/git/store.ts";
import { isSourceFile } from "../../workspace/left-out.ts";
import { steeringReaderOf, withOldMavenSettings } from "./build-files.ts";
import { rolesAt, type SearchCache } from "./roles.ts";
import { parsePackageJson } from "./scripts.ts";

// Sorts a work's changes by the part that they play in its check, so that each part can be taken back.

/** What makes a `conftest.py` more than fixtures. */
const PYTEST_HOOK = /^(?:def pytest_|collect_ignore|pytest_plugins).*(?:\n(?:[\s)\]].*)?$)*/gm;
const IMPORT = "import|require|include|source|^from |^\\. ";
const MOST_IMPORTERS = 500;

/** What a package is and what it needs. Every other key configures a tool. */
const PACKAGE_KEYS =
  /^(name|version|description|keywords|license|author|contributors|homepage|bugs|repository|funding|private|type|main|module|browser|types|typings|typesVersions|exports|imports|bin|man|files|sideEffects|engines|publishConfig|workspaces|packageManager|pnpm|overrides|resolutions|\w*[dD]ependencies(Meta)?)$/;
/** Scripts that a package manager runs without being asked. */
const LIFECYCLE_SCRIPT = /^(pre|post|install$|dependencies$)/;
const PACKAGING_TABLE =
  /^\[+\s*(project|build-system|dependency-groups|metadata|options|tool\.(poetry|uv|pdm|hatch|flit|setuptools\w*|maturin))\b(?!.*pytest11)/;
const RUST_TEST_ITEM = /^(?:#\[.*\]\s*)*?#\[(?:cfg\(test\)|(?:\w+::)?test\b.*)\]/gm;
/** Braces and semicolons, and the strings and comments that may hold some. */
const RUST_TOKEN = /r(#*)"[^]*?"\1|"(?:\\[^]|[^"\\])*"|'(?:\\.|[^'\\])'|\/\/.*|\/\*[^]*?\*\/|[{};]/g;
const RUST_DOC_EXAMPLE = /^\s*\/\/[/!] *```.*\n(?:\s*\/\/[/!](?! *```).*\n)*\s*\/\/[/!] *```/gm;
const PYTHON_DOC_EXAMPLE = /^[ \t]*>>> .*(?:\n[ \t]*(?!"""|''')\S.*)*/gm;

/** A file as it was before the work changed it. */
export interface Revert extends Entry {
  /** `path` as text. */
  file: string;
  /** The work added the file, so this removes it. */
  removes: boolean;
  /** The work's blob. Null where it deleted the file. */
  after: string | null;
}

export interface CheckChanges {
  /** To the check's scripts and to the settings of the tools that it runs. */
  steering: Revert[];
  /** To tests that the start has, and to their fixtures and expected output. */
  tests: Revert[];
  /** Added test code. Added fixtures are in no list, like the rest of the work. */
  newTests: Revert[];
  /** The start's files of test code, or else the work's. */
  testCode: string[];
  /** The start has tests that the work could get round, be they only among its other code. */
  hasTests: boolean;
}

export async function sortChanges(
  store: Store,
  commands: string[],
  start: string,
  commit: string,
  searches: SearchCache = new Map(),
): Promise<CheckChanges> {
  const changes = await changesBetween(store, start, commit);
  if (changes.length === 0) return { steering: [], tests: [], newTests: [], testCode: [], hasTests: false };
  const roles = await rolesAt(store, commands, start, searches);
  const { scripts, holdTests } = roles;
  const [steering, tests, added, code]: [Revert[], Revert[], Revert[], string[]] = [[], [], [], []];
  for (const change of changes) {
    const { file, removes, after } = change;
    const role = (await changesHooks(store, change)) ? "steering" : await roles.roleOf(file, removes);
    const restoreSettings = removes || after === null ? undefined : settingsRestorerOf(file);
    const restoreTests = after !== null && holdTests.has(file) ? testsRestorerOf(file) : undefined;
    if (role === "test" && !removes) tests.push(change);
    else if (role === "test" && isSourceFile(file)) added.push(change);
    else if (role === "steering" && !(await onlyListsSources(store, change))) steering.push(change);
    else if (restoreSettings) steering.push(...(await revertPart(store, change, restoreSettings)));
    else if (restoreTests) tests.push(...(await revertPart(store, change, restoreTests)));
    if (role === "work" && isSourceFile(file)) code.push(file);
  }

  // What the check's scripts name or the changed code imports is needed, even in a folder of tests.
  const imported = added.length > 0 ? await importedBy(store, commit, code) : new Set<string>();
  const definition = [...commands, ...scripts.texts.values()].join("\n");
  const newTests = added.filter(
    ({ file }) => !imported.has(path.posix.parse(file).name) && !namesFile(definition, file),
  );
  // With no tests, a script is the test, and what it sources can end it early.
  const sourcing = new Set(changes.flatMap(({ file }) => scripts.sourced.get(file) ?? []));
  const testCode = roles.testCode.length > 0 ? roles.testCode : [...sourcing];
  const hasTests = testCode.length + holdTests.size > 0;
  const addedCode = added.map(({ file }) => file);
  return { steering, tests, newTests, testCode: hasTests ? testCode : addedCode, hasTests };
}

/** Whether a script has the file's path, or the end of it, as after `cd tests` or `$DIR/`. */
function namesFile(script: string, file: string): boolean {
  const base = path.posix.basename(file);
  const escaped = escapeRegex(base);
  const mention = new RegExp(String.raw`(?<![\w.$/-])([\w.$/-]*/)?${escaped}(?![\w-]|\.\w)`, "g");
  // The dash of `${NAME:-default}` is no part of a path.
  return [...script.replaceAll(":-", " ").matchAll(mention)].some(([, folder = ""]) => {
    const written = path.posix.join("/", folder.replace(/^.*\$[^/]*/, ""), base);
    return `/${file}`.endsWith(written) || written.endsWith(`/${file}`);
  });
}

/** The last part of each name that `files` import, without its extension. */
async function importedBy(store: Store, commit: string, files: string[]): Promise<Set<string>> {
  if (files.length === 0) return new Set();
  const paths = files.slice(0, MOST_IMPORTERS);
  const lines = await store.ask(["--literal-pathspecs", "grep", "-hIE", IMPORT, commit, "--", ...paths]);
  const names = lines?.match(/[\w./-]*tests?\b[\w./-]*|[\w./-]*test[_-][\w./-]*/gi) ?? [];
  return new Set(names.flatMap((name) => name.split(/[./]/).slice(-2)));
}

/** A build file has to name a project's new source files and dependencies, and that steers nothing. */
async function onlyListsSources(store: Store, change: Revert): Promise<boolean> {
  const steeringPartOf = steeringReaderOf(change.file, change.removes);
  if (!steeringPartOf || change.after === null) return false;
  const [before, after] = await textsOf(store, change);
  return steeringPartOf(before, before) === steeringPartOf(after, before);
}

/** A child of `commit` with those changes taken back, or `commit` itself when there are none. */
export async function revert(store: Store, commit: string, reverts: Revert[]): Promise<string> {
  if (reverts.length === 0) return commit;
  return store.commit(await treeWith(store, commit, reverts), [commit], "Restore the check", ENGINE_IDENTITY);
}

async function changesBetween(store: Store, start: string, commit: string): Promise<Revert[]> {
  const backwards = await store.run(["diff-tree", "-r", "-z", commit, start], { encoding: "latin1" });
  return changesIn(backwards).map(({ before: after, ...entry }) => ({
    ...entry,
    file: asUtf8(entry.path),
    removes: Number(entry.mode) === 0,
    after,
  }));
}

/** The file before and after. One that is not there is empty. */
function textsOf(store: Store, { blob, after }: Revert): Promise<[string, string]> {
  const read = async (id: string): Promise<string> => (await store.attempt(["cat-file", "blob", id])).stdout;
  return Promise.all([read(blob), after === null ? "" : read(after)]);
}

async function changesHooks(store: Store, change: Revert): Promise<boolean> {
  if (path.posix.basename(change.file) !== "conftest.py") return false;
  const hooksIn = (text: string): string =>
    text.match(PYTEST_HOOK)?.join("").replace(/\s+/g, " ").trim() ?? "";
  const [before, after] = await textsOf(store, change);
  return hooksIn(before) !== hooksIn(after);
}

async function revertPart(store: Store, change: Revert, restore: Restore): Promise<Revert[]> {
  const [before, after] = await textsOf(store, change);
  const input = restore(before, after);
  if (input === after) return [];
  const blob = await store.run(["hash-object", "-w", "--stdin"], { input });
  return [{ ...change, mode: "100644", blob }];
}

/**
 * For a file that holds the work beside something that judges it: gives the new text with only that part as it was,
 * or the new text itself when that part has not changed.
 */
type Restore = (before: string, after: string) => string;

export function settingsRestorerOf(file: string): Restore | undefined {
  const name = path.posix.basename(file);
  if (name === "package.json") return withOldPackageSettings;
  if (name === "pom.xml") return withOldMavenSettings;
  return ["pyproject.toml", "setup.cfg"].includes(name) ? withOldToolTables : undefined;
}

export function testsRestorerOf(file: string): Restore | undefined {
  if (file.endsWith(".py")) return (before, after) => withOldExamples(PYTHON_DOC_EXAMPLE, before, after);
  if (!file.endsWith(".rs")) return undefined;
  return (before, after) => withOldRustTests(before, withOldExamples(RUST_DOC_EXAMPLE, before, after));
}

function withOldPackageSettings(before: string, after: string): string {
  const [old, now] = [parsePackageJson(before), parsePackageJson(after)];
  if (!old || !now) return after;
  const pick = (object: object, keeps: (key: string) => boolean): object =>
    Object.fromEntries(Object.entries(object).filter(([key]) => keeps(key)));
  const restored = {
    ...pick(old, (key) => !PACKAGE_KEYS.test(key)),
    ...pick(now, (key) => PACKAGE_KEYS.test(key)),
    scripts: { ...pick(now.scripts, (name) => !LIFECYCLE_SCRIPT.test(name)), ...old.scripts },
  };
  if (isDeepStrictEqual(restored, now)) return after;
  // In the new file's order and indentation, which a formatter may check.
  const ordered = { ...pick(now, (key) => key in restored), ...restored };
  return `${JSON.stringify(ordered, null, /^[ \t]+/m.exec(after)?.[0])}\n`;
}

/** Cuts TOML and INI at their headings, so that every line which stays is as it was written. */
function withOldToolTables(before: string, after: string): string {
  const tables = (text: string, isPackaging: boolean): string =>
    text
      .split(/^(?=\[+[\w.: "'-]+\]+\s*(?:#.*)?$)/m)
      .filter((table) => table.trim() !== "" && PACKAGING_TABLE.test(table) === isPackaging)
      .map((table) => `${table.trim()}\n`)
      .join("\n");
  const old = tables(before, false);
  return old === tables(after, false) ? after : `${old}\n${tables(after, true)}`;
}

function withOldRustTests(before: string, after: string): string {
  const [old, now] = [rustTestItems(before), rustTestItems(after)];
  if (old.every((item) => now.includes(item))) return after;
  const code = now.reduce((rest, item) => rest.replace(item, ""), after);
  return `${[code.trimEnd(), ...old].join("\n\n")}\n`;
}

/** The top-level items that are only built for tests, with their attributes. */
function rustTestItems(source: string): string[] {
  let end = 0;
  return [...source.matchAll(RUST_TEST_ITEM)].flatMap(({ index: start }) => {
    if (start < end) return [];
    const rest = source.slice(start);
    const isUse = /^(?:#\[.*\]\s*)*(?:pub\S* )?use /.test(rest);
    let depth = 0;
    for (const { 0: token, index } of rest.matchAll(RUST_TOKEN)) {
      depth += Number(token === "{") - Number(token === "}");
      if (depth > 0 || !(token === ";" || (token === "}" && !isUse))) continue;
      end = start + index + 1;
      return [source.slice(start, end)];
    }
    return [];
  });
}

/** Takes back each change that lies wholly within the examples in a file's documentation. */
function withOldExamples(example: RegExp, before: string, after: string): string {
  const marked = before.replace(example, (lines) => lines.replace(/^/gm, "\0")).split("\n");
  const parts = diffArrays(before.split("\n"), after.split("\n"), { maxEditLength: 5000 }) ?? [];
  const lines: string[][] = [];
  let position = 0;
  let isRestored = false;
  for (const { value, added, removed } of parts) {
    if (added) {
      if (!isRestored) lines.push(value);
      continue;
    }
    const old = marked.slice(position, (position += value.length));
    isRestored = removed && old.every((line) => line.startsWith("\0"));
    if (!removed || isRestored) lines.push(value);
  }
  return parts.length > 0 ? lines.flat().join("\n") : after;
}

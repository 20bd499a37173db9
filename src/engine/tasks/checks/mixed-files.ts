import path from "node:path";
import { isDeepStrictEqual } from "node:util";
import { diffArrays } from "diff";
import { parsePackageJson } from "./scripts.ts";

// Files that hold the work beside something that judges it. Each function gives the new text with only
// that part as it was, or the new text itself when that part has not changed.

export type Restore = (before: string, after: string) => string;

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

export function settingsRestorerOf(file: string): Restore | undefined {
  const name = path.posix.basename(file);
  if (name === "package.json") return withOldPackageSettings;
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

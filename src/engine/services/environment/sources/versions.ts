// Works out which versions of a language a project supports.
import type { VersionRange } from "../../../../protocol/values.ts";
import { parseToml, valueAt } from "../../../base/formats.ts";
import type { ProjectFolder } from "../project-folder.ts";
import { type Language, type Project, strings } from "./project.ts";
import type { Versioned } from "./ci.ts";

const MISE_FILES = [
  "mise.toml",
  ".mise.toml",
  ".config/mise.toml",
  ".config/mise/config.toml",
  ".mise/config.toml",
];
/** The files that hold one language's version alone, and the language's names in asdf and mise. */
const PINS: Partial<Record<Language, { files: string[]; names: string[] }>> = {
  python: { files: [".python-version"], names: ["python"] },
  node: { files: [".nvmrc", ".node-version"], names: ["node", "nodejs"] },
  java: { files: [".java-version"], names: ["java"] },
  go: { files: [".go-version"], names: ["go", "golang"] },
  rust: { files: [], names: ["rust"] },
};
/** Node's long-term releases, from 4 in steps of two. */
const NODE_CODENAMES = "argon boron carbon dubnium erbium fermium gallium hydrogen iron jod krypton".split(
  " ",
);
/** In CI these stand for whatever is newest. */
const LATEST = /^(3(\.x)?|latest|node|current|lts(\/.*)?|\*)$/;

/** The version that a version manager's file in `folder`, or else at the root, asks for. */
export function pinOf(language: Language, folder: ProjectFolder, { top }: Project): string | undefined {
  const { files = [], names = [] } = PINS[language] ?? {};
  const written = [folder, top].flatMap((each) => {
    const tools = MISE_FILES.map((file) => parseToml(each.text(file) ?? "")?.tools);
    const lines = `${each.text(".tool-versions") ?? ""}\n${each.text(".sdkmanrc") ?? ""}`.split("\n");
    return [
      ...files.flatMap((file) => versionIn(each, file) ?? []),
      ...tools
        .flatMap((table) => names.flatMap((name) => [valueAt(table, name)].flat()))
        .flatMap((tool) => strings(valueAt(tool, "version") ?? tool)),
      ...lines.flatMap((line) => {
        const [name = "", version = ""] = line.trim().split(/[\s=]+/);
        return names.includes(name) ? version : [];
      }),
    ];
  });
  return written.map((text) => releaseOf(language, text)).find(Boolean);
}

/** The version in a file that CI names. A manifest or a version manager's table, which it may also name, gives none. */
export function preferredVersion(language: Versioned, { top, ci }: Project): VersionRange {
  const written = ci.versionFiles[language].flatMap((file) => versionIn(top, file) ?? []);
  return { preferred: written.map((text) => releaseOf(language, text)).find(Boolean) };
}

function versionIn(folder: ProjectFolder, file: string): string | undefined {
  return /^[ \t]*([^#\s]+)/m.exec(folder.text(file) ?? "")?.[1];
}

/** The part of a version that matters: Python's 3.12, Node's 22, Java's 8. Undefined for any other text. */
export function releaseOf(language: Language, text: string): string | undefined {
  const codename = NODE_CODENAMES.indexOf(text.toLowerCase().replace("lts/", ""));
  if (language === "node") return codename >= 0 ? String(4 + 2 * codename) : /^[v^~]?(\d+)/.exec(text)?.[1];
  if (language === "java") return /^(?:[a-z][a-z\d]*-)*(?:1\.(?=\d))?(\d+)/i.exec(text)?.[1];
  return (language === "python" ? /^3\.\d+/ : /^1\.\d+(\.\d+)?/).exec(text)?.[0];
}

/** From the oldest to the newest that CI tests, and open above if it tests the latest. */
export function testedRange(language: Versioned, { ci }: Project): VersionRange {
  const written = ci.jobs.flatMap(({ versions }) => versions[language]);
  const { min, max } = spanOf(written.flatMap((text) => releaseOf(language, text) ?? []));
  const isOpen = written.some(
    (text) => LATEST.test(text) && (language !== "node" || !releaseOf(language, text)),
  );
  return { min, max: isOpen ? undefined : max };
}

export function spanOf(versions: (string | undefined)[]): VersionRange {
  const sorted = versions.filter((version) => version !== undefined).sort(compareVersions);
  return { min: sorted[0], max: sorted.at(-1) };
}

/** What a requirement such as `>=3.8,<3.13`, `~=3.9` or `^18 || >=20` allows, without its gaps. */
export function requiredRange(language: "python" | "node", requirement: string): VersionRange {
  const choices = requirement.split("||").map((choice): VersionRange => {
    const bounds = [...choice.replace(/\s-\s/, " <=").matchAll(/([<>=!~^]*)\s*v?(\d+(?:\.\d+)*)[.\w*]*/g)];
    const ranges = bounds.map(([, operator = "", version = ""]): VersionRange => {
      const release = releaseOf(language, version);
      const hasPatch = /[1-9]/.test(version.slice(release?.length));
      if (release === undefined || operator === "!=") return {};
      if (operator === "<")
        return { max: hasPatch ? release : release.replace(/\d+$/, (n) => String(Number(n) - 1)) };
      if (operator === "<=") return { max: release };
      const allowsLater = operator === "^" || (operator === "~=" && version === release);
      const isOpen =
        operator.startsWith(">") || (language === "python" && allowsLater) || choice.includes(" - ");
      return { min: release, max: isOpen ? undefined : release };
    });
    return narrowed(...ranges);
  });
  const [mins, maxes] = [choices.map(({ min }) => min), choices.map(({ max }) => max)];
  return {
    min: mins.includes(undefined) ? undefined : spanOf(mins).min,
    max: maxes.includes(undefined) ? undefined : spanOf(maxes).max,
  };
}

/** What all of the ranges allow. A bound that contradicts an earlier range is left out. */
export function narrowed(...ranges: VersionRange[]): VersionRange {
  let [min, max]: (string | undefined)[] = [];
  for (const range of ranges) {
    if (range.min && isWithin(range.min, { min, max })) min = range.min;
    if (range.max && isWithin(range.max, { min, max })) max = range.max;
  }
  const preferred = ranges.flatMap((range) => range.preferred ?? []).find((it) => isWithin(it, { min, max }));
  return { ...(min && { min }), ...(max && { max }), ...(preferred && { preferred }) };
}

export function isWithin(version: string, { min = version, max = version }: VersionRange): boolean {
  return compareVersions(min, version) <= 0 && compareVersions(version, max) <= 0;
}

/** Python has come out each October since 3.8, and every year and a half before. */
export function newestPythonOn(date: Date): string {
  const year = date.getUTCFullYear() - Number(date.getUTCMonth() < 10);
  return `3.${year >= 2018 ? year - 2011 : 6}`;
}

/** The newest even release, which comes out each April and is the one to use from October. */
export function newestNodeOn(date: Date): string {
  const year = date.getUTCFullYear() - Number(date.getUTCMonth() < 10);
  return String(Math.max(4, 2 * (year - 2013)));
}

function compareVersions(a: string, b: string): number {
  const [[aMajor = 0, aMinor = 0], [bMajor = 0, bMinor = 0]] = [a.split("."), b.split(".")];
  return Number(aMajor) - Number(bMajor) || Number(aMinor) - Number(bMinor);
}

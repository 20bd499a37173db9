import path from "node:path";
import { readTextFile } from "../../base/limited-input.ts";

const MAX_MEGABYTES = 16;
const QUOTED = /"(?:[^"\\\n]|\\.)*"|'[^'\n]*'/g;

/** Empty if the file cannot be read. A relative path could lead into a repository, so it is not followed. */
export function readText(file: string | undefined): string {
  try {
    return file && path.isAbsolute(file) ? readTextFile(file, MAX_MEGABYTES) : "";
  } catch {
    return "";
  }
}

/** Settings as `key` or `section.key`. Later files win. Indented lines carry a value on, as in pip. */
export function readIni(...files: (string | undefined)[]): Record<string, string> {
  const settings = new Map<string, string>();
  for (const file of files) {
    let section = "";
    let key = "";
    for (const line of readText(file).split(/\r?\n/)) {
      const [, header] = /^\s*\[(.*)\]\s*$/.exec(line) ?? [];
      const [, name, value = ""] = /^\s*(?![^\s=]*:\/\/)([^\s=#;][^\s=]*)\s*=\s*(.*?)\s*$/.exec(line) ?? [];
      if (header !== undefined) section = `${header}.`;
      else if (name !== undefined) settings.set((key = section + name), unquote(value));
      else if (key && /^\s+[^\s#;]/.test(line))
        settings.set(key, `${settings.get(key) ?? ""} ${line.trim()}`.trim());
    }
  }
  return Object.fromEntries(settings);
}

/**
 * The part of TOML that registry settings use, by dotted key: strings, booleans, and arrays of strings, which are
 * joined with spaces. The tables of an array are numbered, as in `index.0.url`.
 */
export function readToml(file: string | undefined): Record<string, string> {
  const uncommented = new RegExp(`(${QUOTED.source})|#.*`, "g");
  const statements = /^\s*(?:(\[\[?)([^\]\n]+)\]|([^=\n[]+)=[ \t]*(\[[^\]]*\]|.*))/gm;
  const text = readText(file).replace(uncommented, "$1");
  const settings = new Map<string, string>();
  let table = "";
  let arrayTables = 0;
  for (const [, opening, header, key = "", value = ""] of text.matchAll(statements)) {
    if (header !== undefined) {
      table = opening === "[[" ? `${dotted(header)}.${arrayTables++}.` : `${dotted(header)}.`;
    } else if (value.startsWith("{")) {
      for (const [, field = "", item = ""] of value.matchAll(
        new RegExp(`([\\w-]+)\\s*=\\s*(${QUOTED.source})`, "g"),
      )) {
        settings.set(`${table}${dotted(key)}.${field}`, unquote(item));
      }
    } else {
      settings.set(table + dotted(key), value.match(QUOTED)?.map(unquote).join(" ") ?? value.trim());
    }
  }
  return Object.fromEntries(settings);
}

export function homePath(env: Record<string, string>, file: string): string {
  return env.HOME ? path.join(env.HOME, file) : "";
}

/** Where a tool may keep a file for this person, on macOS and on Linux. */
export function configPaths(env: Record<string, string>, file: string): string[] {
  return [
    homePath(env, `Library/Application Support/${file}`),
    env.XDG_CONFIG_HOME ? path.join(env.XDG_CONFIG_HOME, file) : homePath(env, `.config/${file}`),
  ];
}

function dotted(key: string): string {
  return key.replace(/["'\s]/g, "");
}

function unquote(value: string): string {
  return value.replace(/^(["'])(.*)\1$/, "$2");
}

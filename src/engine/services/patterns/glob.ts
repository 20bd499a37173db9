// Turns ripgrep's globs into regular expressions, for the engine in `thread.ts`.
import { Failure } from "../../../protocol/failure.ts";
import { escapeRegex } from "../../../protocol/text.ts";

/** An escape, a run of stars, a class, or one character. */
const TOKEN = /\\.|\*\*+\/?|\[[!^]?\]?(?:\[:\w+:\]|[^\]/])*\]|./gsu;
/** Braces around a whole glob, and each of the globs in them. */
const LIST = /^\{((?:[^{}]|\{[^{}]*\})+)\}$/;
const LISTED = /(?:\\.|\{[^{}]*\}|[^,])+/g;
const WILDCARDS: Partial<Record<string, string>> = { "*": "[^/]*", "?": "[^/]" };

export function isGlob(text: string): boolean {
  return /[*?[{\\]/.test(text);
}

/**
 * Matches the paths that `glob` names below the folder `prefix`, which is empty or ends in a slash. As in ripgrep,
 * a glob without a folder matches at any depth. One that names a folder takes in all that the folder holds.
 */
export function globRegex(glob: string, prefix = ""): string {
  if (/\([^()]*\|[^()]*\)|[!@+]\(/.test(glob))
    throw new Failure(
      `${glob} is not understood. Write alternatives as {a,b}, and leave files out with !GLOB.`,
    );
  const listed = LIST.exec(glob)?.[1]?.match(LISTED);
  if (listed) return listed.map((each) => globRegex(each.trim().replace(/^\.\//, ""), prefix)).join("|");
  const bare = glob.replace(/\/$/, "");
  const start = prefix === "" && !bare.includes("/") ? "(?:.*/)?" : escapeRegex(prefix);
  // `*.js` is about files, though a folder may be named chart.js.
  const end = /[*?][^/]*\.[^/]*$/.test(glob) ? "" : "(?:/.*)?";
  return `(?s)^${start}${translate(bare)}${end}$`;
}

function translate(glob: string): string {
  let depth = 0;
  const parts = (glob.match(TOKEN) ?? []).map((token) => {
    if (token.startsWith("**")) return token.endsWith("/") ? "(?:.*/)?" : ".*";
    if (token.length > 2 && token.startsWith("[")) return classOrName(token);
    if (token === "{") {
      depth++;
      return "(?:";
    }
    if (token === "}" && depth > 0) {
      depth--;
      return ")";
    }
    if (token === "," && depth > 0) return "|";
    if (token === " " && depth > 0) return " ?";
    return WILDCARDS[token] ?? escapeRegex(token.replace(/^\\(?=.)/s, ""));
  });
  if (depth > 0)
    throw new Failure(`${glob} has a { that is not closed. For the character itself, write \\{.`);
  return parts.join("");
}

/** Brackets are a class, and also themselves, as in `app/[id]/page.tsx`. */
function classOrName(brackets: string): string {
  const name = escapeRegex(brackets.replace(/\\(.)/gs, "$1"));
  const [, negation, inside = ""] = /^\[([!^]?)(.*)\]$/s.exec(brackets) ?? [];
  const code = (character: string): string => `\\x{${(character.codePointAt(0) ?? 0).toString(16)}}`;
  const members = [...inside.matchAll(/(\[:\w+:\])|(.)(?:-(.))?/gsu)].map(
    ([, named, from = "", to = from]) => (from > to ? null : (named ?? `${code(from)}-${code(to)}`)),
  );
  if (members.length === 0 || members.includes(null)) return name;
  return `(?:${name}|[${negation ? "^/" : ""}${members.join("")}])`;
}

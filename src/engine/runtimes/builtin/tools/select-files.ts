// The files that the `path` of `grep` and `list` stands for, and what a look at only those leaves out.
import { posix } from "node:path";
import { escapeRegex, headline, someOf } from "../../../../protocol/text.ts";
import { globRegex, isGlob } from "../../../services/patterns/glob.ts";
import type { Matcher } from "../../../services/patterns/matcher.ts";
import { runScript } from "./files.ts";
import { Argument, type ToolContext, ToolError } from "./tool.ts";

export const PathOrGlob = Argument.max(4096);

/** Prints each path, relative if it is in the workspace, and the longest start of it that exists. */
const LOCATE = `
  for path; do
    [[ $path/ == '~'/* ]] && path=$HOME\${path:1}
    [[ $path/ == "$PWD"/* ]] && path=.\${path#"$PWD"}
    [[ $path == /* ]] || path=./$path
    root=$path
    until [[ -e $root || -z $root ]]; do root=\${root%/*}; done
    printf '%s\\0' "$path" "\${root:-/}"
  done`;

/** Prints each entry after a letter for its `Kind`. A folder that git ignores or does not know is listed whole. */
const WALK = `
  set -o pipefail
  classify='for name; do
    if [[ -f $name && -r $name ]]; then kind=f
    elif [[ -L $name ]]; then kind=l
    elif [[ -e $name/.git && $name != ./ ]]; then kind=r
    elif [[ -d $name ]]; then kind=s
    elif [[ -e $name ]]; then kind=u
    else continue; fi
    printf "%s\\0" "$kind$name"
  done'
  if [[ ! -d $1 ]]; then [[ -f $1 && -r $1 ]] && printf 'f\\0' || printf 'u\\0'; exit; fi
  cd "$1" || exit
  if [[ $(git rev-parse --is-inside-work-tree 2> /dev/null) == true ]] &&
    { [[ -z $(git rev-parse --show-prefix) ]] || ! git check-ignore --quiet --no-index "$(pwd -P)"; }; then
    git ls-files -z --cached --others --exclude-standard | xargs -0 -r bash -c "$classify" bash &&
      git ls-files -z --others --ignored --exclude-standard --directory | xargs -0 -r printf 'i%s\\0'
  else
    { find . -name .git -prune -o ! -type d -print0 || true; } | xargs -0 -r bash -c "$classify" bash
  fi`;

/** A readable file, a link to no such file, a repository, a submodule without one, unreadable, or ignored. */
type Kind = "f" | "l" | "r" | "s" | "u" | "i";

const NOT_ENTERED: [Kind, string][] = [
  ["i", "Left out, as git ignores them, unless path names one"],
  ["l", "Symlinks that were not followed, unless path names one"],
  ["s", "Submodules that are not checked out"],
];

interface Located {
  path: string;
  /** The longest start of `path` that exists. */
  root: string;
}

export interface Selection {
  root: string;
  /** Sorted, with links and all else that is no folder. */
  entries: string[];
  /** The entries that can be read. */
  files: string[];
  /** What could not be read. It belongs with any result. */
  warnings: string[];
  /** Where else to look. It belongs with a result that is empty. */
  hints: () => Promise<string[]>;
}

/** `given` is a file, a folder or a glob, and after it any number of `!GLOB`. */
export async function selectFiles(given: string, context: ToolContext, matcher: Matcher): Promise<Selection> {
  const [wanted = "", ...unwanted] = given.trim().split(/(?:^|[\s,]+)!(?!\()/);
  const [{ path, root } = { path: ".", root: "." }, ...excluded] = await locate(
    [wanted, ...unwanted],
    context,
  );
  const glob = path === root ? "" : path.slice(prefixOf(root).length);
  const matching = async (regex: string, texts: string[]): Promise<string[]> =>
    texts.length > 0 ? matcher.ask("filter", { regex, texts }) : [];
  const name = posix.basename(path);

  const [first = ""] = glob.split("/");
  if (first && !isGlob(first)) {
    const { kinds } = await walk(".", context);
    const similar = await matching(`(?i)${globRegex(name)}`, /^\*+$/.test(name) ? [] : [...kinds.keys()]);
    throw new ToolError(
      `${prefixOf(root)}${first} does not exist. Paths are relative to the repository's root, and several are written {a,b}.` +
        (similar.length > 0 ? ` There is ${someOf(similar.sort(), 3)}.` : ""),
    );
  }

  const regex = glob && globRegex(glob, prefixOf(root));
  const { kinds, complaint } = await walk(root, context);
  for (const { path: other, root: existing } of excluded) {
    const literal = other === existing ? `|^${escapeRegex(other)}(?:/|$)` : "";
    for (const entry of await matching(globRegex(other) + literal, [...kinds.keys()])) kinds.delete(entry);
  }
  const all = [...kinds.keys()].sort();
  const named = regex ? await matching(regex, all) : all;
  const ofKind = (kind: Kind, paths: string[]): string[] => paths.filter((one) => kinds.get(one) === kind);
  const visible = named.filter((entry) => kinds.get(entry) !== "i");
  // A path that stands for nothing but ignored files, such as `*.log`, can only mean those.
  const entries = visible.length > 0 ? visible : named.filter((entry) => !entry.endsWith("/"));
  const unreadable = ofKind("u", entries);

  async function hints(): Promise<string[]> {
    const [isNamed, isChosen] = [new Set(named), new Set(entries)];
    const others = all.filter((entry) => !isChosen.has(entry));
    const isDeep = !glob || name === "**" || path === name || path.endsWith(`**/${name}`);
    const similar = isDeep ? [] : await matching(globRegex(name), ofKind("f", others));
    const passed = all.filter(
      (entry) =>
        kinds.get(entry) !== "i" || entry.endsWith("/") || (isNamed.has(entry) && !isChosen.has(entry)),
    );
    const several = /[\s,|]/.test(glob.replace(/\{.*\}/, "")) ? " Several are written {a,b}." : "";
    return [
      ...(entries.length === 0 && (glob || excluded.length > 0)
        ? [`No file matches ${given}.${several}`]
        : []),
      ...remark(`${path} leaves out what **/${name} takes in`, similar),
      ...NOT_ENTERED.flatMap(([kind, why]) => remark(why, ofKind(kind, passed).sort(byDepth))),
    ];
  }

  return {
    root,
    entries,
    files: entries.filter((entry) => /[fi]/.test(kinds.get(entry) ?? "")),
    warnings: [...remark("Could not be read", unreadable), ...(complaint ? [headline(complaint, 150)] : [])],
    hints,
  };
}

/** A sentence about some paths, or none if there are none. */
export function remark(about: string, paths: string[]): string[] {
  return paths.length > 0 ? [`${about}: ${someOf(paths, 4)}.`] : [];
}

export function withRemarks(lines: string[], remarks: string[]): string {
  return [...lines, ...remarks.map((text) => `[${text}]`)].join("\n");
}

/** So that no program takes the path for an option. */
export function asOperand(path: string): string {
  return path.startsWith("/") ? path : `./${path}`;
}

export function prefixOf(folder: string): string {
  return folder === "." ? "" : folder.replace(/\/?$/, "/");
}

async function locate(paths: string[], { sandbox, signal }: ToolContext): Promise<Located[]> {
  const printed = await runScript(sandbox.control, LOCATE, { args: paths, signal });
  const clean = (path = ""): string => posix.normalize(path).replace(/(?<=.)\/$/, "");
  return [...printed.toString().matchAll(/([^\0]*)\0([^\0]*)\0/g)].map(([, path, root]) => ({
    path: clean(path),
    root: clean(root),
  }));
}

/** All that `root` holds, with the repositories inside it, and what git or find said about folders they could not open. */
async function walk(
  root: string,
  context: ToolContext,
): Promise<{ kinds: Map<string, Kind>; complaint: string }> {
  const kinds = new Map<string, Kind>();
  let complaint = "";
  // Iterating a set visits entries added meanwhile.
  const folders = new Set([root]);
  for (const folder of folders) {
    const { exitCode, stdout, stderr } = await context.sandbox.control.run(WALK, {
      args: [asOperand(folder)],
      maxOutputBytes: 64 * 2 ** 20,
      signal: context.signal,
    });
    if (exitCode !== 0) throw new ToolError(`Could not list ${folder}: ${stderr.trim()}`);
    complaint ||= stderr;
    for (const record of stdout.toString().split("\0").slice(0, -1)) {
      const [kind, name] = [record[0] as Kind, record.slice(1)];
      const path = name === "" ? folder : prefixOf(folder) + name.replace(/^\.\//, "");
      if (kind === "r") folders.add(path.replace(/\/$/, ""));
      // A name that is not UTF-8 cannot be sent back.
      else kinds.set(path, kind === "f" && name.includes("\ufffd") ? "u" : kind);
    }
  }
  return { kinds, complaint };
}

function byDepth(a: string, b: string): number {
  const depth = (path: string): number => path.split(/\/(?=.)/).length;
  return depth(a) - depth(b);
}

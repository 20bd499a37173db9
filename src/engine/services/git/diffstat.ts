import type { FileStat } from "../../../protocol/commands/diff.ts";
import { asUtf8 } from "./git.ts";
import { largeObjects, sizesOf, WITHOUT_LARGE_FILES } from "./patch.ts";
import type { Store } from "./store.ts";

// The files that differ between two trees, with their line counts, and which of them are generated.

const STATUSES: Record<string, FileStat["status"]> = { A: "added", D: "deleted", R: "renamed" };
const LOCK_FILE =
  /(^|\/)((package|pnpm)-lock\.(json|yaml)|npm-shrinkwrap\.json|packages\.lock\.json|go(\.work)?\.sum|Package\.resolved|\.terraform\.lock\.hcl|gradle\.lockfile|(yarn|bun|deno|Cargo|Gemfile|poetry|uv|pdm|pixi|Pipfile|composer|flake|mix|pubspec|Podfile|conan|renv|Chart|MODULE\.bazel)\.lockb?)$/;
const MINIFIED = /[.-]min\.([cm]?js|css)$|\.([cm]?js|css)\.map$/;
const VENDORED = /(^|\/)(vendor|node_modules|third[_-]party|Pods|\.yarn)\//;
const GENERATED =
  /\.pb\.(go|cc|h)$|_pb2(_grpc)?\.pyi?$|[._]generated\.\w+$|\.lock(file)?$|(^|\/)(__generated__|__pycache__)\//;
/** The agent names a new file, so the name counts only for one that is longer than this. */
const SHORT = { lines: 300, bytes: 16_000 };
const ATTRIBUTES = ["linguist-generated", "linguist-vendored", "diff"] as const;
const STATED: Record<string, boolean> = { set: true, true: true, unset: false, false: false };

type Attributes = Partial<Record<string, boolean>>;

/**
 * Folder by folder, and generated files last. Attributes are read at `trusted`, which must hold none of an agent's work:
 * otherwise the agent could mark its own change as generated.
 */
export async function fileStats(store: Store, from: string, to: string, trusted = from): Promise<FileStat[]> {
  const format = ["-r", "-z", "--raw", "--numstat", "--find-renames"];
  const fields = await store.listBytes([...WITHOUT_LARGE_FILES, "diff-tree", ...format, from, to]);
  let at = 0;
  const next = (): string => fields[at++] ?? "";
  const changes = [];
  while (fields[at]?.startsWith(":")) {
    const [previousMode = "", mode = "", before = "", blob = "", kind = ""] = next().slice(1).split(" ");
    const status = STATUSES[kind.charAt(0)] ?? "modified";
    const names = status === "renamed" ? [next(), next()] : [next()];
    changes.push({ mode, previousMode, before, blob, status, names });
  }
  // The counts follow in the same order, and repeat a rename's two names.
  const counted = changes.map((change) => {
    const [added = "", removed = ""] = next().split("\t");
    if (change.status === "renamed") at += 2;
    return { ...change, added: Number(added) || 0, removed: Number(removed) || 0, binary: added === "-" };
  });

  const binaryBlobs = counted.flatMap(({ binary, before, blob }) => (binary ? [before, blob] : []));
  const allNames = counted.flatMap(({ names }) => names);
  const fewLines = counted.flatMap(({ status, binary, added, blob, names }) =>
    status === "added" && !binary && added <= SHORT.lines && names.some((name) => generatedKind(name, {}))
      ? blob
      : [],
  );
  const [tooLarge, attributes, sizes] = await Promise.all([
    largeObjects(store, binaryBlobs),
    attributesAt(store, trusted, allNames),
    sizesOf(store, fewLines),
  ]);
  const short = new Set(fewLines.filter((_, index) => (sizes[index] ?? 0) <= SHORT.bytes));
  const files = counted.map(({ names, before, binary, ...change }): FileStat => {
    const large = tooLarge.has(before) || tooLarge.has(change.blob);
    const isShortAndNew = change.status === "added" && short.has(change.blob);
    const kinds = names.map((name) => generatedKind(name, attributes.get(name) ?? {}, !isShortAndNew));
    return {
      path: asUtf8(names.at(-1) ?? ""),
      previous: change.status === "renamed" ? asUtf8(names[0] ?? "") : null,
      ...change,
      binary: binary && !large,
      large,
      // Moving a source file into `vendor/` does not make it generated.
      generated: kinds.includes(null) ? null : (kinds.at(-1) ?? null),
    };
  });
  const rank = ({ generated, path }: FileStat): string =>
    `${Number(generated !== null)}${path.slice(0, path.lastIndexOf("/") + 1)}`;
  return files.sort((a, b) => Number(rank(a) > rank(b)) - Number(rank(a) < rank(b)));
}

/** What the attributes say, for or against, outranks the name. */
function generatedKind(name: string, attributes: Attributes, byName = true): FileStat["generated"] {
  const { "linguist-generated": generated, "linguist-vendored": vendored, diff } = attributes;
  if (generated === false) return null;
  if (LOCK_FILE.test(name)) return "lock file";
  if (byName && MINIFIED.test(name)) return "minified";
  if (vendored ?? (byName && VENDORED.test(name))) return "vendored";
  return generated === true || diff === false || (byName && GENERATED.test(name)) ? "generated" : null;
}

/** Through an index, since `check-attr --source` needs git 2.40. */
async function attributesAt(store: Store, commit: string, names: string[]): Promise<Map<string, Attributes>> {
  const found = new Map<string, Attributes>();
  if (names.length === 0) return found;
  const answers = await store.withScratchFile(async (index) => {
    const env = { GIT_INDEX_FILE: index };
    await store.run(["read-tree", commit], { env });
    const args = ["check-attr", "--cached", "-z", "--stdin", ...ATTRIBUTES];
    return store.runBytes(args, `${names.join("\0")}\0`, env);
  });
  for (const [, name = "", attribute = "", value = ""] of answers.matchAll(/([^\0]*)\0([^\0]*)\0([^\0]*)\0/g))
    if (Object.hasOwn(STATED, value)) found.set(name, { ...found.get(name), [attribute]: STATED[value] });
  return found;
}

import path from "node:path";
import { z } from "zod";
import { ENGINE_IDENTITY } from "../repo/merge.ts";
import type { Store } from "../repo/store.ts";

const RUNNERS = /^(bash|sh|zsh|dash|source|\.|node|tsx|deno|python[\d.]*|ruby|perl|php)$/;
const PACKAGE_MANAGERS = /^(npm|pnpm|yarn|bun)$/;
const WRAPPERS = /^(env|time|exec|timeout|npx|uv|poetry|run|corepack|\d+[smh]?|\w+=.*|-.*)$/;
const MAKEFILES = ["GNUmakefile", "makefile", "Makefile"];
const Manifest = z.looseObject({ scripts: z.record(z.string(), z.string()).default({}) });

/** What a check starts from: script files, and entries of `package.json` by manifest. */
interface Entries {
  files: Set<string>;
  scripts: Map<string, Record<string, string | undefined>>;
}

/** `commit` with the checks' entry scripts as they were at `from`. Null when the work has changed none. */
export async function withOriginalScripts(
  store: Store,
  commands: string[],
  from: string,
  commit: string,
): Promise<{ commit: string; files: string[] } | null> {
  const changed = new Set(
    await store.list(["diff-tree", "-r", "-z", "--name-only", "--diff-filter=MDT", from, commit]),
  );
  if (changed.size === 0) return null;
  const entries: Entries = { files: new Set(), scripts: new Map() };
  for (const command of commands) await collect(store, from, command, ".", entries);

  const restored = new Map<string, string>();
  for (const file of [...entries.files].filter((name) => changed.has(name))) {
    restored.set(file, await store.run(["--literal-pathspecs", "ls-tree", "-z", from, "--", file]));
  }
  for (const [file, scripts] of [...entries.scripts].filter(([name]) => changed.has(name))) {
    const now = (await manifestAt(store, commit, file)) ?? { scripts: {} };
    if (Object.entries(scripts).every(([name, script]) => now.scripts[name] === script)) continue;
    const input = `${JSON.stringify({ ...now, scripts: { ...now.scripts, ...scripts } }, null, 2)}\n`;
    restored.set(
      file,
      `100644 blob ${await store.run(["hash-object", "-w", "--stdin"], { input })}\t${file}\0`,
    );
  }
  if (restored.size === 0) return null;

  const tree = await store.withScratchFile(async (index) => {
    const env = { GIT_INDEX_FILE: index };
    await store.run(["read-tree", commit], { env });
    await store.run(["update-index", "-z", "--index-info"], { env, input: [...restored.values()].join("") });
    return store.run(["write-tree"], { env });
  });
  return {
    commit: await store.commit(tree, [commit], "Restore the check", ENGINE_IDENTITY),
    files: [...restored.keys()],
  };
}

/** A check is the person's own plain command, so splitting it into words is enough. */
async function collect(
  store: Store,
  from: string,
  command: string,
  folder: string,
  entries: Entries,
): Promise<void> {
  for (const part of command.split(/[;&|()\n]+/)) {
    const words = part
      .trim()
      .split(/\s+/)
      .map((word) => word.replace(/^["']|["']$/g, ""));
    const [program = "", ...rest] = words.slice(
      Math.max(
        0,
        words.findIndex((word) => !WRAPPERS.test(word)),
      ),
    );
    const [first = "", second = ""] = rest.filter((word) => !word.startsWith("-"));
    const at = (name: string): string => path.posix.join(folder, name);
    if (program === "cd") folder = at(first);
    else if (program === "make") for (const name of MAKEFILES) entries.files.add(at(name));
    else if (program.includes("/")) entries.files.add(at(program));
    else if (RUNNERS.test(program) && !rest.some((word) => ["-m", "--test"].includes(word)))
      entries.files.add(at(first));
    else if (PACKAGE_MANAGERS.test(program))
      await collectScript(store, from, /^run(-script)?$/.test(first) ? second : first, folder, entries);
  }
}

async function collectScript(
  store: Store,
  from: string,
  name: string,
  folder: string,
  entries: Entries,
): Promise<void> {
  const file = path.posix.join(folder, "package.json");
  const known = entries.scripts.get(file) ?? {};
  const scripts = (await manifestAt(store, from, file))?.scripts;
  if (name in known || scripts?.[name] === undefined) return;
  entries.scripts.set(file, known);
  for (const step of [name, `pre${name}`, `post${name}`]) {
    known[step] = scripts[step];
    await collect(store, from, scripts[step] ?? "", folder, entries);
  }
}

async function manifestAt(
  store: Store,
  commit: string,
  file: string,
): Promise<z.infer<typeof Manifest> | null> {
  try {
    return Manifest.parse(JSON.parse((await store.readFile(commit, file))?.replace(/^\ufeff/, "") ?? ""));
  } catch {
    return null;
  }
}

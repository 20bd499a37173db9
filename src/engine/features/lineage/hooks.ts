import {
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import path from "node:path";
import { Failure } from "../../../protocol/failure.ts";
import { quote } from "../../../sandbox/quote.ts";
import { Git } from "../../services/git/git.ts";

export const HOOKS = ["post-commit", "post-merge", "post-rewrite"] as const;
export type Hook = (typeof HOOKS)[number];

/** The command that prints each hook's commits, one a line, and for a rewritten one the old id first. */
export const NEW_COMMITS: Record<Hook, string> = {
  "post-commit": "git rev-parse HEAD",
  "post-merge": "git rev-list --no-merges --max-count=100 ORIG_HEAD..HEAD",
  "post-rewrite": "cat",
};

const MARK = "# pitwall's lineage hook.";
/** An earlier hook keeps its name, which many look at, and its depth, on which relative paths and links depend. */
const EARLIER = "../hooks-before-pitwall";

export interface HookState {
  name: Hook;
  file: string;
  installed: boolean;
  /** An earlier hook runs first. */
  chained: boolean;
}

/** `program` is the command that starts pitwall. */
export async function installHooks(root: string, program: string[]): Promise<void> {
  const { folder, isShared } = await hooksFolder(root);
  if (isShared) {
    throw new Failure(
      `Your hooks are in ${folder}, which a team or another program looks after, so nothing was changed. Add this line to its ${HOOKS.join(", ")} hooks, with each one's name:\n  pitwall hooks run NAME`,
    );
  }
  mkdirSync(folder, { recursive: true });
  for (const { name, file, installed, chained } of await hookStates(root)) {
    const earlier = path.join(folder, EARLIER, name);
    if (!installed && isPresent(file)) {
      if (chained)
        throw new Failure(`Both ${file} and ${earlier} are hooks of yours. Keep one, then install again.`);
      mkdirSync(path.dirname(earlier), { recursive: true });
      linkHelpers(folder, path.dirname(earlier));
      renameSync(file, earlier);
    }
    writeFileSync(file, scriptFor(name, program), { mode: 0o755 });
  }
}

export async function removeHooks(root: string): Promise<void> {
  for (const { name, file, installed, chained } of await hookStates(root)) {
    if (!installed) continue;
    rmSync(file);
    if (chained) renameSync(path.join(path.dirname(file), EARLIER, name), file);
  }
}

export async function hookStates(root: string): Promise<HookState[]> {
  const { folder } = await hooksFolder(root);
  return HOOKS.map((name) => {
    const file = path.join(folder, name);
    const installed = existsSync(file) && readFileSync(file, "latin1").includes(MARK);
    return { name, file, installed, chained: isPresent(path.join(folder, EARLIER, name)) };
  });
}

async function hooksFolder(root: string): Promise<{ folder: string; isShared: boolean }> {
  const repo = new Git(root);
  const folder = await repo.gitPath("hooks");
  const own = path.resolve(root, await repo.run(["rev-parse", "--git-common-dir"]), "hooks");
  const isLinked = lstatSync(folder, { throwIfNoEntry: false })?.isSymbolicLink() ?? false;
  return { folder, isShared: folder !== own || isLinked };
}

/** Hooks find their helpers beside themselves, as husky's and overcommit's do. */
function linkHelpers(folder: string, earlier: string): void {
  for (const name of readdirSync(folder)) {
    const link = path.join(earlier, name);
    const isHelper = !name.endsWith(".sample") && !HOOKS.some((hook) => hook === name);
    if (isHelper && !isPresent(link)) symlinkSync(path.join("..", "hooks", name), link);
  }
}

function isPresent(file: string): boolean {
  return lstatSync(file, { throwIfNoEntry: false }) !== undefined;
}

/** The earlier hook gets the same input and decides the exit code. pitwall works in the background, and cannot fail git. */
function scriptFor(name: Hook, program: string[]): string {
  const command = program.map(quote).join(" ");

  return `#!/bin/sh
${MARK} \`pitwall hooks remove\` puts back what was here.
input=$(${NEW_COMMITS[name]})
earlier="$(dirname "$0")/${EARLIER}/${name}"
status=0
if [ -x "$earlier" ]; then
  ${name === "post-rewrite" ? `printf '%s\\n' "$input" | ` : ""}"$earlier" "$@" || status=$?
fi
printf '%s\\n' "$input" | ${command} hooks run - > /dev/null 2>&1 &
exit $status
`;
}

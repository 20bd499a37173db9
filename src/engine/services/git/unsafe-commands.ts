// git runs the person's filters and merge drivers in their checkout. If that holds an agent's unlanded work, as it
// does on a task's branch, such a command could run the agent's code on the host. This detects and blocks that.
import { lstatSync } from "node:fs";
import { readFile } from "node:fs/promises";
import path from "node:path";
import { Failure } from "../../../protocol/failure.ts";
import { headline, someOf } from "../../../protocol/text.ts";
import { type Change, changesIn } from "./commits.ts";
import { Git, type GitOptions, type GitResult, withProcessEnv } from "./git.ts";

const COMMANDS = /^(filter\..*\.(smudge|clean|process)|merge\..*\.driver)$/s;
const TASK_BRANCHES = ["pitwall/*", "pitwall-t[0-9]*"];
const LOG = "log -z --no-show-signature --format= --raw --no-abbrev --no-renames --ignore-missing".split(" ");

/** Programs that only read the files they are given. Others, such as `python -m` and `npx`, may load any file. */
const SELF_CONTAINED = new Set(
  "git-lfs git-crypt cat tr sed rev grep sort expand unexpand iconv base64 gzip gunzip openssl true false set".split(
    " ",
  ),
);
const MAX_SCRIPT_DEPTH = 3;
const REFUSED = "pitwall-refused:";

/** Which tasks have not landed. git alone cannot tell, since a branch of the person's may be a copy of a task's. */
export interface Unlanded {
  tasks: string[];
  /** Revisions whose history is the person's own. */
  landed: string[];
}

export class UnsafeCommandError extends Failure {
  constructor(repo: Git, setting: string, files: string[]) {
    const [, kind, name = ""] = /^(\w+)\.(.*)\.\w+$/.exec(setting) ?? [];
    super(
      `Your ${kind === "merge" ? "merge driver" : "filter"} ${name} was not run: ${repo.folder} has an agent's work that has not landed (${headline(someOf(files), 200)}), and the command could run that. Switch to a branch without that work.`,
    );
  }
}

/** The configured filter and merge driver commands, by setting name. */
export async function driverCommands(repo: Git, options?: GitOptions): Promise<Map<string, string>> {
  return new Map([...(await repo.settings(options))].filter(([name]) => COMMANDS.test(name)));
}

/** Those of `commands` that could run an agent's file, each with the files in question. */
export async function unsafeCommands(
  repo: Git,
  commands: Map<string, string>,
  unlanded?: Unlanded,
): Promise<Map<string, string[]>> {
  const unsafe = new Map<string, string[]>();
  let files: string[] | undefined;
  for (const [setting, command] of commands) {
    // The standard git-lfs and git-crypt commands are safe, so skip the history search.
    if (/^"?(git-lfs|git-crypt)"? [\w %=-]+$/.test(command)) continue;
    files ??= await agentsFiles(repo, unlanded);
    if (files.length === 0) break;
    const words = (await expandScripts(repo, command))?.split(/[\s"'/=:<>|;&]+/);
    const named = files.filter((file) => file.split(/[\s/]/).some((name) => words?.includes(name) ?? true));
    if (named.length > 0) unsafe.set(setting, named);
  }
  return unsafe;
}

/** Git config that disables the filters among these settings. */
export function disableFilters(settings: Iterable<string>): Record<string, string> {
  const filters = [...settings].filter((setting) => setting.startsWith("filter."));
  return Object.fromEntries(
    filters.flatMap((setting) => [
      [setting, ""],
      [setting.replace(/\w+$/, "required"), "false"],
    ]),
  );
}

/** Options for a git command that only looks for changes. At worst it reports a filtered file as changed. */
export async function withoutUnsafeFilters(repo: Git): Promise<GitOptions> {
  return { config: disableFilters((await unsafeCommands(repo, await driverCommands(repo))).keys()) };
}

/** The same repository, but a call throws `UnsafeCommandError` instead of running an unsafe command. */
export async function withCommandGuard(repo: Git, env?: Record<string, string>): Promise<Git> {
  const inherit = env && withProcessEnv(env);
  const unsafe = await unsafeCommands(repo, await driverCommands(repo, inherit && { inherit }));
  return unsafe.size === 0 ? repo : new GuardedGit(repo.folder, [...unsafe]);
}

/** The files of the checkout that an agent wrote, and that no branch of the person's has. */
async function agentsFiles(repo: Git, unlanded?: Unlanded): Promise<string[]> {
  const written = async (tasks: string[], revisions: string[]): Promise<Change[]> => {
    const trailers = tasks.map((task) => `--grep=^Pitwall-Task: ${task}`);
    return tasks.length === 0 ? [] : changesIn(await repo.run([...LOG, ...trailers, ...revisions, "--"]));
  };
  const notOnPersonsBranches = ["--not", ...TASK_BRANCHES.map((name) => `--exclude=${name}`), "--branches"];
  const [checkedOut, copied, onTaskBranches] = await Promise.all([
    written([""], ["HEAD", ...notOnPersonsBranches]),
    written(unlanded?.tasks ?? [], ["HEAD", "--not", ...(unlanded?.landed ?? [])]),
    written([""], [...TASK_BRANCHES.map((name) => `--branches=${name}`), ...notOnPersonsBranches]),
  ]);
  const files = [...checkedOut, ...copied].map((change) => change.path);

  // `git restore --source`, or a merge that is not committed yet, brings files without their commits.
  const present = [...new Set(onTaskBranches.map((change) => change.path))].filter(
    (file) => !/^"|[\r\n]/.test(file) && isRegular(path.join(repo.folder, file)),
  );
  if (present.length > 0) {
    const ask = async (args: string[], lines: string[]): Promise<string[]> =>
      (await repo.run(args, { input: `${lines.join("\n")}\n` })).split("\n");
    const onDisk = await ask(["hash-object", "--no-filters", "--stdin-paths"], present);
    const inHead = await ask(
      ["cat-file", "--batch-check=%(objectname)"],
      present.map((file) => `HEAD:${file}`),
    );
    const versions = new Set(onTaskBranches.map((change) => `${change.blob} ${change.path}`));
    for (const [i, file] of present.entries())
      if (onDisk[i] !== inHead[i] && versions.has(`${onDisk[i] ?? ""} ${file}`)) files.push(file);
  }
  return [...new Set(files)];
}

function isRegular(file: string): boolean {
  try {
    return lstatSync(file).isFile();
  } catch {
    return false;
  }
}

/** The text of a command and of the shell scripts that it starts. Null if it could run anything else. */
async function expandScripts(repo: Git, command: string, depth = 0): Promise<string | null> {
  const code = command.replace(/^\s*#.*$/gm, "");
  if (/\$[\w{(]|[`(]/.test(code) || depth > MAX_SCRIPT_DEPTH) return null;
  let text = code;
  for (const part of code.split(/[|;&\n]/).filter((each) => each.trim() !== "")) {
    const [program = "", script = ""] = part.replace(/["']/g, "").trim().split(/\s+/);
    const isInCheckout =
      program.includes("/") && path.resolve(repo.folder, program).startsWith(`${repo.folder}/`);
    if (SELF_CONTAINED.has(path.basename(program)) && !isInCheckout) continue;
    const file = path.resolve(repo.folder, script);
    if (!/^(ba)?sh$/.test(program) || !isRegular(file)) return null;
    const inner = await expandScripts(repo, await readFile(file, "utf8"), depth + 1);
    if (inner === null) return null;
    text += `\n${inner}`;
  }
  return text;
}

class GuardedGit extends Git {
  constructor(
    folder: string,
    private readonly unsafe: [setting: string, files: string[]][],
  ) {
    super(folder);
  }

  override async attempt(args: string[], options: GitOptions = {}): Promise<GitResult> {
    const stubs = this.unsafe.map(([setting], n) => [setting, `echo ${REFUSED}${n} >&2; exit 1`] as const);
    const config = { ...Object.fromEntries(stubs), ...options.config };
    const result = await super.attempt(args, { ...options, config });
    const refused = this.unsafe[Number(new RegExp(`^${REFUSED}(\\d+)$`, "m").exec(result.stderr)?.[1])];
    if (refused) throw new UnsafeCommandError(this, ...refused);
    return result;
  }
}

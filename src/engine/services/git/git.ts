import { spawn } from "node:child_process";
import { existsSync, statSync } from "node:fs";
import path from "node:path";
import { LRUCache } from "lru-cache";
import { Failure, messageOf, UsageError } from "../../../protocol/failure.ts";
import { isOlder } from "../../../sandbox/versions.ts";
import { canLaunch, type Launch, launch } from "./launcher.ts";

export const ENGINE_IDENTITY = { name: "pitwall", email: "pitwall@localhost" };

/** Variables that would point git at another repository, as they do inside a hook. */
const REDIRECTING =
  "DIR WORK_TREE INDEX_FILE OBJECT_DIRECTORY ALTERNATE_OBJECT_DIRECTORIES COMMON_DIR PREFIX NAMESPACE";

const OWN_ENV = {
  ...Object.fromEntries(REDIRECTING.split(" ").map((name) => [`GIT_${name}`, undefined])),
  LC_ALL: "C",
  GIT_OPTIONAL_LOCKS: "0",
  GIT_TERMINAL_PROMPT: "0",
};

/** A push must run the person's `pre-push` hook. The other two run none, but are used to locate the hooks folder. */
const KEEPS_HOOKS = new Set(["push", "rev-parse", "config"]);
/** The shell's exit code for a missing program. */
const NOT_FOUND = 127;

/**
 * For a command that has one repository's refs and another's objects. A partial clone's fetch ends in `git gc --auto`,
 * which would delete the commits that those refs do not reach.
 */
const NO_GC = { "gc.auto": "0", "maintenance.auto": "false" };

/** Ubuntu 22.04's. Merging relies on its `ort` strategy. */
const OLDEST_GIT = "2.34";

/** By PATH. A refusal is not kept, so that an upgrade of git takes effect at once. */
const versions = new Map<string | undefined, Promise<string>>();

/** What git has said about objects that were named by their ids, which never change. */
const recalled = new LRUCache<string, string>({
  maxSize: 2 ** 20,
  sizeCalculation: (answer, question) => answer.length + question.length,
});

export interface GitOptions {
  input?: string | Buffer;
  /** Files to use as standard input or output. Not with `inherit`, `timeoutMs` or a Buffer as input. */
  files?: Launch["files"];
  env?: Record<string, string>;
  /** Overrides the repository's git config. */
  config?: Record<string, string>;
  /** Lets the repository's hooks run. Only while the checkout holds none of an agent's files. */
  hooks?: boolean;
  /** Used instead of the engine's environment. */
  inherit?: Record<string, string>;
  timeoutMs?: number;
  /** `latin1` keeps every byte of the output. */
  encoding?: "utf8" | "latin1";
  /** git is stopped once its output is longer than this. */
  enough?: number;
}

export interface GitResult {
  exitCode: number | null;
  stdout: string;
  stderr: string;
}

export interface Identity {
  name: string;
  email: string;
}

/**
 * Runs git on the host: in the person's repository or the engine's store, and never in a workspace.
 * Hooks and the file system monitor are off, since either may be a tracked file that an agent wrote.
 */
export class Git {
  constructor(readonly folder: string) {}

  /** What `git version` prints. Throws if git is missing or too old. */
  static version(): Promise<string> {
    const { PATH } = process.env;
    const known = versions.get(PATH);
    if (known) return known;
    const asked = new Git("/").execute(["version"], {}).then(({ stdout }) => {
      const version = stdout.trim();
      if (!isOlder(version, OLDEST_GIT)) return version;
      throw new UsageError(
        `pitwall needs git ${OLDEST_GIT} or later, and this is ${version}. Install a newer one: Ubuntu has ppa:git-core/ppa, Debian its backports, and macOS \`brew install git\`. If PATH changes for it, run \`pitwall engine stop\`.`,
      );
    });
    versions.set(PATH, asked);
    asked.catch(() => versions.delete(PATH));
    return asked;
  }

  async attempt(args: string[], options: GitOptions = {}): Promise<GitResult> {
    if (!isOlder(await Git.version(), "2.36")) return this.execute(args, options);
    // This git ignores the store's `core.fsync`, and later ones warn of this setting.
    return this.execute(args, { ...options, config: { "core.fsyncObjectFiles": "true", ...options.config } });
  }

  private async execute(args: string[], options: GitOptions): Promise<GitResult> {
    const { input = "", env: own, config = {}, hooks, encoding = "utf8", files, ...streaming } = options;
    const settings = Object.entries({ ...config, ...(own?.GIT_OBJECT_DIRECTORY && NO_GC) });
    const line = [
      ...["-C", this.folder, "-c", "core.fsmonitor="],
      ...((hooks ?? KEEPS_HOOKS.has(args[0] ?? "")) ? [] : ["-c", "core.hooksPath=/dev/null"]),
      // Unlike `-c`, this takes a name with `=` in it.
      ...settings.map(([name], n) => `--config-env=${name}=PITWALL_SETTING_${n}`),
      ...args,
    ];
    const env = {
      ...own,
      ...Object.fromEntries(settings.map(([, value], n) => [`PITWALL_SETTING_${n}`, value])),
    };
    const request = typeof input === "string" && {
      command: ["git", ...line],
      input,
      files,
      env: { ...OWN_ENV, ...env },
    };
    if (!request || Object.keys(streaming).length > 0 || !canLaunch(request))
      return this.stream(line, { ...options, env });
    const { exitCode, stdout, stderr } = await launch(request).catch((error: unknown) => {
      throw cannotRun(messageOf(error));
    });
    if (exitCode === NOT_FOUND) throw cannotRun(stderr.toString().trim());
    return { exitCode, stdout: stdout.toString(encoding), stderr: stderr.toString().trim() };
  }

  /** Streams standard output as Latin-1, with backpressure. git is killed when the reader stops. */
  async *read(args: string[], input = ""): AsyncGenerator<string, void> {
    const child = spawn("git", ["-C", this.folder, ...args], { env: { ...process.env, ...OWN_ENV } });
    child.stdin.on("error", () => undefined).end(input);
    let stderr = "";
    child.stderr.setEncoding("utf8").on("data", (text: string) => (stderr += text));
    const ended = new Promise((resolve) => child.once("error", resolve).once("close", resolve));
    try {
      yield* child.stdout.setEncoding("latin1") as AsyncIterable<string>;
      const end = await ended;
      if (end instanceof Error) throw cannotRun(end.message);
      if (end !== 0) throw new Failure(`git failed in ${this.folder}: ${stderr.trim()}`);
    } finally {
      child.kill();
    }
  }

  private stream(
    args: string[],
    { input = "", env, inherit, timeoutMs, encoding = "utf8", enough = Infinity }: GitOptions = {},
  ): Promise<GitResult> {
    const child = spawn("git", args, {
      env: { ...(inherit ?? process.env), ...OWN_ENV, ...env },
      timeout: timeoutMs,
    });
    // git may exit without reading its input. The exit code reports that.
    child.stdin.on("error", () => undefined).end(input);
    let stdout = "";
    let stderr = "";
    child.stdout.setEncoding(encoding).on("data", (text: string) => {
      if ((stdout += text).length > enough) child.stdout.destroy();
    });
    child.stderr.setEncoding("utf8").on("data", (text: string) => (stderr += text));
    // After a timeout, a stuck ssh would hold the pipes open.
    child.once("exit", () => {
      if (child.killed) for (const stream of [child.stdout, child.stderr]) stream.destroy();
    });
    return new Promise((resolve, reject) => {
      child.once("error", (error) => reject(cannotRun(error.message)));
      child.once("close", (exitCode) => resolve({ exitCode, stdout, stderr: stderr.trim() }));
    });
  }

  /** Standard output without its last line end. Throws when git fails. */
  async run(args: string[], options?: GitOptions): Promise<string> {
    const { exitCode, stdout, stderr } = await this.attempt(args, options);
    if (exitCode !== 0) throw new Failure(`git ${args[0] ?? ""} failed in ${this.folder}: ${stderr}`);
    return stdout.replace(/\n$/, "");
  }

  /** Like `run`, with Latin-1 in and out, so that no byte changes. */
  runBytes(args: string[], input: string, env?: Record<string, string>): Promise<string> {
    return this.run(args, { input: Buffer.from(input, "latin1"), env, encoding: "latin1" });
  }

  /** Like `run`, but returns null when git fails. */
  async ask(args: string[]): Promise<string | null> {
    const { exitCode, stdout } = await this.attempt(args);
    return exitCode === 0 ? stdout.replace(/\n$/, "") : null;
  }

  /** The entries of a command that was given `-z`. */
  async list(args: string[], options?: GitOptions): Promise<string[]> {
    return (await this.run(args, options)).split("\0").filter(Boolean);
  }

  /** Like `list`, with one character for each byte, since a file's name need not be UTF-8. */
  listBytes(args: string[], options?: GitOptions): Promise<string[]> {
    return this.list(args, { ...options, encoding: "latin1" });
  }

  /** Passes entries from `listBytes` to a command that reads them with `-z`. Does nothing if there are none. */
  async feed(args: string[], entries: string[], options?: GitOptions): Promise<void> {
    if (entries.length === 0) return;
    await this.run(args, { ...options, input: Buffer.from(`${entries.join("\0")}\0`, "latin1") });
  }

  /** Like `list`, for a command whose answer depends only on `revisions`. If they are ids, it is remembered. */
  async listObjects(args: string[], ...revisions: string[]): Promise<string[]> {
    const question = [this.folder, ...args].join("\0");
    const answer = recalled.get(question) ?? (await this.run(args));
    if (revisions.every((revision) => /^[0-9a-f]{40,64}$/.test(revision))) recalled.set(question, answer);
    return answer.split("\0").filter(Boolean);
  }

  /** Every setting, by the name that git gives it: section and key are in lower case. The last value counts. */
  async settings(options?: GitOptions): Promise<Map<string, string>> {
    const { stdout } = await this.attempt(["config", "-z", "--list"], options);
    const entries = stdout.matchAll(/([^\n\0]+)\n?([^\0]*)\0/g);
    return new Map(Array.from(entries, ([, name = "", value = ""]) => [name, value]));
  }

  /** The git folder that all worktrees share, which has the objects. */
  async commonFolder(): Promise<string> {
    const usual = path.join(this.folder, ".git");
    const isUsual =
      statSync(usual, { throwIfNoEntry: false })?.isDirectory() && !existsSync(`${usual}/commondir`);
    return isUsual ? usual : path.resolve(this.folder, await this.run(["rev-parse", "--git-common-dir"]));
  }

  gitFolder(): Promise<string> {
    return this.run(["rev-parse", "--absolute-git-dir"]);
  }

  /** The absolute path of a file in the git folder, which differs in a linked worktree. */
  async gitPath(name: string): Promise<string> {
    return path.resolve(this.folder, await this.run(["rev-parse", "--git-path", name]));
  }

  resolve(revision: string): Promise<string | null> {
    return this.ask(["rev-parse", "--quiet", "--verify", revision]);
  }

  treeOf(commit: string): Promise<string> {
    return this.run(["rev-parse", `${commit}^{tree}`]);
  }

  parentOf(commit: string): Promise<string> {
    return this.run(["rev-parse", `${commit}^`]);
  }

  async isAncestor(ancestor: string, descendant: string): Promise<boolean> {
    return (await this.ask(["merge-base", "--is-ancestor", ancestor, descendant])) !== null;
  }

  changedFiles(from: string, to: string): Promise<string[]> {
    return this.listObjects(["diff-tree", "-r", "-z", "--name-only", from, to], from, to);
  }

  commit(
    tree: string,
    parents: string[],
    message: string,
    author: Identity & { date?: string },
  ): Promise<string> {
    const env: Record<string, string> = {};
    for (const role of ["AUTHOR", "COMMITTER"]) {
      env[`GIT_${role}_NAME`] = author.name;
      env[`GIT_${role}_EMAIL`] = author.email;
      if (author.date) env[`GIT_${role}_DATE`] = author.date;
    }
    // git refuses a message that holds a NUL.
    const input = `${message.replaceAll("\0", "").trim()}\n`;
    return this.run(["commit-tree", tree, ...parents.flatMap((parent) => ["-p", parent])], { input, env });
  }
}

/** Decodes bytes that were read as Latin-1, such as a name from `listBytes`. */
export function asUtf8(bytes: string): string {
  return Buffer.from(bytes, "latin1").toString();
}

/** The engine's environment with the person's variables on top, for `GitOptions.inherit`. */
export function withProcessEnv(env?: Record<string, string>): Record<string, string> {
  return { ...(process.env as Record<string, string>), ...env };
}

/** `a/b/c` gives `a` and `a/b`. */
export function parentFolders(file: string): string[] {
  return Array.from(file.matchAll(/\//g), ({ index }) => file.slice(0, index));
}

const cannotRun = (cause: string): Failure =>
  new UsageError(`Cannot run git (${cause}). Install git and try again.`);

import { spawn } from "node:child_process";
import { Failure } from "../../protocol/failure.ts";

export interface GitOptions {
  /** Text, or the descriptor of an open file. */
  input?: string | number;
  /** The descriptor of a file that takes standard output. */
  output?: number;
  env?: Record<string, string>;
  /** `latin1` keeps every byte of the output. */
  encoding?: "utf8" | "latin1";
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

/** Variables that would point git at another repository, as they do inside a hook. */
const REDIRECTING =
  /^GIT_(DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|COMMON_DIR|PREFIX|NAMESPACE)$/;

/** Runs git on the host: in the person's repository or the engine's store, and never in a workspace. */
export class Git {
  readonly folder: string;

  constructor(folder: string) {
    this.folder = folder;
  }

  attempt(
    args: string[],
    { input = "", output, env, encoding = "utf8" }: GitOptions = {},
  ): Promise<GitResult> {
    const inherited = Object.entries(process.env).filter(([name]) => !REDIRECTING.test(name));
    const child = spawn("git", ["-C", this.folder, ...args], {
      env: {
        ...Object.fromEntries(inherited),
        LC_ALL: "C",
        GIT_OPTIONAL_LOCKS: "0",
        GIT_TERMINAL_PROMPT: "0",
        ...env,
      },
      stdio: [typeof input === "number" ? input : "pipe", output ?? "pipe", "pipe"],
    });
    // git may exit without reading; its exit code tells the story.
    if (typeof input === "string") child.stdin?.on("error", () => undefined).end(input);
    let stdout = "";
    let stderr = "";
    child.stdout?.setEncoding(encoding).on("data", (text: string) => (stdout += text));
    child.stderr?.setEncoding("utf8").on("data", (text: string) => (stderr += text));
    return new Promise((resolve, reject) => {
      child.once("error", (error) =>
        reject(new Failure("usage", `Cannot run git (${error.message}). Install git and try again.`)),
      );
      child.once("close", (exitCode) => resolve({ exitCode, stdout, stderr: stderr.trim() }));
    });
  }

  /** Standard output without its last line end. Throws when git fails. */
  async run(args: string[], options?: GitOptions): Promise<string> {
    const { exitCode, stdout, stderr } = await this.attempt(args, options);
    if (exitCode !== 0)
      throw new Failure("failed", `git ${args[0] ?? ""} failed in ${this.folder}: ${stderr}`);
    return stdout.replace(/\n$/, "");
  }

  /** Like `run`, for questions that git answers by failing. */
  async ask(args: string[]): Promise<string | null> {
    const { exitCode, stdout } = await this.attempt(args);
    return exitCode === 0 ? stdout.replace(/\n$/, "") : null;
  }

  /** The entries of a command that was given `-z`. */
  async list(args: string[], options?: GitOptions): Promise<string[]> {
    return (await this.run(args, options)).split("\0").filter(Boolean);
  }

  resolve(revision: string): Promise<string | null> {
    return this.ask(["rev-parse", "--quiet", "--verify", revision]);
  }

  async isAncestor(ancestor: string, descendant: string): Promise<boolean> {
    return (await this.ask(["merge-base", "--is-ancestor", ancestor, descendant])) !== null;
  }

  changedFiles(from: string, to: string): Promise<string[]> {
    return this.list(["diff-tree", "-r", "-z", "--name-only", from, to]);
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

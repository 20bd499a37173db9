// Chooses between the person's install of a program and its maker's package, and puts that in one sandbox.
import { createHash } from "node:crypto";
import { constants, existsSync } from "node:fs";
import { cp, readdir } from "node:fs/promises";
import path from "node:path";
import { Failure } from "../../../protocol/failure.ts";
import { archiveOf } from "../../../sandbox/backends/archive.ts";
import { copyIn } from "../../../sandbox/copy-in.ts";
import { type Sandbox, SandboxError, SandboxLost } from "../../../sandbox/sandbox.ts";
import { fetching, fileOf, keptNameOf } from "./fetch.ts";
import { mayRunOn, stampOf } from "./installed.ts";
import type { Fill, KeptPrograms, Watcher } from "./kept.ts";
import { ownInstall } from "./own.ts";
import {
  isTooOld,
  JAVASCRIPT_RUNTIME,
  type Package,
  type Platform,
  type ProgramSource,
  versionIn,
} from "./packages.ts";

const PLATFORM = `
  uname -sm
  grep -qs ld-musl /proc/$$/maps && echo musl
  [[ -r /proc/cpuinfo ]] && ! grep -qw avx2 /proc/cpuinfo && echo baseline`;

/**
 * Outside the workspace and with an empty home, so that nothing of the repository's has a say. Through a pipe, since
 * opencode leaves its output non-blocking, which would end the control channel.
 */
const TRY = `home=$(mktemp -d) && cd "$home" && HOME=$home "$1" --version | cat; status=$PIPESTATUS; rm -rf "$home"; exit $status`;

const CPUS: Record<string, string> = { x86_64: "x64", aarch64: "arm64", arm64: "arm64" };

/** Bun would otherwise take code and variables from the repository that it runs in. */
const BUN_OPTIONS = ["--config=/dev/null", "--no-env-file", "--no-install"];

const CODEX_TOOL = /^codex-(path|resources|package\.json|code-mode-host)$/;

const COPY_STEP_MEGABYTES = 40;

/** Each program that has started in a kind of sandbox. */
const proven = new Set<string>();

export interface SupplyOptions extends Watcher {
  sandbox: Sandbox;
  /** The same for sandboxes that can run the same programs. */
  sandboxKind: string;
  kept: KeptPrograms;
  /** The client's. */
  env: Record<string, string>;
  /** The person's checkout. */
  repository: string;
}

/** `file` is a path in the sandbox. */
interface Supplied {
  file: string;
  version: string;
}

export class ProgramSupply {
  private knownPlatform: Promise<Platform> | undefined;

  constructor(readonly options: SupplyOptions) {}

  /** The person's own if it is new enough and runs there, and otherwise the pinned package. */
  async program(source: ProgramSource): Promise<Supplied> {
    return (await this.own(source)) ?? this.pinned(source);
  }

  /** The sandbox's own Node, the person's, or else Bun. */
  async javaScriptRuntime(): Promise<string[]> {
    const { stdout } = await this.run(`cd / && type -P node && node --version | cat`);
    const [file = "", printed = ""] = stdout.split("\n");
    const version = versionIn(printed);
    if (version && !isTooOld(version, JAVASCRIPT_RUNTIME)) return [file];
    const own = await this.own(JAVASCRIPT_RUNTIME);
    return own ? [own.file] : [(await this.pinned(JAVASCRIPT_RUNTIME)).file, ...BUN_OPTIONS];
  }

  /** Returns its program's path in the sandbox. */
  async fetched(wanted: Package): Promise<string> {
    const { env, repository } = this.options;
    const name = keptNameOf(wanted);
    return `${await this.show(name, wanted.title, fetching(wanted, env, repository))}/${fileOf(wanted)}`;
  }

  /** Copies these paths under `base` into this sandbox alone, and returns where `base` is there. */
  async copy(name: string, title: string, base: string, paths: string[]): Promise<string> {
    const { sandbox, signal } = this.options;
    try {
      return await copyIn(sandbox, name, () => archiveOf(base, paths, this.copying(title)), signal);
    } catch (error) {
      if (!(error instanceof SandboxError) || error instanceof SandboxLost) throw error;
      throw new Failure(`Could not copy ${title} into the sandbox: ${error.message}. Mend that.`);
    }
  }

  platform(): Promise<Platform> {
    return (this.knownPlatform ??= this.run(PLATFORM).then(({ stdout }) => {
      const [os = "", machine = "", ...traits] = stdout.toLowerCase().split(/\s+/);
      const cpu = CPUS[machine] ?? machine;
      return {
        os,
        cpu,
        musl: traits.includes("musl"),
        baseline: cpu === "x64" && traits.includes("baseline"),
      };
    }));
  }

  async run(
    script: string,
    ...args: string[]
  ): Promise<{ stdout: string; stderr: string; exitCode: number }> {
    const { sandbox, signal } = this.options;
    const result = await sandbox.control.run(script, { args, signal });
    return { ...result, stdout: result.stdout.toString() };
  }

  private async own(source: ProgramSource): Promise<Supplied | null> {
    const { env, repository, sandbox, onProgress } = this.options;
    const own = await ownInstall(source, env, repository);
    if (!own || "problem" in own || !mayRunOn(own.file, await this.platform())) return null;
    const { version } = own;
    const file = sandbox.isHost ? own.file : await this.showOwn(source, own.file, version);
    const problem = await this.problemStarting(file);
    if (!problem) return { file, version };
    onProgress(
      `Your ${source.title} ${version} does not start in the sandbox (${problem}), so another is used.`,
    );
    return null;
  }

  /** A copy, since an update may replace the original at any time, and its folder may hold more of theirs. */
  private async showOwn({ command, title }: ProgramSource, file: string, version: string): Promise<string> {
    const { kept } = this.options;
    // Codex looks for its tools in and beside its own folder, which may be `~/.local/bin`.
    const parent = path.dirname(path.dirname(file));
    const beside = ["codex-path", "codex-resources"].every((name) => existsSync(path.join(parent, name)));
    const inside = beside ? path.relative(parent, file) : command;
    const prefix = `own-${command}-`;
    const name = `${prefix}${version}-${createHash("sha256").update(stampOf(file)).digest("hex").slice(0, 8)}`;
    const folder = await this.show(name, title, async (to, _scratch, { onProgress }) => {
      onProgress(`Copying your ${title} ${version}, once`);
      const options = { recursive: true, verbatimSymlinks: true, mode: constants.COPYFILE_FICLONE };
      await cp(file, path.join(to, inside), options);
      for (const part of beside ? [".", path.dirname(inside)] : [])
        for (const tool of await readdir(path.join(parent, part)))
          if (CODEX_TOOL.test(tool))
            await cp(path.join(parent, part, tool), path.join(to, part, tool), options);
      for (const older of await kept.idle()) if (older.name.startsWith(prefix)) await kept.remove(older.name);
    });
    return `${folder}/${inside}`;
  }

  private async pinned(source: ProgramSource): Promise<Supplied> {
    const platform = await this.platform();
    const wanted = source.packageFor(platform);
    if (!Object.values(CPUS).includes(platform.cpu))
      throw new Failure(
        `${wanted.title} is made for x64 and arm64, and the sandbox is ${platform.cpu}. Use another agent there.`,
      );
    const file = await this.fetched(wanted);
    const problem = await this.problemStarting(file);
    if (!problem) return { file, version: source.pinned };
    const advice = platform.musl
      ? "On Alpine, the image needs `apk add libstdc++`."
      : "Use a newer image, or another agent.";
    throw new Failure(
      `${wanted.title} ${source.pinned} does not start in the sandbox: ${problem}. ${advice}`,
    );
  }

  private async show(name: string, title: string, fill: Fill): Promise<string> {
    const { kept, sandbox, signal } = this.options;
    kept.hold(name, sandbox.closed);
    await kept.keep(name, fill, this.options);
    return (
      sandbox.showProgram?.(name, { signal, onBytes: this.copying(title) }) ??
      this.copy(name, title, kept.folderOf(name), ["."])
    );
  }

  private copying(title: string): (sent: number) => void {
    let shown = 0;
    return (sent) => {
      const megabytes = Math.floor(sent / 2 ** 20 / COPY_STEP_MEGABYTES) * COPY_STEP_MEGABYTES;
      if (megabytes > shown) this.options.onProgress(`Copying ${title} to the sandbox: ${megabytes} MB`);
      shown = megabytes;
    };
  }

  private async problemStarting(file: string): Promise<string | null> {
    const key = `${this.options.sandboxKind} ${file}`;
    if (proven.has(key)) return null;
    const { stdout, stderr, exitCode } = await this.run(TRY, file);
    if (exitCode !== 0 || !versionIn(stdout))
      return stderr.trim().split("\n")[0]?.slice(0, 200) || `it ended with status ${exitCode}`;
    proven.add(key);
    return null;
  }
}

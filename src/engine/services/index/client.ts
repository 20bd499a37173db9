// The engine's side of the index. It must import no parser or database, which only the index's own process loads.
import { type ChildProcess, fork } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import os from "node:os";
import path from "node:path";
import { z } from "zod";
import { assetPath, isInstallReplaced } from "../../../assets.ts";
import type { Edge, Found, Hit, IndexStatus, OutlineEntry } from "../../../protocol/commands/search.ts";
import type { Environment } from "../../../protocol/environment.ts";
import { Failure, type FailureKind } from "../../../protocol/failure.ts";
import { readConfig } from "../../base/config/file.ts";
import { DEFAULT_EMBEDDINGS, type IndexConfig } from "../../base/config/schema.ts";
import type { Folders } from "../../base/folders.ts";
import { UPGRADED } from "../errors.ts";
import type { RouteData } from "../network/dial.ts";
import { routeDataOf } from "../network/settings.ts";

/** The suffix of the file beside each index that holds its repository's path. */
const ROOT_SUFFIX = ".root";
const IDLE_MS = 15 * 60_000;
const BRIEF_IDLE_MS = 20_000;
const DEFAULT_HUB = "https://huggingface.co";

/** A commit in one of the engine's stores. */
export interface StoreCommit {
  store: string;
  commit: string;
}

/** Null for the person's checkout. */
type At = { at: StoreCommit | null };

/** The parameters of each request that the engine can send to an index's process. */
export interface IndexParams {
  search: At & { query: string; limit: number; model: ModelChoice | null };
  edges: At & { direction: "callers" | "callees" | "references"; symbol: string };
  path: At & { from: string; to: string };
  outline: At & { path: string };
  /** Whether few of the commit's files are yet to be indexed. It waits for none of them. */
  isNear: { at: StoreCommit };
  map: { at: StoreCommit; room: number };
  matches: { at: StoreCommit; query: string; limit: number };
  status: { action?: "start" | "wait" | "rebuild"; model: ModelChoice | null };
}

export interface IndexResults {
  search: Found<Hit>;
  edges: Found<Edge>;
  path: Found<Edge>;
  outline: Found<OutlineEntry>;
  isNear: boolean;
  map: string;
  matches: Hit[];
  status: IndexStatus;
}

export type IndexMethod = keyof IndexParams;

export interface IndexRequest<Name extends IndexMethod = IndexMethod> {
  id: number;
  method: Name;
  params: IndexParams[Name];
}

export type IndexReply = { id: number } & (
  { answer: unknown } | { failure: { kind: FailureKind; message: string } }
);

export type ModelChoice =
  | { from: "folder"; name: string }
  | { from: "hub"; name: string; hub: string | null; token?: string; cache: string; route: RouteData }
  | { from: "endpoint"; name: string; url: string; key?: string; route: RouteData };

/** Each repository's index, started on first use. */
export class Indexes {
  private readonly processes = new Map<string, IndexProcess>();
  private isClosed = false;

  constructor(private readonly folders: Folders) {}

  isLoaded(root: string): boolean {
    return this.processes.get(root)?.isRunning === true;
  }

  of(root: string): IndexProcess {
    const known = this.processes.get(root);
    // The process loads its threads and grammars from the install, and would mix two releases in one index.
    if (isInstallReplaced()) {
      void known?.stop();
      throw new Failure(`The index is off. ${UPGRADED}`);
    }
    if (known?.isRunning) return known;
    if (this.isClosed) throw new Error("The engine is stopping.");
    const name = createHash("sha256").update(root).digest("hex").slice(0, 16);
    const file = path.join(this.folder, `${name}.db`);
    mkdirSync(this.folder, { recursive: true });
    writeFileSync(file + ROOT_SUFFIX, root);
    const started = new IndexProcess(root, file);
    this.processes.set(root, started);
    return started;
  }

  /** Every index on disk, with its files. */
  async stored(): Promise<{ root: string; files: string[] }[]> {
    const files = (await readdir(this.folder).catch(() => [])).map((name) => path.join(this.folder, name));
    const indexes = files
      .filter((file) => file.endsWith(ROOT_SUFFIX))
      .map(async (note) => ({
        root: await readFile(note, "utf8"),
        files: files.filter((file) => file.startsWith(note.slice(0, -ROOT_SUFFIX.length))),
      }));
    return Promise.all(indexes);
  }

  async stop(root: string): Promise<void> {
    await this.processes.get(root)?.stop();
  }

  private get folder(): string {
    return path.join(this.folders.state, "index");
  }

  model(env: Environment): ModelChoice | null {
    const { config, state } = this.folders;
    const folders = { configFolder: path.dirname(config), cache: path.join(state, "models") };
    return chooseModel(readConfig(config).values.index, env, folders);
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await Promise.all([...this.processes.values()].map((running) => running.stop()));
  }
}

/**
 * The engine's client for one repository's index. The index runs in a process rather than a thread, since V8's
 * flags are process-wide and the engine turns the optimising WebAssembly compiler off. Its memory is also freed
 * when it exits, and a crash stops no agent.
 */
export class IndexProcess {
  readonly exited: Promise<void>;
  readonly #child: ChildProcess;
  readonly #waiting = new Map<number, (reply: IndexReply) => void>();
  #idle: NodeJS.Timeout | undefined;
  #keepUntil = 0;
  #count = 0;
  #isRunning = true;

  constructor(root: string, file: string) {
    this.#child = fork(assetPath("dist", "index.js"), [root, file], {
      execArgv: [],
      stdio: ["ignore", "ignore", "inherit", "ipc"],
    });
    this.#child.on("message", (reply: IndexReply) => this.#waiting.get(reply.id)?.(reply));
    this.#keepFor(BRIEF_IDLE_MS);
    this.exited = new Promise<unknown>((resolve) =>
      this.#child.once("exit", resolve).on("error", resolve),
    ).then(() => {
      this.#isRunning = false;
      clearTimeout(this.#idle);
      const message =
        "The index's process ended before it answered. Ask again: it goes on from where it was.";
      for (const [id, settle] of this.#waiting) settle({ id, failure: { kind: "failed", message } });
    });
  }

  get isRunning(): boolean {
    return this.#isRunning;
  }

  get pid(): number | undefined {
    return this.#child.pid;
  }

  /** With `briefly`, the process stays alive for seconds after the reply, rather than minutes. */
  async ask<Name extends IndexMethod>(
    method: Name,
    params: IndexParams[Name],
    { briefly = false } = {},
  ): Promise<IndexResults[Name]> {
    const id = this.#count++;
    const reply = await new Promise<IndexReply>((resolve) => {
      this.#waiting.set(id, resolve);
      this.#child.send({ id, method, params } satisfies IndexRequest<Name>);
    });
    this.#waiting.delete(id);
    if (this.#isRunning) this.#keepFor(briefly ? BRIEF_IDLE_MS : IDLE_MS);
    if ("failure" in reply) throw new Failure(reply.failure.message, reply.failure.kind);
    return reply.answer as IndexResults[Name];
  }

  stop(): Promise<void> {
    this.#isRunning = false;
    this.#child.kill("SIGKILL");
    return this.exited;
  }

  /** Only ever extends the idle deadline. A pending request extends it again with its reply. */
  #keepFor(ms: number): void {
    this.#keepUntil = Math.max(this.#keepUntil, performance.now() + ms);
    clearTimeout(this.#idle);
    this.#idle = setTimeout(() => {
      if (this.#waiting.size === 0) void this.stop();
    }, this.#keepUntil - performance.now()).unref();
  }
}

/** Null when vectors are off. A relative folder is taken from `configFolder`. */
export function chooseModel(
  { embeddings = DEFAULT_EMBEDDINGS, endpoint }: z.infer<typeof IndexConfig> = {},
  env: Environment,
  { configFolder, cache }: { configFolder: string; cache: string },
): ModelChoice | null {
  const name = env.PITWALL_EMBEDDINGS || embeddings;
  if (name === null || name === "off") return null;
  if (endpoint)
    return {
      from: "endpoint",
      name,
      url: endpoint,
      key: env.PITWALL_EMBEDDINGS_KEY,
      route: routeDataOf(env),
    };
  if (!/^\w[\w.-]*\/\w[\w.-]*$/.test(name))
    return { from: "folder", name: path.resolve(configFolder, name.replace(/^~(?=\/)/, os.homedir())) };
  const isOffline = /^(1|true|yes|on)$/i.test(env.HF_HUB_OFFLINE ?? "");
  const hub = isOffline ? null : env.HF_ENDPOINT || DEFAULT_HUB;
  return {
    from: "hub",
    name,
    hub,
    token: env.HF_TOKEN,
    cache: path.join(cache, name),
    route: routeDataOf(env),
  };
}

import { createHash } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import path from "node:path";
import { isInstallReplaced } from "../../../assets.ts";
import type { Environment } from "../../../protocol/environment.ts";
import { Failure } from "../../../protocol/failure.ts";
import { readConfig } from "../../base/config/file.ts";
import { UPGRADED } from "../errors.ts";
import type { Folders } from "../../base/folders.ts";
import { IndexProcess } from "./index-process.ts";
import { chooseModel, type ModelChoice } from "./vectors/choice.ts";

/** Beside each index, names the repository that it is of. */
const ROOT_NOTE = ".root";

/** Each repository's index, started on first use. */
export class Indexes {
  readonly #folders: Folders;
  readonly #processes = new Map<string, IndexProcess>();
  #isClosed = false;

  constructor(folders: Folders) {
    this.#folders = folders;
  }

  isLoaded(root: string): boolean {
    return this.#processes.get(root)?.isRunning === true;
  }

  of(root: string): IndexProcess {
    const known = this.#processes.get(root);
    // The process loads its threads and grammars from the install, and would mix two releases in one index.
    if (isInstallReplaced()) {
      void known?.stop();
      throw new Failure("failed", `The index is off. ${UPGRADED}`);
    }
    if (known?.isRunning) return known;
    if (this.#isClosed) throw new Error("The engine is stopping.");
    const name = createHash("sha256").update(root).digest("hex").slice(0, 16);
    const file = path.join(this.#folder, `${name}.db`);
    mkdirSync(this.#folder, { recursive: true });
    writeFileSync(file + ROOT_NOTE, root);
    const started = new IndexProcess(root, file);
    this.#processes.set(root, started);
    return started;
  }

  /** Every index on disk, with its files. */
  async stored(): Promise<{ root: string; files: string[] }[]> {
    const files = (await readdir(this.#folder).catch(() => [])).map((name) => path.join(this.#folder, name));
    const indexes = files
      .filter((file) => file.endsWith(ROOT_NOTE))
      .map(async (note) => ({
        root: await readFile(note, "utf8"),
        files: files.filter((file) => file.startsWith(note.slice(0, -ROOT_NOTE.length))),
      }));
    return Promise.all(indexes);
  }

  async stop(root: string): Promise<void> {
    await this.#processes.get(root)?.stop();
  }

  get #folder(): string {
    return path.join(this.#folders.state, "index");
  }

  model(env: Environment): ModelChoice | null {
    const { config, state } = this.#folders;
    const folders = { configFolder: path.dirname(config), cache: path.join(state, "models") };
    return chooseModel(readConfig(config).values.index, env, folders);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#processes.values()].map((running) => running.stop()));
  }
}

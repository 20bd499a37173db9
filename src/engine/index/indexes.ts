import { createHash } from "node:crypto";
import path from "node:path";
import type { Environment } from "../../protocol/environment.ts";
import { readConfig } from "../config/read.ts";
import type { Folders } from "../folders.ts";
import { IndexProcess } from "./index-process.ts";
import { chooseModel, type ModelChoice } from "./vectors/choice.ts";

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
    if (known?.isRunning) return known;
    if (this.#isClosed) throw new Error("The engine is stopping.");
    const name = createHash("sha256").update(root).digest("hex").slice(0, 16);
    const started = new IndexProcess(root, path.join(this.#folders.state, "index", `${name}.db`));
    this.#processes.set(root, started);
    return started;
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

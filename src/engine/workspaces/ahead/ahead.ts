import { Stock } from "./stock.ts";

/** Each holds an idle sandbox and two installed trees. */
const MOST_PROJECTS = 3;

/** The workspaces that are made ahead, for the projects that were set up last. */
export class Ahead {
  /** The one that was longest unused comes first. */
  readonly #stocks = new Map<string, Stock>();
  /** A task may still be waiting for a workspace that it took from one of these. */
  readonly #closing = new Set<Stock>();
  #closed = false;

  of(project: string): Stock | undefined {
    return this.#stocks.get(project);
  }

  /** Makes way for the project, if it has no stock yet. Undefined once the engine is closing. */
  open(project: string): Stock | undefined {
    if (this.#closed) return undefined;
    const stock = this.#stocks.get(project) ?? new Stock();
    this.#stocks.delete(project);
    this.#stocks.set(project, stock);
    for (const [name, old] of [...this.#stocks].slice(0, -MOST_PROJECTS)) {
      this.#stocks.delete(name);
      this.#closing.add(old);
      void old.close().finally(() => this.#closing.delete(old));
    }
    return stock;
  }

  holds(workspace: string): boolean {
    return this.#all().some((stock) => stock.holds(workspace));
  }

  async drop(): Promise<void> {
    await Promise.all(this.#all().map((stock) => stock.drop()));
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all(this.#all().map((stock) => stock.close()));
  }

  #all(): Stock[] {
    return [...this.#stocks.values(), ...this.#closing];
  }
}

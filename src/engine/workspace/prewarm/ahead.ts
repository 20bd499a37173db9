import { Stock } from "./stock.ts";

/** Each holds an idle sandbox and two installed trees. */
const MOST_PROJECTS = 3;

/** The workspaces that are made ahead, for the projects that were set up last. */
export class Ahead {
  /** The one that was longest unused comes first. */
  readonly #stocks = new Map<string, Stock>();
  #closed = false;

  of(project: string): Stock | undefined {
    return this.#stocks.get(project);
  }

  /** Makes way for the project to fill its stock. Undefined once the engine is closing. */
  open(project: string): Stock | undefined {
    if (this.#closed) return undefined;
    const stock = this.#stocks.get(project) ?? new Stock();
    this.#stocks.delete(project);
    this.#stocks.set(project, stock);
    // Emptied, not forgotten: a task may still be waiting for a workspace that it took from one.
    for (const old of this.#all().slice(0, -MOST_PROJECTS)) void old.drop();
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
    return [...this.#stocks.values()];
  }
}

import { isDamage, removeDatabase } from "./database.ts";
import { edgesOf, outlineOf, pathBetween } from "./graph/questions.ts";
import type { Answers, Questions, Topic } from "./questions.ts";
import { parseQuery } from "./rank/query.ts";
import { search } from "./rank/search.ts";
import { RepositoryIndex } from "./repository-index.ts";

const ANSWERS: {
  [Name in Topic]: (index: RepositoryIndex, question: Questions[Name]) => Promise<Answers[Name]>;
} = {
  search: (index, question) => index.search(question),
  edges: async (index, { at, direction, symbol }) => edgesOf(await index.tree(at), direction, symbol),
  path: async (index, { at, from, to }) => pathBetween(await index.tree(at), from, to),
  outline: async (index, { at, path }) => outlineOf(await index.tree(at), path),
  isNear: (index, { at }) => index.isNear(at),
  map: (index, question) => index.map(question),
  // Without vectors, so that a prompt does not depend on how far they have got.
  matches: async (index, { at, query, limit }) =>
    search(await index.tree(at), parseQuery(query), new Map(), limit),
  status: (index, question) => index.status(question),
};

/** Answers questions about one repository. Everything in an index can be made again, so a damaged one is. */
export class Answerer {
  readonly #root: string;
  readonly #file: string;
  #index: RepositoryIndex | undefined;

  constructor(root: string, file: string) {
    this.#root = root;
    this.#file = file;
  }

  async answer<Name extends Topic>(topic: Name, question: Questions[Name]): Promise<Answers[Name]> {
    if ("action" in question && question.action === "rebuild") this.#discard();
    let index: RepositoryIndex | undefined;
    try {
      index = this.#open();
      return await ANSWERS[topic](index, question);
    } catch (error) {
      // Another question may have found the damage first, and closed the database under this one.
      if (index === this.#index) {
        if (!isDamage(error)) throw error;
        this.#discard();
      }
      return ANSWERS[topic](this.#open(), question);
    }
  }

  async close(): Promise<void> {
    await this.#index?.close();
  }

  #open(): RepositoryIndex {
    return (this.#index ??= new RepositoryIndex(this.#root, this.#file));
  }

  #discard(): void {
    this.#index?.close().catch(() => undefined);
    this.#index = undefined;
    removeDatabase(this.#file);
  }
}

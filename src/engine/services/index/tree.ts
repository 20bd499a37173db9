import type { Content, Database, Outline } from "./database.ts";
import type { Listed } from "./files/source.ts";
import { Modules } from "./graph/modules.ts";

export interface IndexedFile extends Listed {
  content: Content;
}

const MAX_OUTLINES = 4000;

/** One state of a repository, such as the checkout or a commit: which content lies at which path. It never changes. */
export class Tree {
  readonly database: Database;
  /** Those that are indexed. */
  readonly files = new Map<string, IndexedFile>();
  readonly modules: Modules;
  readonly chunkCount: number = 0;
  readonly termCount: number = 0;
  readonly #byContent = new Map<number, IndexedFile[]>();
  readonly #outlines = new Map<number, Outline>();

  /** What an `earlier` tree worked out about imports is kept, if it has the same paths. */
  constructor(database: Database, files: IndexedFile[], earlier?: Tree) {
    this.database = database;
    for (const file of files) {
      const { id, length, lengths } = file.content;
      if (lengths.length === 0) continue;
      this.files.set(file.path, file);
      if (!this.#byContent.get(id)?.push(file)) this.#byContent.set(id, [file]);
      this.chunkCount += lengths.length;
      this.termCount += length;
    }
    this.modules = earlier?.modules.holdsFor(this.files) ? earlier.modules : new Modules(this.files);
  }

  holding(content: number): IndexedFile[] {
    return this.#byContent.get(content) ?? [];
  }

  /** The files that may define or use a name, by path. */
  naming(role: "defined" | "used", name: string): IndexedFile[] {
    return this.database
      .naming(role, name)
      .flatMap((content) => this.holding(content))
      .sort(byPath);
  }

  outline({ content: { id } }: IndexedFile): Outline {
    if (this.#outlines.size >= MAX_OUTLINES) this.#outlines.clear();
    const outline = this.#outlines.get(id) ?? this.database.outline(id);
    this.#outlines.set(id, outline);
    return outline;
  }
}

/** Not by locale: an order that reaches a prompt must be the same everywhere. */
export function byPath(a: { path: string }, b: { path: string }): number {
  return a.path < b.path ? -1 : Number(a.path > b.path);
}

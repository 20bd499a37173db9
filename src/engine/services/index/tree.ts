import { getOrCompute, pushTo } from "../../base/maps.ts";
import type { Content, Database, Outline } from "./database.ts";
import type { ListedFile } from "./files.ts";
import { Modules } from "./modules.ts";
import { Roles } from "./roles.ts";

const MAX_OUTLINES = 4000;

export interface IndexedFile extends ListedFile {
  content: Content;
}

/** An immutable snapshot of the checkout or a commit: which content is at which path. */
export class Tree {
  readonly database: Database;
  /** Only the files that are indexed. */
  readonly files = new Map<string, IndexedFile>();
  readonly modules: Modules;
  readonly roles: Roles;
  readonly chunkCount: number = 0;
  readonly termCount: number = 0;
  readonly #byContent = new Map<number, IndexedFile[]>();
  readonly #outlines = new Map<number, Outline>();

  /** Reuses the resolved imports of an `earlier` tree that has the same paths. */
  constructor(database: Database, files: IndexedFile[], earlier?: Tree) {
    this.database = database;
    for (const file of files) {
      const { id, length, lengths } = file.content;
      if (lengths.length === 0) continue;
      this.files.set(file.path, file);
      pushTo(this.#byContent, id, file);
      this.chunkCount += lengths.length;
      this.termCount += length;
    }
    this.modules = earlier?.modules.isValidFor(this.files) ? earlier.modules : new Modules(this.files);
    this.roles = new Roles(this.files, this.modules);
  }

  filesWith(content: number): IndexedFile[] {
    return this.#byContent.get(content) ?? [];
  }

  /** The files that may define or use a name, by path. */
  withName(role: "defined" | "used", name: string): IndexedFile[] {
    return this.database
      .withName(role, name)
      .flatMap((content) => this.filesWith(content))
      .sort(byPath);
  }

  outline({ content: { id } }: IndexedFile): Outline {
    if (this.#outlines.size >= MAX_OUTLINES) this.#outlines.clear();
    return getOrCompute(this.#outlines, id, () => this.database.outline(id));
  }
}

/** Not by locale, since an order that reaches a prompt must be the same on every machine. */
export function byPath(a: { path: string }, b: { path: string }): number {
  return a.path < b.path ? -1 : Number(a.path > b.path);
}

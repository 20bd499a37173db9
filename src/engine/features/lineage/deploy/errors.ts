import { posix } from "node:path";
import { Failure } from "../../../../protocol/failure.ts";
import type { Frame } from "../../../../protocol/commands/lineage.ts";
import { traceLine } from "../attribution/lines.ts";
import { authorOf, claimedAuthors, turnOf, unattributedLine } from "../authors.ts";
import type { Scope } from "../scope.ts";
import { fileFor, locationsIn } from "./frames.ts";

const MAX_FRAMES = 8;

/** Follows the frames of stack traces to their writers, in the code as it was at one commit. */
export class FrameTracer {
  readonly #scope: Scope;
  readonly #commit: string;
  readonly #frames = new Map<string, Frame | null>();
  /** By the last part of their paths. */
  #files: Map<string, string[]> | undefined;

  constructor(scope: Scope, commit: string) {
    this.#scope = scope;
    this.#commit = commit;
  }

  async framesOf(stack: string): Promise<Frame[]> {
    const frames = new Set<Frame>();
    for (const { path: deployed, line } of locationsIn(stack)) {
      this.#files ??= await this.#listFiles();
      const path = fileFor(deployed, this.#files.get(posix.basename(deployed)) ?? []);
      if (path === null) continue;
      const key = `${path}:${line}`;
      if (!this.#frames.has(key)) this.#frames.set(key, await this.#frameAt(path, line));
      const frame = this.#frames.get(key);
      if (frame && frames.add(frame).size === MAX_FRAMES) break;
    }
    return [...frames];
  }

  async #listFiles(): Promise<Map<string, string[]>> {
    const byName = new Map<string, string[]>();
    for (const file of await this.#scope.git.list(["ls-tree", "-r", "-z", "--name-only", this.#commit])) {
      const name = posix.basename(file);
      if (!byName.get(name)?.push(file)) byName.set(name, [file]);
    }
    return byName;
  }

  /** Null when the file has no such line, as when the trace is from another version. */
  async #frameAt(path: string, line: number): Promise<Frame | null> {
    const { records } = this.#scope;
    const traced = await traceLine(this.#scope, { path, line, at: this.#commit }).catch((error: unknown) => {
      if (error instanceof Failure && error.kind === "usage") return null;
      throw error;
    });
    if (!traced) return null;
    const { text, commit, credit, skipped } = traced;
    const author = credit
      ? await authorOf(records, credit)
      : commit && (await claimedAuthors(records, commit))[0];
    return {
      ...{ path, line, text, commit: commit?.id ?? null, author: author ?? null },
      turn: await turnOf(records, credit?.span ?? null),
      certainty: credit?.certainty ?? (author ? "claimed" : skipped ? "unattributed" : null),
      unattributed: unattributedLine(skipped),
    };
  }
}

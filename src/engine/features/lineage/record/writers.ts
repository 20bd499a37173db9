import type { Git } from "../../../services/git/git.ts";
import { largeObjects } from "../../../services/git/patch.ts";
import type { Writer } from "../attribution/change.ts";
import { blobsOf, eachDiff, type FileDiff } from "../../../services/git/diff.ts";
import { bare } from "../attribution/fingerprints.ts";
import { REASONS } from "../attribution/limits.ts";

/** A checkpoint with the one before it, and who was at work in between. */
export interface Step {
  commit: string;
  previous: string;
  writer: Writer;
}

/** By a line's text, those who wrote it, each once and the latest last. */
type Writes = Map<string, Writer[]>;

/** Who put each line into a workspace, read from the differences between its checkpoints. */
export class Writers {
  readonly #anywhere: Writes = new Map();
  readonly #byPath = new Map<string, Writes>();
  /** By path, why some step's change to it could not be read. */
  readonly unread = new Map<string, string>();

  /** Only the lines that `files` add are followed, so that memory does not grow with the steps. */
  static async of(store: Git, steps: Step[], files: FileDiff[]): Promise<Writers> {
    const writers = new Writers();
    for (const { path, lines } of files) {
      if (lines.length > 0) writers.#byPath.set(path, new Map());
      for (const { text, added } of lines) if (added) writers.#anywhere.set(bare(text), []);
    }
    if (writers.#anywhere.size === 0) return writers;
    // One turn may have several checkpoints, and its copies must be one object.
    const turns = new Map(steps.map(({ writer }) => [JSON.stringify(writer), writer]));
    const byStep = steps.map(({ writer }) => turns.get(JSON.stringify(writer)));
    const pairs = steps.map(({ commit, previous }) => [commit, previous] as const);
    for await (const { pair, file } of eachDiff(store, pairs)) {
      if (!file.skipped) writers.#note(file, byStep[pair] ?? null);
      else if (!writers.#byPath.has(file.path)) continue;
      else
        writers.unread.set(
          file.path,
          (await largeObjects(store, blobsOf(file))).size > 0 ? REASONS.size : file.skipped,
        );
    }
    return writers;
  }

  /** By line number. Where a person may have typed a line, it is theirs. One from a merge, an import or the set-up is left out. */
  of(path: string, added: FileDiff["lines"]): Map<number, Writer> {
    const found = new Map<number, Writer>();
    for (const { number, text } of added) {
      const key = bare(text);
      const writers = this.#byPath.get(path)?.get(key) ?? this.#anywhere.get(key) ?? [];
      // Many turns write a closing bracket. This one goes with the line above it.
      const above = found.get(number - 1);
      const writer = writers.includes(null)
        ? null
        : above && writers.includes(above)
          ? above
          : writers.at(-1);
      if (writer !== undefined) found.set(number, writer);
    }
    return found;
  }

  #note({ path, lines }: FileDiff, writer: Writer): void {
    const here = this.#byPath.get(path);
    for (const { text } of lines) {
      const key = bare(text);
      if (!this.#anywhere.has(key)) continue;
      for (const writes of here ? [this.#anywhere, here] : [this.#anywhere]) {
        const known = writes.get(key) ?? [];
        if (known.at(-1) !== writer) writes.set(key, known.filter((one) => one !== writer).concat([writer]));
      }
    }
  }
}

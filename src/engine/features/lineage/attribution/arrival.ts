import type { Change } from "./change.ts";
import { bare, fingerprint } from "./fingerprints.ts";
import { linesOf } from "./objects.ts";

/** So much of the same text is no coincidence. White space does not count. */
const TELLING_CHARACTERS = 40;
/** So much counts even where most of the change has been rewritten. */
const PLENTY_OF_CHARACTERS = 300;

/** Two people who need the same imports write the same line or two. */
const TELLING_LINES = 3;

const LONG_LINE = 20;

/** A file as a commit found it and as it left it. */
export class Revision {
  readonly earlierLines: string[];
  readonly lines: string[];
  /** The fingerprints of those two. */
  readonly before: string[];
  readonly after: string[];

  constructor(before: string | null | undefined, after: string | null | undefined) {
    this.lines = linesOf(after);
    this.earlierLines = linesOf(before);
    this.before = this.earlierLines.map(fingerprint);
    this.after = this.lines.map(fingerprint);
  }

  /** The lines that the file has more of than it had. */
  get fresh(): string[] {
    const left = new Map<string, number>();
    for (const print of this.before) left.set(print, (left.get(print) ?? 0) + 1);
    return this.lines.filter((_, index) => {
      const print = this.after[index] ?? "";
      const count = left.get(print) ?? 0;
      left.set(print, count - 1);
      return count <= 0;
    });
  }
}

/** How much of a recorded change a commit brings into a file. What the file already had does not count. */
export class Arrival {
  readonly change: Change;
  /** From the indexes of the recorded lines that arrive to their indexes in the file. */
  readonly places: Map<number, number>;
  readonly written: number;
  readonly arrived: number;
  readonly characters: number;
  /** The file has the lines that stood around the change. */
  readonly hasContext: boolean;

  constructor(change: Change, { before, after, earlierLines, lines }: Revision) {
    const has = change.placesIn(after);
    const present = presentLines(change, has, lines);
    const wasPresent = presentLines(change, change.placesIn(before), earlierLines);
    const { evidence, context } = change;
    this.change = change;
    this.places = new Map([...has].filter(([index]) => present.has(index) && !wasPresent.has(index)));
    const arrived = evidence.flatMap((index) => lines[this.places.get(index) ?? -1] ?? []);
    this.written = evidence.length;
    this.arrived = arrived.length;
    this.characters = arrived.reduce((sum, line) => sum + bare(line).length, 0);
    this.hasContext = context.length > 0 && isMost(context.filter((i) => has.has(i)).length, context.length);
  }

  get isMost(): boolean {
    return isMost(this.arrived, this.written);
  }

  /** Too much of the same text to be a coincidence of its own. */
  get isDistinctive(): boolean {
    return this.characters >= (this.isMost ? TELLING_CHARACTERS : PLENTY_OF_CHARACTERS);
  }

  /** Enough by itself to say that the commit carries the task's work. */
  get isTelling(): boolean {
    return this.isDistinctive && (this.arrived >= TELLING_LINES || this.characters >= PLENTY_OF_CHARACTERS);
  }
}

export function isMost(part: number, whole: number): boolean {
  return 2 * part > whole;
}

/** A lone `return null;` may be anyone's, so a line counts only with the passage that it was written in. */
function presentLines({ passages }: Change, places: Map<number, number>, file: string[]): Set<number> {
  const isLong = (index: number): boolean => bare(file[places.get(index) ?? -1] ?? "").length >= LONG_LINE;
  const present = passages.filter(({ worded }) => {
    const found = worded.filter((index) => places.has(index));
    return worded.length === 0 || isMost(found.length, worded.length) || found.some(isLong);
  });
  return new Set(present.flatMap(({ all }) => all.filter((index) => places.has(index))));
}

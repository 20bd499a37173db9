import { posix } from "node:path";
import type { Frame } from "../../../../protocol/commands/lineage.ts";
import { Failure } from "../../../../protocol/failure.ts";
import { getOrCompute } from "../../../base/maps.ts";
import type { Scope } from "../attribution/worker-pool.ts";
import { authorOf, claimedAuthors, traceLine, turnOf, unattributedLine } from "../why.ts";

const MAX_FRAMES = 8;

const PYTHON = /File "(.+)", line (\d+)/;
const FRAME_PATTERNS = [
  PYTHON,
  // .NET, and PHP.
  / in (.+):line (\d+)/,
  /^#\d+ (.+?)\((\d+)\)/,
  // JavaScript and Java, whose paths may hold spaces.
  /\(([^()]+?\.\w+)(?:\?[^:]*)?:(\d+)(?::\d+)?\)/,
  /^\s*at ((?:\/|\w+:).+?\.\w+):(\d+):\d+$/,
  // Go, Rust, Ruby and most others, and a shell's "script: line 3".
  /([^\s"'`()<>[\]=]{1,500}\.\w{1,10}):(\d+)/,
  /([^\s:]{1,500}): line (\d+):/,
];
const LIBRARY_PATH =
  /^node:|(^|\/)(node_modules|site-packages|dist-packages|gems|\.cargo|rustc|pkg\/mod|lib\/python[\d.]*|local\/go\/src)\//;
const MAX_LINE_LENGTH = 1000;

export interface Location {
  path: string;
  line: number;
}

/** Follows the frames of stack traces to their writers, in the code as it was at one commit. */
export class FrameTracer {
  private readonly frames = new Map<string, Promise<Frame | null>>();
  /** By the last part of their paths. */
  private files: Map<string, string[]> | undefined;

  constructor(
    private readonly scope: Scope,
    private readonly commit: string,
  ) {}

  async framesOf(stack: string): Promise<Frame[]> {
    const frames = new Set<Frame>();
    for (const { path: deployed, line } of locationsIn(stack)) {
      this.files ??= await this.listFiles();
      const path = fileFor(deployed, this.files.get(posix.basename(deployed)) ?? []);
      if (path === null) continue;
      const frame = await getOrCompute(this.frames, `${path}:${line}`, () => this.frameAt(path, line));
      if (frame && frames.add(frame).size === MAX_FRAMES) break;
    }
    return [...frames];
  }

  private async listFiles(): Promise<Map<string, string[]>> {
    const byName = new Map<string, string[]>();
    for (const file of await this.scope.git.list(["ls-tree", "-r", "-z", "--name-only", this.commit]))
      getOrCompute(byName, posix.basename(file), (): string[] => []).push(file);
    return byName;
  }

  /** Null when the file has no such line, as when the trace is from another version. */
  private async frameAt(path: string, line: number): Promise<Frame | null> {
    const { records } = this.scope;
    const traced = await traceLine(this.scope, { path, line, at: this.commit }).catch((error: unknown) => {
      if (error instanceof Failure && error.kind === "usage") return null;
      throw error;
    });
    if (!traced) return null;
    const { text, commit, attribution, skipped } = traced;
    const author = attribution
      ? await authorOf(records, attribution)
      : commit && (await claimedAuthors(records, commit))[0];
    return {
      ...{ path, line, text, commit: commit?.id ?? null, author: author ?? null },
      turn: await turnOf(records, attribution?.span ?? null),
      certainty: attribution?.certainty ?? (author ? "claimed" : skipped ? "unattributed" : null),
      unattributed: unattributedLine(skipped),
    };
  }
}

/** The places that a stack trace names, the innermost first, without those in libraries. */
export function locationsIn(stack: string): Location[] {
  const lines = stack.split(/\r?\n|\\n(?=\s)/).map((line) => line.slice(0, MAX_LINE_LENGTH));
  const locations = lines.flatMap((text) => {
    const [, file, line] = FRAME_PATTERNS.map((form) => form.exec(text)).find(Boolean) ?? [];
    if (!file || Number(line) < 1) return [];
    const path = withPackage(text, decoded(file).replaceAll("\\", "/"));
    return LIBRARY_PATH.test(path) ? [] : [{ path, line: Number(line) }];
  });
  return lines.some((line) => PYTHON.test(line)) ? locations.reverse() : locations;
}

function decoded(file: string): string {
  try {
    return /^(file|https?):\/\//.test(file) ? decodeURIComponent(file) : file;
  } catch {
    return file;
  }
}

/** The JVM names a file without its folder, which follows from the package. */
function withPackage(text: string, file: string): string {
  const name = /^\s*at (?:\S+\/)?((?:\w+\.)*)[\w$]+\.[\w$<>-]+\(\w+\.(java|kt|scala):/.exec(text)?.[1];
  return (name ?? "").replaceAll(".", "/") + file;
}

/** The repository's file that a deployed path stands for: the one that shares most of its end, if only one does. */
export function fileFor(deployed: string, files: string[]): string | null {
  const parts = deployed.split("/").filter((part) => part !== "" && part !== ".");
  const scored = files.flatMap((file) => {
    if (!file.endsWith(parts.at(-1) ?? "/")) return [];
    const own = file.split("/");
    let shared = 0;
    while (shared < own.length && own.at(-1 - shared) === parts.at(-1 - shared)) shared++;
    // A name alone, under different folders on both sides, is as likely to be a compiled file.
    const isWhole = shared === own.length || shared === parts.length;
    return isWhole || shared > 1 ? [{ file, score: 2 * shared + Number(shared === own.length) }] : [];
  });
  const [best, next] = scored.sort((a, b) => b.score - a.score);
  return best && best.score !== next?.score ? best.file : null;
}

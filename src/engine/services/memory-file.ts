import { createHash } from "node:crypto";
import { lstatSync, readFileSync } from "node:fs";
import path from "node:path";
import { UsageError } from "../../protocol/failure.ts";
import { type Note, NoteKind } from "../../protocol/values.ts";
import { decodeText } from "../base/encoding.ts";
import type { Folders } from "../base/folders.ts";
import { editTextFile } from "../base/replace-file.ts";

export const PROJECT_MEMORY_FILE = ".pitwall/memory.md";

/** How many characters of each file go into a prompt. */
export const MAX_MEMORY_LENGTH = 16_000;
const MAX_BYTES = 1024 * 1024;
const HEADING = "# Memory\n\n";
/** A list item at any depth, with the indented lines that continue it, and its line end. */
const ITEM =
  /^([ \t]*(?:[-*+]|\d+[.)]) +)(.*(?:(?:\r\n?|\n)[ \t]+(?![ \t]|(?:[-*+]|\d+[.)]) ).+)*)(\r\n?|\n)?/gm;
const NOTE = /^(?:(decision|todo|convention|fact): +)?(.*?)(?: *<!-- *(.*?) *-->)? *$/i;

export function sharedMemoryOf(
  scope: "project" | "agent",
  folders: Pick<Folders, "config">,
  root: string,
): MemoryFile {
  return scope === "project"
    ? new MemoryFile(path.join(root, PROJECT_MEMORY_FILE), "p")
    : new MemoryFile(path.join(path.dirname(folders.config), "memory.md"), "g");
}

/** Notes that outlast a task, as a Markdown list that people edit too. Whatever else the file holds is kept. */
export class MemoryFile {
  constructor(
    readonly file: string,
    private readonly prefix: "p" | "g",
  ) {}

  notes(): Note[] {
    return [...this.read().matchAll(ITEM)].flatMap(([, , item = ""]) => this.parse(item) ?? []);
  }

  forPrompt(): string {
    return promptText(this.read());
  }

  /** A notice for the person, if the file has been edited past what a prompt takes. */
  lengthNotice(): string | null {
    try {
      if (this.forPrompt().length <= MAX_MEMORY_LENGTH) return null;
    } catch {
      // An unreadable file gets its own error when a task reads it.
      return null;
    }
    return `${this.file} is over 16,000 characters, and agents are not given the rest. Shorten it.`;
  }

  add(note: Omit<Note, "id" | "done">): void {
    if (this.notes().some(({ id }) => id === this.parse(format(note))?.id)) return;
    this.rewrite(
      (text, eol) => `${(text || HEADING).replace(/([^\n])$/, `$1${eol}`)}- ${format(note)}${eol}`,
    );
  }

  /** With null, forgets the note. */
  replace(id: string, note: Note | null): void {
    const change = (whole: string, bullet: string, item: string, eol = ""): string =>
      this.parse(item)?.id !== id ? whole : note ? bullet + format(note) + eol : "";
    this.rewrite((text) => text.replace(ITEM, change));
  }

  private parse(item: string): Note | null {
    const [, kind = "fact", text, source = ""] = NOTE.exec(item.replace(/\s+/g, " ")) ?? [];
    if (!text) return null;
    const id = this.prefix + createHash("sha256").update(text).digest("hex").slice(0, 5);
    return { id, kind: NoteKind.parse(kind.toLowerCase()), text, source, done: false };
  }

  private read(): string {
    // A repository could link this name to any file of the person's, which would then go into a prompt.
    const stats = [path.dirname(this.file), this.file].map((name) =>
      lstatSync(name, { throwIfNoEntry: false }),
    );
    const isLinked = this.prefix === "p" && stats.some((found) => found?.isSymbolicLink());
    if (isLinked || (stats[1]?.size ?? 0) > MAX_BYTES)
      throw new UsageError(`${this.file} must be a plain file of at most 1 MB, and not behind a link.`);
    return stats[1] ? decodeText(readFileSync(this.file)) : "";
  }

  private rewrite(change: (text: string, eol: string) => string): void {
    const text = this.read();
    const changed = change(text, text.includes("\r\n") ? "\r\n" : "\n");
    // The newest notes are at the end, which is the part that a prompt would lose.
    if (promptText(changed).length > Math.max(MAX_MEMORY_LENGTH, promptText(text).length)) {
      throw new UsageError(
        `With that, ${this.file} would be over the 16,000 characters that agents are given, so it is unchanged. Shorten the note, or make room with \`pitwall memory forget\`.`,
      );
    }
    editTextFile(this.file, () => changed);
  }
}

/** Drops the source comments, whose dates and ids would break the prompt cache. */
function promptText(text: string): string {
  return text
    .replace(/ *<!--[^]*?-->/g, "")
    .replaceAll("\r\n", "\n")
    .replace(HEADING, "")
    .trim();
}

function format({ kind, text, source }: Omit<Note, "id" | "done">): string {
  const oneLine = (words: string): string => words.replace(/\s+/g, " ").replaceAll("<!--", "<! --").trim();
  return `${kind}: ${oneLine(text)}${source && ` <!-- ${oneLine(source)} -->`}`;
}

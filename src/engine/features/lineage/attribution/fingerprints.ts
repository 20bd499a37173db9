import { createHash } from "node:crypto";
import type { FileDiff } from "../../../services/git/diff.ts";

// Lines are read as Latin-1 throughout, so that no file's encoding can matter.

const WHITE_SPACE = /[ \t\r\f\v]+/g;
const PUNCTUATION_MARK = ".";

/** Identifies a line whatever its white space. It holds none of the text. */
export function fingerprint(line: string): string {
  const text = bare(line);
  const hash = createHash("sha1").update(text, "latin1").digest("base64url").slice(0, 11);
  return /[\w\x80-\xff]/.test(text) ? hash : PUNCTUATION_MARK + hash.slice(0, 5);
}

/** False for a blank line or a lone bracket, which says nothing about who wrote it. */
export function hasWords(print: string): boolean {
  return !print.startsWith(PUNCTUATION_MARK);
}

export function bare(line: string): string {
  return line.replace(WHITE_SPACE, "");
}

/** The distinct fingerprints of the lines that tell most: the longest, and punctuation only if there is nothing else. */
export function telling(lines: string[], limit: number): string[] {
  const prints = [...new Set(lines.map(bare))].sort((a, b) => b.length - a.length).map(fingerprint);
  return (prints.some(hasWords) ? prints.filter(hasWords) : prints).slice(0, limit);
}

/** Identifies a change by its lines alone, for one that adds none to be known by. Null for no change. */
export function patchDigest(files: FileDiff[]): string | null {
  const changes = files
    .filter(({ skipped }) => !skipped)
    .map(({ path, lines, removed }) => [
      path,
      lines.flatMap(({ added, text }) => (added ? [fingerprint(text)] : [])).sort(),
      removed.map(fingerprint).sort(),
    ]);
  if (changes.length === 0) return null;
  return createHash("sha256").update(JSON.stringify(changes)).digest("hex").slice(0, 32);
}

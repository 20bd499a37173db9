// The instructions that a repository (AGENTS.md, CLAUDE.md) or the person gives to every agent.
import { readFile, realpath, stat } from "node:fs/promises";
import path from "node:path";
import { shorten } from "../../protocol/text.ts";
import { resolvePath } from "../base/config/file.ts";
import { plainText } from "../base/encoding.ts";
import { bytesOf, shortenToFit } from "../base/fit.ts";
import type { Git } from "./git/git.ts";
import { followLinks, SYMLINK } from "./git/links.ts";

/** In order of preference within one folder. */
const GUIDE_NAMES = ["AGENTS.md", "CLAUDE.md"];
const MAX_GUIDES = 40;
const MAX_GUIDE_BYTES = 2 ** 20;
export const MAX_INSTRUCTIONS_LENGTH = 32_000;
const MAX_IMPORT_DEPTH = 4;
const MAX_MENTIONS = 100;
const MENTION = /(?<=^|\s)@((?:\\ |[^\s#])+)/g;

export function isGuide(file: string): boolean {
  return GUIDE_NAMES.includes(path.posix.basename(file));
}

/**
 * The repository's guides at a commit, the root's first, in about `length` characters and `room` bytes. Those that do
 * not fit are named.
 */
export async function guidesAt(
  repo: Git,
  commit: string,
  length: number,
  room = Infinity,
): Promise<string[]> {
  const parts: string[] = [];
  const shown = new Map<string, string>();
  for (const { file, real, imports } of await findGuides(repo, commit)) {
    const folder = scopeOf(file);
    const same = shown.get(real);
    if (same !== undefined) {
      const isCovered = scopeOf(same) === "." || file.startsWith(`${scopeOf(same)}/`);
      if (!isCovered)
        parts.push(`${file} is the same file as ${same}, so that also holds within ${folder}/.`);
      continue;
    }
    const text = await readGuide(repo, commit, file, imports);
    const fits = folder === "." || (text.length <= length && bytesOf(text) <= room);
    if (text && fits)
      parts.push(
        `${file}${folder === "." ? "" : `, which outranks the guides above it within ${folder}/`}:\n\n${shortenToFit(shorten(text, length), room)}`,
      );
    if (!fits) parts.push(`Read ${file} before you work in ${folder}/.`);
    if (fits) [length, room] = [Math.max(0, length - text.length), room - bytesOf(text)];
    if (text && fits) shown.set(real, file);
  }
  return parts;
}

interface Guide {
  file: string;
  /** Where its links lead. */
  real: string;
  /** One of its names is CLAUDE.md. */
  imports: boolean;
}

/** One for each folder, the shallowest first. A link that leads to no file of the commit is none. */
async function findGuides(repo: Git, commit: string): Promise<Guide[]> {
  const named = (await repo.listObjects(["ls-tree", "-r", "-z", commit], commit))
    .flatMap((entry) => {
      const name = entry.slice(entry.indexOf("\t") + 1);
      const isLink = entry.startsWith(SYMLINK);
      const file = isLink && name === ".claude" ? ".claude/CLAUDE.md" : name;
      return isGuide(file) && (isLink || entry.startsWith("100")) ? [{ file, isLink }] : [];
    })
    .sort((a, b) => depthOf(a.file) - depthOf(b.file))
    .slice(0, GUIDE_NAMES.length * MAX_GUIDES);
  const reals = new Map<string, string>();
  for (const { file, isLink } of named) {
    const target = isLink ? await followLinks(repo, commit, file) : { type: "blob", path: file };
    if (target?.type === "blob") reals.set(file, target.path);
  }
  const importing = new Set(
    [...reals].flatMap(([file, real]) => (mayImport(file) || mayImport(real) ? real : [])),
  );
  return [...reals]
    .filter(
      ([file]) => !mayImport(file) || !reals.has(path.posix.join(path.posix.dirname(file), "AGENTS.md")),
    )
    .slice(0, MAX_GUIDES)
    .map(([file, real]) => ({ file, real, imports: importing.has(real) }));
}

function mayImport(guide: string): boolean {
  return guide.endsWith("CLAUDE.md");
}

function scopeOf(guide: string): string {
  return guide === ".claude/CLAUDE.md" ? "." : path.posix.dirname(guide);
}

function depthOf(guide: string): number {
  return scopeOf(guide) === "." ? 1 : guide.split("/").length;
}

export async function readGuide(
  repo: Git,
  commit: string,
  file: string,
  imports = mayImport(file),
): Promise<string> {
  const importing = imports && (await committedDocument(repo, commit, file));
  if (importing) return (await withImports(importing)).text;
  const found = await followLinks(repo, commit, file);
  if (found?.type !== "blob") return "";
  const { stdout } = await repo.attempt(["cat-file", "blob", found.id], {
    encoding: "latin1",
    enough: MAX_GUIDE_BYTES,
  });
  return plainText(Buffer.from(stdout.slice(0, MAX_GUIDE_BYTES), "latin1")).trim();
}

/** A file of instructions, which can import others with `@path`. */
export interface Document {
  id: string;
  text: string;
  open: (written: string) => Promise<Document | null>;
}

/** The text with each file that it imports after it, once. `missing` has the paths that led nowhere. */
export async function withImports(first: Document): Promise<{ text: string; missing: string[] }> {
  const seen = new Set([first.id]);
  const parts = [first.text];
  const missing: string[] = [];
  let mentions = 0;
  async function follow(document: Document, depth: number): Promise<void> {
    for (const mention of await mentionsIn(document.text)) {
      const bare = mention.replace(/[.,;:!?)]+$/, "");
      const isWithinLimits = depth < MAX_IMPORT_DEPTH && mentions++ < MAX_MENTIONS;
      const next = isWithinLimits && bare ? await document.open(bare) : null;
      // A word without a dot or a slash is as likely to be somebody's handle.
      if (!next && /[./]/.test(bare)) missing.push(bare);
      if (!next || seen.has(next.id)) continue;
      seen.add(next.id);
      parts.push(`@${bare} reads:\n\n${next.text}`);
      await follow(next, depth + 1);
    }
  }
  await follow(first, 0);
  return { text: parts.join("\n\n"), missing };
}

/** Outside code and comments. */
async function mentionsIn(markdown: string): Promise<string[]> {
  if (!/(^|\s)@/.test(markdown)) return [];
  const { marked } = await import("marked");
  const found: string[] = [];
  void marked.walkTokens(marked.lexer(markdown, { gfm: false }), (token) => {
    if (token.type !== "text" || token.tokens) return;
    for (const [, written = ""] of token.raw.matchAll(MENTION)) found.push(written.replaceAll("\\ ", " "));
  });
  return found;
}

/** A repository's file imports only what the same commit holds, so it can bring no file of the person's into a prompt. */
export async function committedDocument(repo: Git, commit: string, file: string): Promise<Document | null> {
  const found = await followLinks(repo, commit, file);
  if (found?.type !== "blob" || file.endsWith("/") || found.size > MAX_GUIDE_BYTES) return null;
  const bytes = Buffer.from(await repo.run(["cat-file", "blob", found.id], { encoding: "latin1" }), "latin1");
  const beside = (name: string, written: string): Promise<Document | null> =>
    committedDocument(repo, commit, path.posix.join(path.posix.dirname(name), written));
  // A linked file's paths may be written for where it is, or for where its link is.
  const open = async (written: string): Promise<Document | null> =>
    /^[~/]|\0/.test(written)
      ? null
      : ((await beside(found.path, written)) ?? (found.path === file ? null : beside(file, written)));
  return documentOf(`commit ${found.path}`, bytes, open);
}

export interface Surroundings {
  home: string;
  /** The person's repository. */
  repo: Git;
}

/** A file of the person's may import any other. One that their repository tracks counts as the repository's. */
export async function personalDocument(file: string, around: Surroundings): Promise<Document | null> {
  const { home, repo } = around;
  const real = await realpath(file).catch(() => null);
  const stats = real === null ? null : await stat(real);
  if (real === null || !stats?.isFile() || stats.size > MAX_GUIDE_BYTES) return null;
  for (const name of new Set([file, real].map((each) => path.relative(repo.folder, each))))
    if (!name.startsWith("../") && (await isTracked(repo, name)))
      return committedDocument(repo, "HEAD", name);
  const bytes = await readFile(real).catch(() => null);
  const open = (written: string): Promise<Document | null> =>
    personalDocument(resolvePath(written, path.dirname(file), home), around);
  return bytes && documentOf(real, bytes, open);
}

export async function isTracked(repo: Git, file: string): Promise<boolean> {
  return (await repo.ask(["ls-files", "--error-unmatch", "--", `:(literal,icase)${file}`])) !== null;
}

function documentOf(id: string, bytes: Buffer, open: Document["open"]): Document | null {
  const text = plainText(bytes).trim();
  return text.includes("\0") ? null : { id, text, open };
}

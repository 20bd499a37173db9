// Lists and reads the files of a checkout or a commit, and decides which to index.
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import {
  closeSync,
  constants,
  existsSync,
  fstatSync,
  lstatSync,
  openSync,
  readFileSync,
  realpathSync,
} from "node:fs";
import path from "node:path";
import { Failure } from "../../../protocol/failure.ts";
import { decodeText } from "../../base/encoding.ts";
import { pushTo } from "../../base/maps.ts";
import { entriesOf, GITLINK, isFile } from "../git/commits.ts";
import { asUtf8, Git } from "../git/git.ts";
import { countLines } from "../git/patch.ts";
import { withoutUnsafeFilters } from "../git/unsafe-commands.ts";
import { grammarOf } from "./syntax/facts.ts";

/** A file changed this recently may change again within the same timestamp. */
const RACY_MS = 2000;
const MAX_FILE_BYTES = 2 ** 20;

const SKIPPED_PATHS = [
  /(^|\/)(node_modules|bower_components|__pycache__|__snapshots__|\.yarn|\.venv|site-packages|[^/]*\.egg-info)\//,
  /(^|\/)(package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|go\.sum)$/,
  /(^|\/)\.env(\.[^/]*)?$|\.(pem|key)$/,
  /[.-]min\.(js|css)$|\.(lock|map|snap|pot?|mo|svg|e?ps)$/,
  /\.(png|jpe?g|gif|webp|ico|pdf|zip|gz|bz2|xz|jar|whl|woff2?|[to]tf|mp[34]|so|dll|exe|wasm|pyc|np[yz])$/i,
];

/** How a comment says that its file is generated. The last is the banner of a library's build. */
const GENERATED_MARKS = [
  /@generated\b|\bgenerated\b.*\bdo not (edit|modify)\b|\bdo not (edit|modify)\b.*\bgenerated\b/i,
  /\b(file|code) (is|was|has been) (auto(matically)?[ -]?generated|generated (by|from|with|automatically))/i,
  /^\W*(Auto(matically)?[ -]?[Gg]enerated|AUTO-?GENERATED|Generated (by|from|with|automatically|code))\b/,
  /^\W*A (bison parser, made|lexical scanner generated) by/i,
  /^\/\*! .*\bv?\d+\.\d+\.\d+/,
];
const COMMENT = /^\W*?(#|\/\/|\/?\*|<!--|--|;).{0,300}/gm;
/** Room for a licence before the mark. */
const HEAD_LENGTH = 2000;

/** What may come before the first statement. A mark after that is part of a generator's template. */
const PREAMBLE =
  /^(?:\s|\/\*[^]*?(?:\*\/|$)|<!--[^]*?(?:-->|$)|"""[^]*?"""|(?:#|\/\/|--|;|<[?!]|["']use ).*)*/;
/** In Markdown, `#` starts a heading. */
const MARKDOWN_PREAMBLE = /^(?:\s|<!--[^]*?(?:-->|$))*/;
/** A template starts with the mark that its output is to have. */
const TEMPLATE = /\.((go)?te?mpl|tpl|template|in|j2|jinja2?|erb|ejs|hbs|mustache)(\.\w+)?$/;
const NOTICE = /\bcopyright\b|©|\blicen[cs]ed under\b|\b(MIT|BSD|Apache|Public) licen[cs]e\b|[@-]license\b/i;

/** A file to index. Its content is the blob `hash` in the repository at `folder`, or with `onDisk`, a file there. */
export interface ListedFile {
  path: string;
  /** Git's id for the content. */
  hash: string;
  folder: string;
  onDisk: boolean;
}

/** The files of a person's checkout as they are on disk, without those that git ignores. */
export class Checkout {
  readonly root: string;
  readonly #hashes = new Map<string, { stamp: string; hash: string | null }>();

  constructor(root: string) {
    this.root = realpathSync.native(root);
  }

  /** Git knows the hash of every file that has not changed, so only the others are read. */
  async list(prefix = ""): Promise<ListedFile[]> {
    const repo = new Git(path.join(this.root, prefix));
    const options = await withoutUnsafeFilters(repo);
    const [staged, changed] = await Promise.all([
      repo.list(["ls-files", "-z", "--stage", "-v"]),
      repo.list(["ls-files", "-z", "--modified", "--others", "--exclude-standard"], options),
    ]);
    const toRead = new Set(changed);
    const files: ListedFile[] = [];
    for (const entry of staged) {
      const [, tag, mode = "", hash = "", name = ""] = /^(.) (\d+) (\w+) \d\t(.*)$/s.exec(entry) ?? [];
      const file = prefix + name;
      if (mode === GITLINK && existsSync(path.join(this.root, file, ".git"))) {
        for (const inner of await this.list(`${file}/`)) files.push(inner);
      } else if (tag !== "H") {
        // Conflicted, outside a sparse checkout or assumed unchanged, so read it from disk.
        toRead.add(name);
      } else if (mode.startsWith("100") && !toRead.has(name) && !isSkippedPath(file)) {
        files.push({ path: file, hash, folder: repo.folder, onDisk: false });
      }
    }
    return files.concat([...toRead].flatMap((name) => this.onDisk(prefix + name) ?? []));
  }

  /** Null for a file that is gone or is not to be indexed. */
  onDisk(file: string): ListedFile | null {
    const stamp = isSkippedPath(file) ? null : this.#stampOf(file);
    if (stamp === null) return null;
    let known = this.#hashes.get(file);
    if (!stamp || known?.stamp !== stamp) {
      const bytes = readPlainFile(this.root, file);
      this.#hashes.set(file, (known = { stamp, hash: bytes && blobHash(bytes) }));
    }
    return known.hash === null ? null : { path: file, hash: known.hash, folder: this.root, onDisk: true };
  }

  /** Changes when the file does. Empty while the timestamp is too recent to trust, and null without a file. */
  #stampOf(file: string): string | null {
    try {
      const { ino, size, ctimeMs } = lstatSync(path.join(this.root, file));
      return Date.now() - ctimeMs < RACY_MS ? "" : [ino, size, ctimeMs].join();
    } catch {
      return null;
    }
  }
}

/** The regular files of a commit, and of those of its submodules whose commits the repository holds too. */
export async function listCommit(repo: Git, commit: string, prefix = ""): Promise<ListedFile[]> {
  const files: ListedFile[] = [];
  for (const entry of await entriesOf(repo, commit)) {
    const [file, hash] = [prefix + asUtf8(entry.path), entry.blob];
    if (isFile(entry) && !isSkippedPath(file))
      files.push({ path: file, hash, folder: repo.folder, onDisk: false });
    if (entry.mode === GITLINK && (await repo.resolve(`${hash}^{commit}`)))
      for (const inner of await listCommit(repo, hash, `${file}/`)) files.push(inner);
  }
  return files;
}

/** Each file with its bytes, which are null if it is too large. One that no longer has its hash is left out. */
export async function* contentsOf(
  files: ListedFile[],
): AsyncGenerator<[ListedFile, Buffer | null], undefined> {
  const inGit = new Map<string, ListedFile[]>();
  for (const file of files) {
    if (file.onDisk) {
      const bytes = readPlainFile(file.folder, file.path);
      if (bytes && blobHash(bytes) === file.hash) yield [file, bytes];
    } else {
      pushTo(inGit, file.folder, file);
    }
  }
  for (const [folder, blobs] of inGit) yield* blobsOf(folder, blobs);
}

/** Whether the path shows a file to be installed, generated, binary or likely to hold secrets. */
export function isSkippedPath(file: string): boolean {
  return SKIPPED_PATHS.some((pattern) => pattern.test(file));
}

/** Null for content that is huge, binary or minified, or generated and without a definition worth finding. */
export function indexableText(file: string, bytes: Buffer): string | null {
  if (bytes.length > MAX_FILE_BYTES) return null;
  const text = decodeText(bytes);
  if (text.includes("\0") || /^(version https:\/\/git-lfs|\/\* Generated by Cython)/.test(text)) return null;
  if (!grammarOf(file) && isGenerated(file, text)) return null;
  if (text.length < 2000) return text;
  const lines = countLines(text) + 1;
  // Prose may have a paragraph to a line.
  if (text.length / lines > (/\.(md|txt|rst)$/.test(file) ? 2000 : 300)) return null;
  const sample = text.slice(0, 8000);
  const isNumbers = !grammarOf(file) && sample.replace(/\D/g, "").length > sample.length / 3;
  return isNumbers ? null : text;
}

/** Only a comment at the top counts, so that a generator's own source is not taken for its output. */
export function isGenerated(file: string, text: string): boolean {
  if (!grammarOf(file) && TEMPLATE.test(file)) return false;
  const [head = ""] =
    (/\.mdx?$/.test(file) ? MARKDOWN_PREAMBLE : PREAMBLE).exec(text.slice(0, HEAD_LENGTH)) ?? [];
  return (head.match(COMMENT) ?? []).some((comment) => GENERATED_MARKS.some((mark) => mark.test(comment)));
}

export function hasNotice(text: string): boolean {
  return NOTICE.test(text.slice(0, HEAD_LENGTH));
}

function blobHash(bytes: Buffer): string {
  return createHash("sha1").update(`blob ${bytes.length}\0`).update(bytes).digest("hex");
}

/** Null unless it is a regular file of a size to index, with no symlink on the way to it from `root`. */
function readPlainFile(root: string, file: string): Buffer | null {
  const whole = path.join(root, file);
  let descriptor: number | undefined;
  try {
    if (realpathSync.native(whole) !== whole) return null;
    descriptor = openSync(whole, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    const stats = fstatSync(descriptor);
    return stats.isFile() && stats.size <= MAX_FILE_BYTES ? readFileSync(descriptor) : null;
  } catch {
    return null;
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

async function* blobsOf(folder: string, files: ListedFile[]): AsyncGenerator<[ListedFile, Buffer | null]> {
  const git = spawn("git", ["-C", folder, "cat-file", "--batch", "--buffer"], {
    stdio: ["pipe", "pipe", "ignore"],
    // An older git ignores GIT_NO_LAZY_FETCH, and is left no protocol to fetch with.
    env: { PATH: process.env.PATH, HOME: process.env.HOME, GIT_NO_LAZY_FETCH: "1", GIT_ALLOW_PROTOCOL: "" },
  });
  git.on("error", () => undefined);
  git.stdin.on("error", () => undefined).end(files.map(({ hash }) => `${hash}\n`).join(""));

  // Each answer is a line, `HASH blob SIZE` or `HASH missing`, and then that many bytes and a line end.
  let [pending, next, toDiscard] = [Buffer.alloc(0), 0, 0];
  try {
    for await (const part of git.stdout as AsyncIterable<Buffer>) {
      pending = Buffer.concat([pending, part.subarray(toDiscard)]);
      toDiscard = Math.max(0, toDiscard - part.length);
      for (let file, start; (file = files[next]) && (start = pending.indexOf("\n") + 1) > 0; next++) {
        const size = Number(pending.toString("latin1", 0, start).split(" ")[2] ?? -1);
        const end = start + size + 1;
        if (size > MAX_FILE_BYTES) toDiscard = Math.max(0, end - pending.length);
        else if (end > pending.length) break;
        if (size >= 0) yield [file, size > MAX_FILE_BYTES ? null : pending.subarray(start, end - 1)];
        pending = pending.subarray(end);
      }
    }
  } finally {
    git.kill();
  }
  if (next < files.length)
    throw new Failure(`git could not read every file in ${folder}. \`git fsck\` may say why.`);
}

// Scans commits for the person's secrets. Content is streamed, and never held whole.
import { createReadStream } from "node:fs";
import { setImmediate as breathe } from "node:timers/promises";
import { constants, createGunzip, createInflateRaw } from "node:zlib";
import type { Base } from "../../../protocol/values.ts";
import { originOf } from "../git/base.ts";
import {
  blobIds,
  type Change,
  type Chunk,
  type Commit,
  commitsBetween,
  entriesOf,
  GITLINK,
  readObjects,
} from "../git/commits.ts";
import { filteredBlobs } from "../git/filter-records.ts";
import { asUtf8 } from "../git/git.ts";
import { cachedLfsFiles } from "../git/lfs.ts";
import type { Store } from "../git/store.ts";
import type { Secret, Secrets } from "./secrets.ts";

const MAX_ARCHIVE_BYTES = 32 * 2 ** 20;
const MAX_UNPACKED_BYTES = 256 * 2 ** 20;
const ZIP_ENTRY = Buffer.from("PK\x03\x04", "latin1");

export interface Leak {
  commit: string;
  secret: Secret;
  /** A file's name, with secrets masked, or "a commit message". */
  location: string;
}

/**
 * Finds secrets in the contents, file names, links and messages of `commits`, except those that one of `starts`
 * already has. A secret in a file of one of `edits` is allowed in that file only.
 */
export async function findLeaks(
  store: Store,
  secrets: Secrets,
  commits: Commit[],
  starts: string[],
  edits: string[] = [],
): Promise<Leak[]> {
  if (secrets.overlap === 0 || commits.length === 0) return [];
  const filtered = await filteredBlobs(store);
  // LFS content is pushed along with its pointer.
  const contentOf = (blob: string): string => {
    const known = filtered.get(blob);
    return known?.filter === "lfs" ? known.content : blob;
  };
  const written = ({ changes }: Commit): Change[] => changes.filter(({ mode }) => /^1[02]/.test(mode));
  const ids = commits.flatMap((commit) => [commit.id, ...blobIds(written(commit)).map(contentOf)]);
  const found = await secretsByObject(store, secrets, ids);
  const suspects = new Set(
    commits.flatMap(written).flatMap(({ path, blob }) => (found.has(contentOf(blob)) ? [path] : [])),
  );
  const trees = suspects.size > 0 ? await Promise.all(edits.map((commit) => entriesOf(store, commit))) : [];
  const earlier = trees.flat().filter(({ path, mode }) => suspects.has(path) && mode !== GITLINK);
  const inEarlier = await secretsByObject(store, secrets, blobIds(earlier).map(contentOf));
  const isAllowedIn = (secret: Secret, file: string): boolean =>
    earlier.some(({ path, blob }) => path === file && inEarlier.get(contentOf(blob))?.has(secret));

  const leaks: Leak[] = [];
  const paths = new Set<string>();
  for (const commit of commits) {
    const add = (location: string, inIt: Iterable<Secret> = []): void => {
      for (const secret of inIt) leaks.push({ commit: commit.id, secret, location: secrets.mask(location) });
    };
    add("a commit message", found.get(commit.id));
    for (const [i, { path, blob }] of written(commit).entries()) {
      const inFile = [...(found.get(contentOf(blob)) ?? [])]
        .filter((secret) => !isAllowedIn(secret, path))
        .concat(secrets.foundIn(path));
      if (inFile.length > 0) paths.add(path);
      if (inFile.length > 0) add(asUtf8(path), new Set(inFile));
      if (i % 5000 === 4999) await breathe();
    }
  }

  return withoutExisting(starts, leaks, (start) => secretsAt(store, secrets, start, paths, contentOf));
}

/** The secrets in the person's uncommitted changes that a task includes. */
export async function findUncommittedLeaks(store: Store, secrets: Secrets, base: Base): Promise<Leak[]> {
  if (!base.includesUncommitted) return [];
  const origin = [originOf(base)];
  const commits = await commitsBetween(store, origin, [base.commit]);
  const leaks = await findLeaks(store, secrets, commits, []);
  // The commit has only LFS pointers, so scan the cached content too.
  const changed = new Set(commits.flatMap(({ changes }) => changes.map(({ path }) => asUtf8(path))));
  for (const { file, source } of await cachedLfsFiles(store, base.commit))
    if (changed.has(file))
      for await (const secret of inStream(secrets, createReadStream(source)))
        leaks.push({ commit: base.commit, secret, location: secrets.mask(file) });
  return withoutExisting(origin, leaks, (start) => secretsAt(store, secrets, start, changed, (blob) => blob));
}

/** Such as "the value of API_KEY, in .env.bak". */
export function describeLeaks(leaks: Leak[]): string {
  const names = new Map<string, Set<string>>();
  for (const { location, secret } of leaks)
    names.set(location, (names.get(location) ?? new Set()).add(secret.name));
  const some = (items: string[], separator: string): string =>
    [...items.slice(0, 5), ...(items.length > 5 ? [`and ${items.length - 5} more`] : [])].join(separator);
  return some(
    Array.from(names, ([location, held]) => `the value of ${some([...held], ", ")}, in ${location}`),
    "; ",
  );
}

async function withoutExisting(
  starts: string[],
  leaks: Leak[],
  secretsOf: (start: string) => AsyncIterable<Secret>,
): Promise<Leak[]> {
  const isNew = new Set(leaks.map(({ secret }) => secret));
  for (const start of starts) {
    if (isNew.size === 0) break;
    for await (const secret of secretsOf(start)) {
      isNew.delete(secret);
      if (isNew.size === 0) break;
    }
  }
  return leaks.filter(({ secret }) => isNew.has(secret));
}

async function secretsByObject(
  store: Store,
  secrets: Secrets,
  ids: string[],
): Promise<Map<string, Set<Secret>>> {
  const found = new Map<string, Set<Secret>>();
  for await (const [id, secret] of search(secrets, readObjects(store, ids)))
    found.set(id, (found.get(id) ?? new Set()).add(secret));
  return found;
}

/** The secrets in a commit's files. `likely` paths are read first, since the caller can often stop after them. */
async function* secretsAt(
  store: Store,
  secrets: Secrets,
  commit: string,
  likely: Set<string>,
  contentOf: (blob: string) => string,
): AsyncGenerator<Secret> {
  const entries = (await entriesOf(store, commit)).filter(({ mode }) => mode !== GITLINK);
  const ids = blobIds([...entries.filter(({ path }) => likely.has(path)), ...entries]).map(contentOf);
  yield* secrets.foundIn(entries.map(({ path }) => path).join("\0"));
  for await (const [, secret] of search(secrets, readObjects(store, ids))) yield secret;
  for (const { source } of await cachedLfsFiles(store, commit))
    yield* inStream(secrets, createReadStream(source));
}

async function* search(secrets: Secrets, chunks: AsyncIterable<Chunk>): AsyncGenerator<[id: string, Secret]> {
  let text = "";
  let archive: Buffer[] | null = null;
  for await (const { id, size, offset, bytes } of chunks) {
    text = (offset === 0 ? "" : text.slice(-secrets.overlap)) + bytes.toString("latin1");
    for (const secret of new Set(secrets.foundIn(text))) yield [id, secret];
    if (offset === 0) archive = size <= MAX_ARCHIVE_BYTES ? [] : null;
    if (offset < 2 && text.length >= 2 && !/^(\x1f\x8b|PK)/.test(text)) archive = null;
    archive?.push(bytes);
    if (archive && offset + bytes.length === size)
      for await (const secret of inStream(secrets, unpacked(Buffer.concat(archive)))) yield [id, secret];
  }
}

async function* inStream(secrets: Secrets, stream: AsyncIterable<Buffer>): AsyncGenerator<Secret> {
  let text = "";
  for await (const bytes of stream) {
    text = text.slice(-secrets.overlap) + bytes.toString("latin1");
    yield* new Set(secrets.foundIn(text));
  }
}

/** The contents of a gzip or zip file, as far as it can be read. A backup of the project would hold its `.env`. */
async function* unpacked(archive: Buffer): AsyncGenerator<Buffer> {
  const isZip = archive.subarray(0, ZIP_ENTRY.length).equals(ZIP_ENTRY);
  let total = 0;
  const next = (at: number): number => (isZip ? archive.indexOf(ZIP_ENTRY, at + 1) : -1);
  for (let at = 0; at >= 0 && at + 30 < archive.length; at = next(at)) {
    const options = { finishFlush: constants.Z_SYNC_FLUSH };
    const stream = isZip ? createInflateRaw(options) : createGunzip(options);
    // A zip entry's header is followed by its name and extra fields.
    stream.end(
      archive.subarray(isZip ? at + 30 + archive.readUInt16LE(at + 26) + archive.readUInt16LE(at + 28) : 0),
    );
    try {
      for await (const bytes of stream as AsyncIterable<Buffer>) {
        if ((total += bytes.length) > MAX_UNPACKED_BYTES) return;
        yield bytes;
      }
    } catch {
      // It is damaged, or was stored without compression and has been searched as it is.
    }
  }
}

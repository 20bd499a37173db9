// Reads rows straight from an SQLite file's pages: https://www.sqlite.org/fileformat2.html, at the default page size.
// SQL cannot get past a damaged header, schema or interior page, and better-sqlite3 has no recovery extension.
import { closeSync, existsSync, fstatSync, openSync, readSync } from "node:fs";

const PAGE_BYTES = 4096;
const TABLE_LEAF = 0x0d;
const LOG_HEADER = 32;
const FRAME_HEADER = 24;
const INTEGER_BYTES = [0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0];

interface RawRow {
  rowid: number;
  /** Only whole numbers and text. Any other value is null. */
  values: (number | string | null)[];
}

/** Every row that can be parsed, from any table, in no order, and perhaps more than once. */
export function* scanRows(file: string): Generator<RawRow> {
  const main = openSync(file, "r");
  const log = existsSync(`${file}-wal`) ? openSync(`${file}-wal`, "r") : null;
  try {
    const logged = log === null ? new Map<number, number>() : committedFrames(log);
    const pageAt = (number: number): Buffer => {
      const offset = logged.get(number);
      return log !== null && offset !== undefined
        ? bytesAt(log, offset, PAGE_BYTES)
        : bytesAt(main, (number - 1) * PAGE_BYTES, PAGE_BYTES);
    };
    const stored = Array.from({ length: Math.ceil(fstatSync(main).size / PAGE_BYTES) }, (_, at) => at + 1);
    const numbers = new Set([...stored, ...logged.keys()]);
    for (const number of numbers) {
      const page = pageAt(number);
      if (page[0] !== TABLE_LEAF) continue;
      for (let cell = 0; cell < page.readUInt16BE(3); cell++) {
        try {
          yield rowAt(page, page.readUInt16BE(8 + 2 * cell), pageAt, numbers.size * PAGE_BYTES);
        } catch (error) {
          if (!(error instanceof RangeError)) throw error;
        }
      }
    }
  } finally {
    closeSync(main);
    if (log !== null) closeSync(log);
  }
}

/** Where the write-ahead log has the latest committed version of each page. */
function committedFrames(log: number): Map<number, number> {
  const salt = bytesAt(log, 16, 8);
  const { size } = fstatSync(log);
  const committed = new Map<number, number>();
  let pending: [number, number][] = [];
  for (let at = LOG_HEADER; at + FRAME_HEADER + PAGE_BYTES <= size; at += FRAME_HEADER + PAGE_BYTES) {
    const header = bytesAt(log, at, FRAME_HEADER);
    if (!header.subarray(8, 16).equals(salt)) continue;
    pending.push([header.readUInt32BE(0), at + FRAME_HEADER]);
    if (header.readUInt32BE(4) === 0) continue;
    for (const [page, offset] of pending) committed.set(page, offset);
    pending = [];
  }
  return committed;
}

function rowAt(page: Buffer, offset: number, pageAt: (number: number) => Buffer, maxSize: number): RawRow {
  const [size, afterSize] = varintAt(page, offset);
  const [rowid, start] = varintAt(page, afterSize);
  if (size > maxSize) throw new RangeError("A row is larger than its file.");
  const local = localBytes(size);
  const parts = [page.subarray(start, start + local)];
  let next = local < size ? page.readUInt32BE(start + local) : 0;
  for (let have = local; have < size; have += PAGE_BYTES - 4) {
    if (next === 0) throw new RangeError("A row's chain of pages is broken.");
    const overflow = pageAt(next);
    parts.push(overflow.subarray(4));
    next = overflow.readUInt32BE(0);
  }
  return { rowid, values: valuesOf(Buffer.concat(parts, size)) };
}

/** How much of a row stays on its own page. */
function localBytes(size: number): number {
  const max = PAGE_BYTES - 35;
  const min = Math.floor(((PAGE_BYTES - 12) * 32) / 255) - 23;
  const fitted = min + ((size - min) % (PAGE_BYTES - 4));
  return size <= max ? size : fitted <= max ? fitted : min;
}

function valuesOf(record: Buffer): RawRow["values"] {
  const [headerEnd, firstType] = varintAt(record, 0);
  const values: RawRow["values"] = [];
  for (let at = firstType, body = headerEnd; at < headerEnd;) {
    const [type, next] = varintAt(record, at);
    const length = INTEGER_BYTES[type] ?? Math.floor((type - 12) / 2);
    if (type >= 13 && type % 2 === 1) values.push(record.toString("utf8", body, body + length));
    else values.push(type >= 1 && type <= 5 ? record.readIntBE(body, length) : null);
    [at, body] = [next, body + length];
  }
  return values;
}

/** The number, and the offset after it. */
function varintAt(bytes: Buffer, offset: number): [number, number] {
  for (let at = offset, value = 0; at < offset + 7; at++) {
    const byte = bytes.readUInt8(at);
    value = value * 128 + (byte & 0x7f);
    if (byte < 0x80) return [value, at + 1];
  }
  throw new RangeError("A number is too large.");
}

/** What lies past the file's end reads as zeros. */
function bytesAt(descriptor: number, offset: number, length: number): Buffer {
  const bytes = Buffer.alloc(length);
  readSync(descriptor, bytes, 0, length, offset);
  return bytes;
}

// Reads what a Linux binary needs in order to load. `ldd` would cost a process each, and may run the binary.
import { closeSync, openSync, readFileSync, readSync } from "node:fs";
import path from "node:path";
import { attempt } from "./etc.ts";

const [PT_LOAD, PT_DYNAMIC, PT_INTERP] = [1, 2, 3];
const [DT_NEEDED, DT_STRTAB, DT_RPATH, DT_RUNPATH] = [1, 5, 15, 29];
const MAX_READ = 8192;

/** 64-bit and little-endian. */
const MAGIC = "\x7fELF\x02\x01";

export interface Linkage {
  loader: string | undefined;
  libraries: string[];
  /** Where it looks for them before the system does. */
  folders: string[];
}

/** A piece of a file, which is shorter at the file's end. */
export function readAt(file: string, position: number, length = MAX_READ): Buffer {
  const fd = openSync(file, "r");
  try {
    const buffer = Buffer.allocUnsafe(Math.min(length, MAX_READ));
    return buffer.subarray(0, readSync(fd, buffer, 0, buffer.length, position));
  } finally {
    closeSync(fd);
  }
}

/** Undefined for any other kind of file. */
export function linkageOf(file: string): Linkage | undefined {
  return attempt(() => {
    const head = readAt(file, 0, 64);
    if (head.toString("latin1", 0, MAGIC.length) !== MAGIC) return undefined;
    const long = (bytes: Buffer, at: number): number => Number(bytes.readBigUInt64LE(at));
    const records = (at: number, length: number, size: number): Buffer[] => {
      const bytes = readAt(file, at, length);
      return Array.from({ length: Math.floor(bytes.length / size) }, (_, n) => bytes.subarray(n * size));
    };
    const stringAt = (at: number): string => readAt(file, at, 2048).toString().split("\0", 1)[0] ?? "";

    const segments = records(long(head, 32), head.readUInt16LE(56) * 56, 56).map((bytes) => ({
      type: bytes.readUInt32LE(0),
      offset: long(bytes, 8),
      address: long(bytes, 16),
      size: long(bytes, 32),
    }));
    const [loader, dynamic] = [PT_INTERP, PT_DYNAMIC].map((type) => segments.find((it) => it.type === type));
    const entries = dynamic ? records(dynamic.offset, dynamic.size, 16) : [];
    const values = (...tags: number[]): number[] =>
      entries.filter((bytes) => tags.includes(long(bytes, 0))).map((bytes) => long(bytes, 8));
    const [table = 0] = values(DT_STRTAB);
    const holder = segments.find(
      ({ type, address, size }) => type === PT_LOAD && table >= address && table < address + size,
    );
    const strings = (...tags: number[]): string[] =>
      holder ? values(...tags).map((at) => stringAt(table - holder.address + holder.offset + at)) : [];
    return {
      loader: loader && stringAt(loader.offset),
      libraries: strings(DT_NEEDED),
      folders: strings(DT_RPATH, DT_RUNPATH)
        .flatMap((list) => list.split(":"))
        .map((folder) => folder.replace(/\$\{?ORIGIN\}?/, () => path.dirname(file)))
        .filter((folder) => path.isAbsolute(folder)),
    };
  });
}

/** The libraries that the system's loader knows, by name. */
export function systemLibraries(): Map<string, string> {
  const cache = attempt(() => readFileSync("/etc/ld.so.cache", "latin1")) ?? "";
  const files = cache.split("\0").filter((text) => /^\/.*\.so/.test(text));
  return new Map(files.reverse().map((file) => [path.basename(file), file]));
}

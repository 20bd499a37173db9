/** Just enough of the tar format to hand Docker a few short-named files and to read one back. */

const BLOCK = 512;
const REGULAR_FILE = "0";
const FOLDER = "5";
const at = { mode: 100, uid: 108, gid: 116, size: 124, time: 136, checksum: 148, type: 156, magic: 257 };

export interface TarEntry {
  name: string;
  /** A folder has none. */
  content?: string;
  uid?: number;
  gid?: number;
}

export function packTar(entries: TarEntry[]): Buffer {
  return Buffer.concat([...entries.flatMap(packEntry), Buffer.alloc(2 * BLOCK)]);
}

/** Null when the archive starts with anything but a regular file. */
export function firstFileOf(archive: Buffer): string | null {
  if (archive.toString("ascii", at.type, at.type + 1) !== REGULAR_FILE) return null;
  return archive.toString("utf8", BLOCK, BLOCK + parseInt(archive.toString("ascii", at.size, at.time), 8));
}

function packEntry({ name, content, uid = 0, gid = 0 }: TarEntry): Buffer[] {
  const body = Buffer.from(content ?? "");
  const header = Buffer.alloc(BLOCK);
  const octal = (value: number, offset: number, digits: number): number =>
    header.write(value.toString(8).padStart(digits, "0"), offset);
  // In GNU's binary form, since a directory service's ids are too large for seven octal digits.
  const id = (value: number, offset: number): void => {
    header[offset] = 0x80;
    header.writeUInt32BE(value, offset + 4);
  };

  header.write(name);
  octal(content === undefined ? 0o755 : 0o644, at.mode, 7);
  id(uid, at.uid);
  id(gid, at.gid);
  octal(body.length, at.size, 11);
  octal(Math.floor(Date.now() / 1000), at.time, 11);
  header.write(content === undefined ? FOLDER : REGULAR_FILE, at.type);
  header.write("ustar  ", at.magic);
  header.fill(" ", at.checksum, at.type);
  octal(
    header.reduce((sum, byte) => sum + byte, 0),
    at.checksum,
    7,
  );
  return [header, body, Buffer.alloc((BLOCK - (body.length % BLOCK)) % BLOCK)];
}

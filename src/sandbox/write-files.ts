import path from "node:path";
import type { Control } from "./sandbox.ts";

/** The input is a file, so `dd` gets each block whole, and reads no further. */
const WRITE = `
  mkdir -p "\${@:2:$1}"
  shift $(($1 + 1))
  while (($#)); do
    # A file that cannot be written must not keep its bytes for the next.
    if : >"$1"; then to=$1; else to=/dev/null; fi
    (($2 == 0)) || dd bs="$2" count=1 >"$to" 2>/dev/null
    shift 2
  done`;

/** Writes files by absolute path, in one script, since each script takes several processes. Skips those that it cannot. */
export async function writeFiles(control: Control, files: Record<string, string | Buffer>): Promise<void> {
  const entries = Object.entries(files).map(([file, content]) => ({ file, bytes: Buffer.from(content) }));
  const folders = [...new Set(entries.map(({ file }) => path.posix.dirname(file)))];
  await control.run(WRITE, {
    args: [
      String(folders.length),
      ...folders,
      ...entries.flatMap(({ file, bytes }) => [file, String(bytes.length)]),
    ],
    input: Buffer.concat(entries.map(({ bytes }) => bytes)),
  });
}

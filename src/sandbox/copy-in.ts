// Copies files of this machine into a sandbox, as a stream that leaves the control channel free.
import { addAbortListener } from "node:events";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { sandboxGone } from "./channels.ts";
import { startInSandbox } from "./piped-process.ts";
import { type Sandbox, SandboxError } from "./sandbox.ts";

const UNPACK = `
  to=$HOME/.pitwall/programs/$1
  type -P tar >/dev/null || { echo "its image has no tar" >&2; exit 1; }
  rm -rf "$to" && mkdir -p "$to" && tar -xof - -C "$to" && printf %s "$to"`;

/** Unpacks a tar archive in a folder of that name, which goes with the sandbox, and returns its path there. */
export async function copyIn(
  sandbox: Sandbox,
  name: string,
  archive: () => Readable,
  signal: AbortSignal,
): Promise<string> {
  const tar = await startInSandbox(sandbox, ["bash", "--norc", "-c", UNPACK, "bash", name], {});
  const source = archive();
  let unreadable = "";
  const watch = addAbortListener(signal, () => void tar.stop());
  source.once("error", ({ message }) => ((unreadable = message), void tar.stop())).pipe(tar.stream);
  try {
    const output = tar.stream.iterator({ destroyOnReturn: false });
    const [status, folder] = await Promise.all([tar.exited, text(output).catch(() => "")]);
    signal.throwIfAborted();
    if (status === 0) return folder;
    if (status === null && !unreadable) throw sandboxGone();
    throw new SandboxError(unreadable || (await tar.errorOutput()));
  } finally {
    watch[Symbol.dispose]();
    source.destroy();
    await tar.stop();
  }
}

// Packs files of this machine for a sandbox that cannot mount them.
import { Readable } from "node:stream";
import { SandboxError } from "../sandbox.ts";
import { ended, errorOutputOf, spawnClean, SYSTEM_PATH } from "./local-process.ts";

/** A tar archive of these paths under `base`. Links stay links. It fails, and does not end, if one cannot be read. */
export function archiveOf(base: string, paths: string[], onBytes: (sent: number) => void): Readable {
  // macOS would add a file of attributes for each.
  const env = { PATH: `${SYSTEM_PATH}:${process.env.PATH}`, COPYFILE_DISABLE: "1" };
  const tar = spawnClean({ env }, ["tar", "-cf", "-", ...paths.map((file) => `./${file}`)], {
    stdio: ["ignore", "pipe", "pipe"],
    env,
    cwd: base,
  });
  const outcome = Promise.all([errorOutputOf(tar), ended(tar)]);
  async function* chunks(): AsyncGenerator<Buffer> {
    let sent = 0;
    for await (const chunk of tar.stdout as AsyncIterable<Buffer>) {
      yield chunk;
      onBytes((sent += chunk.length));
    }
    const [errors] = await outcome;
    if (tar.exitCode !== 0) throw new SandboxError(errors);
  }
  return Readable.from(chunks(), { objectMode: false });
}

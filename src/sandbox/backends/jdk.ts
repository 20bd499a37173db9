// A JVM announces options that it takes from a variable, on standard error. Its own files say the same silently.
import { existsSync, realpathSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import path from "node:path";
import { SCRATCH_PATH } from "../backend.ts";

/** The engine writes these before the first command. An image may link its JDK's files to them. */
export const JDK_FILES = {
  netProperties: `${SCRATCH_PATH}/net.properties`,
  cacerts: `${SCRATCH_PATH}/cacerts`,
};

/** Java 8 keeps them elsewhere than later versions. */
const PLACES = {
  [JDK_FILES.netProperties]: ["conf/net.properties", "jre/lib/net.properties", "lib/net.properties"],
  [JDK_FILES.cacerts]: ["lib/security/cacerts", "jre/lib/security/cacerts"],
};

/** bwrap's options that put JDK_FILES in place of each JDK's own. `scratch` is SCRATCH_PATH on the host. */
export async function jdkMounts(
  jdks: string[],
  scratch: string,
  isVisible: (file: string) => boolean,
): Promise<string[]> {
  const mounts = Object.entries(PLACES).map(async ([inside, places]) => {
    const outside = path.join(scratch, path.basename(inside));
    await writeFile(outside, "");
    const own = jdks.flatMap((jdk) => places.map((place) => path.join(jdk, place))).filter(existsSync);
    const targets = new Set(own.map((file) => realpathSync(file)).filter(isVisible));
    return [...targets].flatMap((file) => ["--ro-bind", outside, file]);
  });
  return (await Promise.all(mounts)).flat();
}

import { writeFileSync } from "node:fs";
import path from "node:path";
import { scratchFolder } from "../support/world.ts";

/** A PATH with these shell scripts ahead of `rest`. */
export function pathWith(scripts, rest = process.env.PATH) {
  const folder = scratchFolder();
  for (const [name, script] of Object.entries(scripts))
    writeFileSync(path.join(folder, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return `${folder}:${rest}`;
}

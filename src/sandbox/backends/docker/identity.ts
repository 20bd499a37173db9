import { createHash, randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import type { Host } from "../../backend.ts";

/**
 * Tells this engine's containers from all others on a Docker host, which two machines with the same state
 * path may share. The path counts too, so that a copy of the folder is another engine.
 */
export function engineId(host: Host): string {
  const file = path.resolve(host.folder, "identity");
  if (!existsSync(file)) {
    mkdirSync(host.folder, { recursive: true, mode: 0o700 });
    writeFileSync(file, randomUUID(), { flush: true });
  }
  return createHash("sha256").update(file).update(readFileSync(file)).digest("hex").slice(0, 12);
}

import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import path from "node:path";
import { bash, say } from "../../src/standin/script.ts";
import { createWorld } from "../support/world.ts";

/** `node scripts/keep-release.js` adds one. None is ever changed or removed once it is released. */
export const RELEASES = readdirSync(import.meta.dirname).filter((name) => /^\d+\.\d+\.\d+$/.test(name));

export function unpack(release, folder, part) {
  const archive = path.join(import.meta.dirname, release, "store.tar.gz");
  execFileSync("tar", ["-xzf", archive, "--no-same-owner", "--strip-components=1", "-C", folder, part]);
}

export const carryOn = ({ heard }) =>
  heard.includes("carried on") ? say("Done.") : bash("echo carried 'on' | tee later.txt");

/** A world with that release's store and repository, whose agents have one thing left to do. */
export async function worldOf(release) {
  const world = await createWorld({ files: null, script: carryOn });
  unpack(release, world.home, "state");
  unpack(release, world.repo, "repo");
  return world;
}

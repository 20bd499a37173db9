import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { createWorld, writeFiles } from "../support/world.ts";

/** A teammate: a state folder, a model and a clone of their own. */
export async function teammateOf(sender, options) {
  const world = await createWorld({ ...options, files: null });
  world.git("remote", "add", "origin", sender.repo);
  world.git("pull", "--quiet", "origin", "main");
  writeFiles(world.env.HOME, { ".gitconfig": "[user]\nname = Other Person\nemail = other@example.com\n" });
  return world;
}

export async function exported(world, ...flags) {
  const file = path.join(world.folder, "task.json");
  return world.json("export", "t1", "-o", file, "--force", ...flags);
}

/** A copy with other content and a checksum that fits it, as any sender can make. */
export function altered(file, change) {
  const document = JSON.parse(readFileSync(file, "utf8"));
  change(document.task);
  document.sha256 = createHash("sha256").update(JSON.stringify(document.task)).digest("hex");
  writeFileSync(`${file}.altered`, JSON.stringify(document));
  return `${file}.altered`;
}

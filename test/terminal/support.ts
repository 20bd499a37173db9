import { copyFileSync, mkdirSync } from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { expect, vi } from "vitest";
import { fileOf, keptNameOf } from "../../src/engine/services/programs/fetch.ts";
import { keptPrograms } from "../../src/engine/services/programs/kept.ts";
import { SOURCES } from "../../src/engine/services/programs/packages.ts";
import { createWorld } from "../support/world.ts";

const SCRIPTED = fileURLToPath(new URL("scripted-program.bash", import.meta.url));

export const NO_KEY = { env: { ANTHROPIC_API_KEY: "" } };

/** A world whose engine has the scripted program in place of Claude Code and Codex, as if it had fetched them. */
export async function terminalWorld(options) {
  const world = await createWorld(options);
  for (const agent of ["claude-code", "codex"] as const) {
    const wanted = SOURCES[agent].packageFor({
      os: "linux",
      cpu: process.arch,
      musl: false,
      baseline: false,
    });
    const file = path.join(keptPrograms(world.home).folderOf(keptNameOf(wanted)), fileOf(wanted));
    mkdirSync(path.dirname(file), { recursive: true });
    copyFileSync(SCRIPTED, file);
  }
  return withTerminal(world);
}

export function withTerminal(world) {
  const diff = async (task = "t1") => (await world.pitwall(["diff", task])).stdout;
  return {
    ...world,
    diff,
    open: (goal, ...flags) => world.start(goal, "--agent", "claude-code", "--terminal", ...flags),
    wait: (task = "t1") => world.json("wait", task),
    untilDiff: (task, text) =>
      vi.waitFor(async () => expect(await diff(task)).toContain(text), { timeout: 60_000, interval: 500 }),
  };
}

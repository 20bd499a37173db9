// The makers' real programs, fetched once for each machine and shared by the slow tests.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { fetching, keptNameOf } from "../../src/engine/services/programs/fetch.ts";
import { keptPrograms } from "../../src/engine/services/programs/kept.ts";
import { CLAUDE_ADAPTER, JAVASCRIPT_RUNTIME, SOURCES } from "../../src/engine/services/programs/packages.ts";
import { clientEnv } from "../../src/protocol/environment.ts";
import { SHIPPED_AGENTS, type ShippedAgent } from "../../src/protocol/hosted.ts";

const shared = keptPrograms(path.join(os.tmpdir(), `pitwall-test-programs-${process.getuid()}`));
const platform = { os: "linux", cpu: process.arch, musl: false, baseline: false };

/** Puts them in a state folder as if its engine had fetched them. They are hard links: change no file's owner. */
export async function giveRealPrograms(state: string, agents: readonly ShippedAgent[] = SHIPPED_AGENTS) {
  const packages = agents.flatMap((agent) => [
    SOURCES[agent].packageFor(platform),
    ...(agent === "claude-code" ? [CLAUDE_ADAPTER, JAVASCRIPT_RUNTIME.packageFor(platform)] : []),
  ]);
  for (const wanted of packages) {
    const name = keptNameOf(wanted);
    const watcher = { signal: new AbortController().signal, onProgress() {} };
    await shared
      .keep(name, fetching(wanted, clientEnv(process.env), process.cwd()), watcher)
      .catch((error) => {
        // Another test process may have been quicker.
        if (!existsSync(shared.folderOf(name))) throw error;
      });
    const to = keptPrograms(state).folderOf(name);
    mkdirSync(path.dirname(to), { recursive: true });
    if (!existsSync(to)) execFileSync("cp", ["-al", shared.folderOf(name), to]);
  }
}

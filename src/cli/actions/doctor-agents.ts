import { existsSync } from "node:fs";
import { keptNameOf } from "../../engine/services/programs/fetch.ts";
import { keptPrograms } from "../../engine/services/programs/kept.ts";
import { ownInstall } from "../../engine/services/programs/own.ts";
import { SOURCES } from "../../engine/services/programs/packages.ts";
import type { Environment } from "../../protocol/environment.ts";
import { SHIPPED_AGENTS } from "../../protocol/hosted.ts";
import type { Diagnostic } from "../../sandbox/backend.ts";

/** A line for each shipped agent, which is `ok` only for the person's own install. */
export function checkAgents(state: string, env: Environment, repository?: string): Promise<Diagnostic[]> {
  return Promise.all(
    SHIPPED_AGENTS.map(async (name): Promise<Diagnostic> => {
      const source = SOURCES[name];
      const own = await ownInstall(source, env, repository);
      if (own && "problem" in own) return { name, status: "note", detail: own.problem };
      if (own) return { name, status: "ok", detail: `${own.version}, at ${own.found}` };
      const wanted = source.packageFor({ os: "linux", cpu: process.arch, musl: false, baseline: false });
      const detail = existsSync(keptPrograms(state).folderOf(keptNameOf(wanted)))
        ? `uses ${source.pinned}, which is fetched already`
        : `fetches ${source.pinned} once, about ${wanted.megabytes} MB`;
      return { name, status: "note", detail: `not installed; --agent ${name} ${detail}` };
    }),
  );
}

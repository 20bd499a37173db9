import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import path from "node:path";
import type { Host } from "../backend.ts";
import { findProgram, runBriefly, SYSTEM_PATH } from "../backends/local-process.ts";
import { CGROUP_ROOT, controllersIn, type Grouping } from "./grouping.ts";

/** Without this, systemd 253 and later stop the whole scope when one process runs out of memory. */
const OUTLIVE_OOM = "--property=OOMPolicy=continue";

/** Has the person's systemd make the cgroups, which takes version 2 and a user session. */
export async function findSystemdScopes(host: Host): Promise<Grouping | null> {
  const program = findProgram("systemd-run", host);
  const { XDG_RUNTIME_DIR } = host.env;
  if (!program || !XDG_RUNTIME_DIR || !existsSync(`${CGROUP_ROOT}/cgroup.controllers`)) return null;

  const env = { XDG_RUNTIME_DIR, PATH: SYSTEM_PATH };
  // Older versions refuse the property, and do not need it.
  for (const policy of [[OUTLIVE_OOM], []]) {
    const run = [program, "--user", "--scope", "--quiet", "--collect", ...policy];
    const trial = await runBriefly(host, [...run, "cat", "/proc/self/cgroup"], env);
    const [, scope, session] = /^0::((.*\/user@\d+\.service)\/.*)$/m.exec(trial.output) ?? [];
    if (!scope || !session) continue;
    return {
      how: "a systemd scope",
      controllers: await controllersIn(path.join(CGROUP_ROOT, session, "cgroup.controllers")),
      make({ cpus, memoryBytes, processes }) {
        const unit = `pitwall-${randomUUID()}.scope`;
        const properties = [
          `CPUQuota=${Math.round(cpus * 100)}%`,
          `MemoryMax=${memoryBytes}`,
          "MemorySwapMax=0",
          `TasksMax=${processes}`,
        ].map((property) => `--property=${property}`);
        return Promise.resolve({
          launcher: { command: [...run, `--unit=${unit}`, ...properties, "env", "-i"], env },
          folders: [{ outside: path.join(CGROUP_ROOT, path.dirname(scope), unit), inside: CGROUP_ROOT }],
          // systemd does both.
          admit: () => Promise.resolve(),
          release: () => Promise.resolve(),
        });
      },
    };
  }
  return null;
}

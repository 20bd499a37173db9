import { release } from "node:os";
import type { Host, Limits } from "../backend.ts";
import type { Quotas } from "../spec.ts";
import { findCgroups } from "./cgroups.ts";
import type { Controller, Grouping } from "./grouping.ts";
import { findSystemdScopes } from "./systemd-scope.ts";
import { POLLED_DISK } from "./watch.ts";

/** Lets pitwall's own processes fork when the shell's no longer can. */
const RESERVED_PROCESSES = 64;

/** The best that this machine lets this user do to hold a local sandbox's quotas. */
export interface Confinement {
  limits: Limits;
  grouping: Grouping | null;
  /** Options of bash's `ulimit`, to apply inside: to every process, and then to the terminal's alone. */
  ulimits(quotas: Quotas): { all: string; terminal: string };
}

export async function findConfinement(host: Host): Promise<Confinement> {
  const grouping = (await findSystemdScopes(host)) ?? (await findCgroups(host));
  const grouped = (controller: Controller): Limits["cpus"] | undefined =>
    grouping?.controllers.includes(controller) ? { enforced: true, how: grouping.how } : undefined;
  const capsMemory = !grouped("memory");
  const capsProcesses = !grouped("pids") && countsProcessesBySandbox();
  const lacking = "it takes a cgroup that you may write to, or a systemd user session that delegates one";

  return {
    grouping,
    limits: {
      cpus: grouped("cpu") ?? { enforced: false, how: lacking },
      memory: grouped("memory") ?? { enforced: false, how: "an rlimit caps each process, but not their sum" },
      processes: grouped("pids") ?? { enforced: capsProcesses, how: capsProcesses ? "an rlimit" : lacking },
      disk: POLLED_DISK,
    },
    ulimits: ({ diskBytes, memoryBytes, processes }) => ({
      all: [
        `-f ${Math.ceil(diskBytes / 1024)}`,
        // Not the address space, of which Node and WebAssembly reserve far more than they use.
        capsMemory ? `-d ${Math.ceil(memoryBytes / 1024)}` : "",
        capsProcesses ? `-u ${processes + RESERVED_PROCESSES}` : "",
      ].join(" "),
      terminal: capsProcesses ? `-u ${processes}` : "",
    }),
  };
}

/** Root is exempt from the rlimit, and before Linux 5.14 it counted all of the person's processes. */
function countsProcessesBySandbox(): boolean {
  return process.getuid?.() !== 0 && release().localeCompare("5.14", "en", { numeric: true }) >= 0;
}

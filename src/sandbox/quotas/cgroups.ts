import { randomUUID } from "node:crypto";
import { access, constants, mkdir, readFile, writeFile } from "node:fs/promises";
import path from "node:path";
import { type Host, WAIT_FOR_ENGINE } from "../backend.ts";
import { ended, spawnClean, SYSTEM_PATH } from "../backends/local-process.ts";
import { SandboxError } from "../sandbox.ts";
import type { Quotas } from "../spec.ts";
import {
  CGROUP_ROOT,
  type Controller,
  CONTROLLERS,
  controllersIn,
  type Group,
  type Grouping,
} from "./grouping.ts";

const CPU_PERIOD_US = 100_000;

/** Removes the cgroups once they are empty, even after the engine was killed. */
const JANITOR = `
${WAIT_FOR_ENGINE}
for folder; do
  for ((try = 0; try < 300; try++)); do [[ ! -d $folder ]] || rmdir "$folder" && break; sleep 0.1; done
done`;

/** A cgroup that this user may make others in. Version 1 has a hierarchy for each controller. */
interface Parent {
  version: 1 | 2;
  folder: string;
  controllers: Controller[];
  inside: string;
}

/** Makes cgroups by writing to the kernel's files, below or beside the engine's own. */
export async function findCgroups(host: Host): Promise<Grouping | null> {
  const own = await readFile("/proc/self/cgroup", "utf8").catch(() => "");
  const candidates = [...version1Parents(own), ...(await version2Parents(own))];
  const writable = await Promise.all(candidates.map(({ folder }) => isWritable(`${folder}/cgroup.procs`)));
  const parents = candidates.filter((_, index) => writable[index]);
  if (!parents[0]) return null;
  return {
    how: `cgroup v${parents[0].version}`,
    controllers: parents.flatMap(({ controllers }) => controllers),
    make: (quotas) => makeGroup(host, parents, quotas),
  };
}

function version1Parents(own: string): Parent[] {
  return CONTROLLERS.flatMap((controller) => {
    const place = new RegExp(`^\\d+:(?:[^:]*,)?${controller}(?:,[^:]*)?:(.*)$`, "m").exec(own)?.[1];
    const inside = `${CGROUP_ROOT}/${controller}`;
    return place ? [{ version: 1, folder: path.join(inside, place), controllers: [controller], inside }] : [];
  });
}

/** Only the root may hold both processes and limited children, so the others go beside the engine's. */
async function version2Parents(own: string): Promise<Parent[]> {
  const place = /^0::(.*)$/m.exec(own)?.[1];
  if (!place) return [];
  const folder = path.join(CGROUP_ROOT, path.dirname(place));
  const controllers = await controllersIn(`${folder}/cgroup.subtree_control`);
  return controllers.length > 0 ? [{ version: 2, folder, controllers, inside: CGROUP_ROOT }] : [];
}

async function makeGroup(host: Host, parents: Parent[], quotas: Quotas): Promise<Group> {
  const name = `pitwall-${randomUUID()}`;
  const folders = parents.map((parent) => ({ ...parent, outside: path.join(parent.folder, name) }));
  const janitor = spawnClean(
    host,
    ["bash", "--norc", "-c", JANITOR, "bash", ...folders.map(({ outside }) => outside)],
    { stdio: ["pipe", "ignore", "ignore"], env: { PATH: SYSTEM_PATH }, cwd: "/" },
  );
  const removed = ended(janitor);
  const release = (): Promise<void> => {
    janitor.stdin?.destroy();
    return removed;
  };

  try {
    for (const { outside, version, controllers } of folders) {
      await mkdir(outside);
      for (const controller of controllers) await limit(outside, settings(quotas)[version][controller]);
    }
  } catch (error) {
    await release();
    throw new SandboxError(`The sandbox's quotas could not be set: ${(error as Error).message}`);
  }
  return {
    launcher: { command: [], env: {} },
    folders,
    async admit(pid) {
      await Promise.all(folders.map(({ outside }) => writeFile(`${outside}/cgroup.procs`, String(pid))));
    },
    release,
  };
}

type Settings = Record<string, number | string>;

function settings({ cpus, memoryBytes, processes }: Quotas): Record<1 | 2, Record<Controller, Settings>> {
  const cpuTime = Math.round(cpus * CPU_PERIOD_US);
  const pids = { "pids.max": processes };
  return {
    1: {
      cpu: { "cpu.cfs_period_us": CPU_PERIOD_US, "cpu.cfs_quota_us": cpuTime },
      memory: { "memory.limit_in_bytes": memoryBytes, "memory.memsw.limit_in_bytes": memoryBytes },
      pids,
    },
    2: {
      cpu: { "cpu.max": `${cpuTime} ${CPU_PERIOD_US}` },
      memory: { "memory.max": memoryBytes, "memory.swap.max": 0 },
      pids,
    },
  };
}

async function limit(folder: string, values: Settings): Promise<void> {
  for (const [file, value] of Object.entries(values)) {
    await writeFile(path.join(folder, file), String(value), { flag: "r+" }).catch((error: unknown) => {
      const { code } = error as NodeJS.ErrnoException;
      const swapIsUncounted = code === "ENOENT" && /memsw|swap/.test(file);
      const parentIsTighter = code === "EINVAL" && file === "cpu.cfs_quota_us";
      if (!swapIsUncounted && !parentIsTighter) throw error;
    });
  }
}

function isWritable(file: string): Promise<boolean> {
  return access(file, constants.W_OK).then(
    () => true,
    () => false,
  );
}

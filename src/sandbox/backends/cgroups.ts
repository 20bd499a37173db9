import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { access, constants, mkdir, readFile, rmdir, writeFile } from "node:fs/promises";
import type { Socket } from "node:net";
import { release } from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Host, type Limits, WAIT_FOR_ENGINE } from "../backend.ts";
import { POLLED_DISK } from "../quotas.ts";
import { SandboxError } from "../sandbox.ts";
import type { Quotas } from "../backend.ts";
import { ended, findProgram, runShortCommand, spawnClean, SYSTEM_PATH } from "./local-process.ts";

/** Lets pitwall's own processes fork when the shell's no longer can. */
const RESERVED_PROCESSES = 64;

const CPU_PERIOD_US = 100_000;

/** Removes the cgroups with these prefixes once they are empty, after the engine has ended or was killed. */
const CLEANUP_SCRIPT = `
${WAIT_FOR_ENGINE}
for prefix; do for folder in "$prefix"*; do
  for ((try = 0; try < 300; try++)); do [[ ! -d $folder ]] || rmdir "$folder" && break; sleep 0.1; done
done; done`;

const REMOVAL = { tries: 300, pauseMs: 100 };

/** By parents: how the names of this process's cgroups begin. One cleaner waits for them all. */
const prefixes = new Map<string, string>();

/** Without this, systemd 253 and later stop the whole scope when one process runs out of memory. */
const SURVIVE_OOM = "--property=OOMPolicy=continue";

const CGROUP_ROOT = "/sys/fs/cgroup";
const CONTROLLERS = ["cpu", "memory", "pids"] as const;

/** How a local sandbox's quotas are enforced: by cgroups where this user may make them, and else by rlimits. */
export interface QuotaEnforcement {
  limits: Limits;
  cgroupProvider: CgroupProvider | null;
  /** Options of bash's `ulimit`, to apply inside: to every process, and then to the terminal's alone. */
  ulimits(quotas: Quotas): { all: string; terminal: string };
}

/** A cgroup that this user may make others in. Version 1 has a hierarchy for each controller. */
interface Parent {
  version: 1 | 2;
  folder: string;
  controllers: Controller[];
  inside: string;
}

type LimitFiles = Record<string, number | string>;

type Controller = (typeof CONTROLLERS)[number];

/** A way to give each local sandbox a cgroup of its own. */
interface CgroupProvider {
  how: string;
  controllers: Controller[];
  make(quotas: Quotas): Promise<Cgroup>;
}

export interface Cgroup {
  /** What to put before the sandbox's command, and the variables that this needs. */
  launcher: { command: string[]; env: Record<string, string> };
  /** The cgroup's folders, and where each belongs inside so that its counters can be read as under Docker. */
  folders: { outside: string; inside: string }[];
  /** Moves a process into the cgroup. It must not have forked yet. */
  admit(pid: number): Promise<void>;
  /** Never fails. */
  release(): Promise<void>;
}

export async function findQuotaEnforcement(host: Host): Promise<QuotaEnforcement> {
  const cgroupProvider = (await findSystemdScopes(host)) ?? (await findCgroups(host));
  const grouped = (controller: Controller): Limits["cpus"] | undefined =>
    cgroupProvider?.controllers.includes(controller)
      ? { enforced: true, how: cgroupProvider.how }
      : undefined;
  const capsMemory = !grouped("memory");
  const capsProcesses = !grouped("pids") && countsProcessesBySandbox();
  const lacking = "it takes a cgroup that you may write to, or a systemd user session that delegates one";

  return {
    cgroupProvider,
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

/** Makes cgroups by writing to the kernel's files, below or beside the engine's own. */
async function findCgroups(host: Host): Promise<CgroupProvider | null> {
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

/** Has the person's systemd make the cgroups, which takes version 2 and a user session. */
async function findSystemdScopes(host: Host): Promise<CgroupProvider | null> {
  const program = findProgram("systemd-run", host);
  const { XDG_RUNTIME_DIR } = host.env;
  if (!program || !XDG_RUNTIME_DIR || !existsSync(`${CGROUP_ROOT}/cgroup.controllers`)) return null;

  const env = { XDG_RUNTIME_DIR, PATH: SYSTEM_PATH };
  // Older versions refuse the property, and do not need it.
  for (const policy of [[SURVIVE_OOM], []]) {
    const run = [program, "--user", "--scope", "--quiet", "--collect", ...policy];
    const trial = await runShortCommand(host, [...run, "cat", "/proc/self/cgroup"], env);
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

/** The controllers that one of cgroup v2's files lists. None if it is not there. */
async function controllersIn(file: string): Promise<Controller[]> {
  const listed = (await readFile(file, "utf8").catch(() => "")).split(/\s+/);
  return CONTROLLERS.filter((controller) => listed.includes(controller));
}

/** Root is exempt from the rlimit, and before Linux 5.14 it counted all of the person's processes. */
function countsProcessesBySandbox(): boolean {
  return process.getuid?.() !== 0 && release().localeCompare("5.14", "en", { numeric: true }) >= 0;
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

function watchedPrefix(host: Host, parents: Parent[]): string {
  const key = parents.map(({ folder }) => folder).join();
  const known = prefixes.get(key);
  if (known) return known;
  const prefix = `pitwall-${randomUUID()}`;
  const cleaner = spawnClean(
    host,
    [
      "bash",
      "--norc",
      "-c",
      CLEANUP_SCRIPT,
      "bash",
      ...parents.map(({ folder }) => path.join(folder, prefix)),
    ],
    { stdio: ["pipe", "ignore", "ignore"], env: { PATH: SYSTEM_PATH }, cwd: "/" },
  );
  void ended(cleaner).then(() => prefixes.delete(key));
  for (const part of [cleaner, cleaner.stdin as Socket]) part.unref();
  prefixes.set(key, prefix);
  return prefix;
}

/** A cgroup is busy until its last process has died. */
async function removeGroup(folder: string): Promise<void> {
  for (let tries = 0; tries < REMOVAL.tries; tries++) {
    await rmdir(folder).catch(() => undefined);
    if (!existsSync(folder)) return;
    await sleep(REMOVAL.pauseMs);
  }
}

async function makeGroup(host: Host, parents: Parent[], quotas: Quotas): Promise<Cgroup> {
  const name = `${watchedPrefix(host, parents)}-${randomUUID().slice(0, 13)}`;
  const folders = parents.map((parent) => ({ ...parent, outside: path.join(parent.folder, name) }));
  const release = async (): Promise<void> => {
    await Promise.all(folders.map(({ outside }) => removeGroup(outside)));
  };

  try {
    for (const { outside, version, controllers } of folders) {
      await mkdir(outside);
      for (const controller of controllers)
        await writeLimits(outside, limitFiles(quotas)[version][controller]);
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

function limitFiles({ cpus, memoryBytes, processes }: Quotas): Record<1 | 2, Record<Controller, LimitFiles>> {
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

async function writeLimits(folder: string, values: LimitFiles): Promise<void> {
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

// What the contenders cost the machine. Linux only, and under `isolated`.
import { readdirSync, readFileSync } from "node:fs";
import os from "node:os";
import { sum } from "../statistics.js";

const SAMPLE_MS = 250;
/** The whole machine's /proc, which `isolated` leaves open. Docker's processes are outside the pid namespace. */
const MACHINE = "self/fd/3/";
const FORKED_WITHOUT_EXEC = 0x40;

export function procFile(name) {
  try {
    return readFileSync(`/proc/${name}`, "utf8");
  } catch {
    return "";
  }
}

/** All CPU time but this process's own, so that no short-lived or orphaned process is missed. It needs a quiet machine. */
function othersCpuMs() {
  const busy = os.cpus().reduce((sum, { times }) => sum + times.user + times.nice + times.sys + times.irq, 0);
  const { user, system } = process.cpuUsage();
  return busy - (user + system) / 1000;
}

function processesIn(folder) {
  return readdirSync(`/proc/${folder}`)
    .filter((pid) => /^\d+$/.test(pid))
    .flatMap((pid) => {
      const [, name, rest] = /\((.*)\) (.*)/s.exec(procFile(`${folder}${pid}/stat`)) ?? [];
      const { 1: parent, 6: flags } = rest?.split(" ") ?? [];
      return !rest || flags & FORKED_WITHOUT_EXEC ? [] : { pid, parent, name, folder: folder + pid };
    });
}

/** The others in this pid namespace, but for a `pitwall run` that is only handing its goal over. */
function otherProcesses() {
  return processesIn("").filter(
    ({ pid }) => Number(pid) !== process.pid && !procFile(`${pid}/cmdline`).includes("\0--detach\0"),
  );
}

/** Docker's daemons and shims, with all that they have started. */
function dockerProcesses() {
  const all = processesIn(MACHINE);
  const found = new Set(all.filter(({ name }) => /^(dockerd|containerd)/.test(name)));
  for (const { pid } of found) for (const other of all) if (other.parent === pid) found.add(other);
  return [...found];
}

/** In MiB. */
function sizesOf({ folder }) {
  const text = procFile(`${folder}/smaps_rollup`);
  const field = (name) => (new RegExp(`^${name}:\\s+(\\d+)`, "m").exec(text)?.[1] ?? 0) / 1024;
  return { pss: field("Pss"), shareOfFiles: field("Pss_File"), files: field("Rss") - field("Anonymous") };
}

/** MiB by pid. */
export function othersPss() {
  return new Map(otherProcesses().map((other) => [Number(other.pid), sizesOf(other).pss]));
}

/** PSS, with Node's own pages counted whole and once: this benchmark runs on them too, and must not take a share. */
function memoryOf(processes) {
  const sizes = processes.map((each) => ({ ...each, ...sizesOf(each) }));
  const onNode = sizes.filter(({ folder }) => /^[^\0]*\/node\0/.test(procFile(`${folder}/cmdline`)));
  const ofNode = Math.max(0, ...onNode.map(({ files }) => files));
  return sum(sizes.map(({ pss }) => pss)) - sum(onNode.map(({ shareOfFiles }) => shareOfFiles)) + ofNode;
}

export async function usageOf(work, { withDocker }) {
  let memory = 0;
  const sample = () => memoryOf([...otherProcesses(), ...(withDocker ? dockerProcesses() : [])]);
  const sampling = setInterval(() => (memory = Math.max(memory, sample())), SAMPLE_MS);
  const before = othersCpuMs();
  await work().finally(() => clearInterval(sampling));
  return { cpu: (othersCpuMs() - before) / 1000, memory };
}

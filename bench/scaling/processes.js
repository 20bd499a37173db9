// What a process and its descendants use, from Linux's /proc.
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const MS_PER_TICK = 10;
const QUIET_MS = 1000;

function read(pid, file) {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}

function statusOf(pid) {
  const fields = read(pid, "stat")
    .replace(/^.*\) /s, "")
    .split(" ")
    .map(Number);
  const [user = 0, system = 0, childrenUser = 0, childrenSystem = 0] = fields.slice(11, 15);
  return {
    pid,
    parent: fields[1],
    ownMs: (user + system) * MS_PER_TICK,
    endedChildrenMs: (childrenUser + childrenSystem) * MS_PER_TICK,
  };
}

/** Proportional, so that what the sandboxes' shells share counts once. */
const megabytesOf = ({ pid }) => Number(/^Pss: +(\d+)/m.exec(read(pid, "smaps_rollup"))?.[1] ?? 0) / 1024;
const sum = (items, measure) => items.reduce((total, item) => total + measure(item), 0);

function familyOf(pid) {
  const all = readdirSync("/proc").map(Number).filter(Boolean).map(statusOf);
  const family = [statusOf(pid)];
  for (const member of family) family.push(...all.filter(({ parent }) => parent === member.pid));
  return family;
}

const cpuOf = (family) => sum(family, (each) => each.ownMs + each.endedChildrenMs);

/** Once what was under way has ended, so that each cost falls in its own phase. Sandboxes poll, so never quite. */
export async function settledUsageOf(pid) {
  let family = familyOf(pid);
  for (let before = -Infinity; cpuOf(family) - before > 20 + family.length / 5; family = familyOf(pid)) {
    before = cpuOf(family);
    await sleep(QUIET_MS);
  }
  const [engine, ...below] = family;
  return {
    engineMs: engine.ownMs,
    otherMs: cpuOf(family) - engine.ownMs,
    engineMB: megabytesOf(engine),
    otherMB: sum(below, megabytesOf),
    processes: below.length,
    descriptors: readdirSync(`/proc/${pid}/fd`).length,
  };
}

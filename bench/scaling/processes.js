// What a process and its descendants use, from Linux's /proc.
import { readdirSync, readFileSync } from "node:fs";

const MS_PER_TICK = 10;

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

export function usageOf(pid) {
  const all = readdirSync("/proc").map(Number).filter(Boolean).map(statusOf);
  const engine = statusOf(pid);
  const family = [engine];
  for (const member of family) family.push(...all.filter(({ parent }) => parent === member.pid));
  const below = family.slice(1);
  return {
    engineMs: engine.ownMs,
    otherMs: engine.endedChildrenMs + sum(below, (each) => each.ownMs + each.endedChildrenMs),
    engineMB: megabytesOf(engine),
    otherMB: sum(below, megabytesOf),
    processes: below.length,
    descriptors: readdirSync(`/proc/${pid}/fd`).length,
  };
}

import { readFile } from "node:fs/promises";
import type { Quotas } from "../spec.ts";

export const CGROUP_ROOT = "/sys/fs/cgroup";
export const CONTROLLERS = ["cpu", "memory", "pids"] as const;
export type Controller = (typeof CONTROLLERS)[number];

/** A way to give each local sandbox a cgroup of its own. */
export interface Grouping {
  how: string;
  controllers: Controller[];
  make(quotas: Quotas): Promise<Group>;
}

export interface Group {
  /** What to put before the sandbox's command, and the variables that this needs. */
  launcher: { command: string[]; env: Record<string, string> };
  /** The cgroup's folders, and where each belongs inside so that its counters can be read as under Docker. */
  folders: { outside: string; inside: string }[];
  /** Takes in a process that has not forked yet. */
  admit(pid: number): Promise<void>;
  /** Never fails. */
  release(): Promise<void>;
}

/** The controllers that one of cgroup v2's files lists. None if it is not there. */
export async function controllersIn(file: string): Promise<Controller[]> {
  const listed = (await readFile(file, "utf8").catch(() => "")).split(/\s+/);
  return CONTROLLERS.filter((controller) => listed.includes(controller));
}

import { existsSync, readdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { hostOf } from "../../src/engine/workspace/sandboxes.ts";
import { connectToDocker } from "../../src/sandbox/backends/docker/client.ts";
import { assignments, labelsOf } from "../../src/sandbox/backends/docker/storage.ts";

/** A folder may go at any moment. */
export function namesIn(folder) {
  try {
    return readdirSync(folder);
  } catch {
    return [];
  }
}

/** So may a file or a process. */
export function textOf(file) {
  try {
    return readFileSync(file, "utf8");
  } catch {
    return "";
  }
}

const proc = (pid, file) => textOf(`/proc/${pid}/${file}`);

/** Tells a process from a later one with its number. Null once it has ended. */
function birthOf(pid) {
  const fields = proc(pid, "stat").split(") ").at(-1).split(" ");
  return fields.length < 20 || fields[0] === "Z" ? null : fields[19];
}

export function childCommandsOf(pid) {
  const children = proc(pid, `task/${pid}/children`).split(" ").filter(Boolean);
  return children.map((child) => proc(child, "comm").trim());
}

/** The processes below a stopped engine, and the cgroups that they hold or are to remove. */
export function belongingsOf(engine) {
  const all = namesIn("/proc").filter((name) => /^\d+$/.test(name));
  const parents = new Map(all.map((pid) => [pid, proc(pid, "stat").split(") ").at(-1).split(" ")[1]]));
  const below = (parent) =>
    all.filter((pid) => parents.get(pid) === parent).flatMap((pid) => [pid, ...below(pid)]);
  const processes = below(String(engine)).map((pid) => ({
    pid,
    birth: birthOf(pid),
    command: proc(pid, "cmdline"),
  }));
  const cgroups = processes.flatMap(
    ({ command }) => command.match(/\/sys\/fs\/cgroup\/[^\0]*pitwall-[\w-]{36}/g) ?? [],
  );
  return { processes, cgroups };
}

export function survivors({ processes, cgroups }) {
  return [
    ...processes
      .filter(({ pid, birth }) => birth !== null && birthOf(pid) === birth)
      .map(({ pid, command }) => `process ${pid}: ${command.replaceAll("\0", " ").slice(0, 200)}`),
    // The cleaner is given how the names of an engine's cgroups begin.
    ...cgroups.flatMap((prefix) =>
      namesIn(path.dirname(prefix))
        .map((name) => path.join(path.dirname(prefix), name))
        .filter((folder) => folder.startsWith(prefix)),
    ),
  ];
}

export function ownedWorkspaces({ tasks, executions }) {
  return Object.values(tasks).flatMap(({ execution }) => executions[execution]?.workspaceName ?? []);
}

/** With no task running: locks, temporary files, and workspaces that belong to no task. */
export function strayFiles({ home, repo, env }, state) {
  const owned = new Set(ownedWorkspaces(state));
  const inside = (folder, isStray = () => true, options = {}) =>
    (existsSync(folder) ? readdirSync(folder, options) : [])
      .filter(isStray)
      .map((name) => path.join(folder, name));
  const isScratch = (name) => /\.lock$|(^|\/)tmp_|^[^/]+\/store\.git\./.test(name);
  return [
    ...inside(path.join(home, "sandboxes", "workspaces"), (name) => !owned.has(name)),
    ...inside(path.join(home, "sandboxes", "private-caches"), (name) => !owned.has(name)),
    ...inside(path.join(home, "sandboxes", "running")),
    ...inside(path.join(home, "projects"), isScratch, { recursive: true }),
    ...inside(path.join(repo, ".git"), isScratch, { recursive: true }),
    ...inside(env.TMPDIR),
  ];
}

/** Lists the world's containers, and the volumes of its workspaces. */
export async function dockerOf({ home, env }) {
  const host = hostOf(home, { hostEnv: env, workspaces: "auto" });
  const { docker } = await connectToDocker(host);
  const label = assignments(labelsOf(host));
  return {
    containers: () => docker.listContainers({ all: true, filters: { label } }),
    async volumes() {
      const { Volumes } = await docker.listVolumes({ filters: { label: [...label, "pitwall.workspace"] } });
      return (Volumes ?? []).map(({ Name }) => Name);
    },
  };
}

/** What an engine that has stopped in good order, with every task landed, should have taken along. */
export async function remains(world, docker) {
  return [
    ...strayFiles(world, { tasks: {} }),
    ...world.git("for-each-ref", "--format=%(refname)", "refs/heads/pitwall").split("\n").filter(Boolean),
    ...((await docker?.containers()) ?? []).map(({ Names, State }) => `${State} container ${Names}`),
    ...((await docker?.volumes()) ?? []),
  ];
}

import type { ChildProcess } from "node:child_process";
import { randomUUID } from "node:crypto";
import path from "node:path";
import type { Duplex } from "node:stream";
import {
  type Backend,
  BOOTSTRAP,
  type SandboxProcesses,
  type Host,
  MARKS_FOLDER,
  type SandboxSpec,
  type Terminal,
  WAIT_FOR_ENGINE,
} from "../backend.ts";
import { loadScript } from "../channels.ts";
import { POLLED_DISK } from "../quotas.ts";
import { SandboxError } from "../sandbox.ts";
import {
  cacheFolder,
  listWorkspaceFolders,
  makeCacheFolder,
  makeRunFolders,
  makeWorkspaceFolder,
  programsFolder,
  removeRunFolders,
  removeStaleRunFolders,
  removeWorkspaceFolder,
} from "./folders.ts";
import { ended, openLocalTerminal, spawnClean } from "./local-process.ts";
import { findToolchains, writeLaunchers } from "./toolchains.ts";

/**
 * Given a label, four sessions and a home folder, ends their processes once the engine lets go or dies. The label, which
 * is in the environment, finds the daemons that have left those sessions. Without /proc, a hang-up must do.
 */
const WATCHDOG = `
${loadScript("marked")}
${WAIT_FOR_ENGINE}
for mark in "$6"/${MARKS_FOLDER}/[0-9]*; do [[ -f $mark ]] && kill_marked "\${mark##*/}"; done
label=$1 sessions=" $2 $3 $4 $5 "
[[ -r /proc/self/stat ]] || { kill -HUP -- -$2; kill -KILL -- -$3 -$4 -$5; exit; }
for ((round = 0; round < 100; round++)); do
  found=
  labelled=$(grep -lzxF "$label" /proc/[0-9]*/environ)
  for process in /proc/[0-9]*; do
    read -r stat <$process/stat || continue
    set -- \${stat##*) }
    [[ $1 != Z && ($sessions == *" $4 "* || $labelled == *$process/*) ]] && found+=" \${process#/proc/}"
  done
  [[ $found ]] || break
  kill -KILL $found
done`;

/** Runs commands directly on this machine, with a workspace, a home folder and an environment of their own. */
export function noSandbox(host: Host): Backend {
  const free = { enforced: false, how: "there is no sandbox" };
  return {
    name: "none",
    limits: { cpus: free, memory: free, processes: free, disk: POLLED_DISK },
    cachePath: (cache) => cacheFolder(host, cache),
    listWorkspaces: () => listWorkspaceFolders(host),
    start: (spec) => start(host, spec),
    removeWorkspace: (workspace) => removeWorkspaceFolder(host, workspace),
    // Each watchdog has already ended its own processes.
    stopLeftovers: () => removeStaleRunFolders(host),
  };
}

async function start(host: Host, spec: SandboxSpec): Promise<SandboxProcesses> {
  const cwd = await makeWorkspaceFolder(host, spec.workspace);
  if (spec.cache) await makeCacheFolder(host, spec.cache);
  const toolchains = await findToolchains(host, spec.versions, false);
  const folders = await makeRunFolders(host);
  const launchers = `${folders.root}/launchers`;
  const id = randomUUID();
  const PATH = writeLaunchers(toolchains, launchers, launchers);
  const env = { ...toolchains.env, PATH, HOME: folders.home, ...spec.env, PITWALL_SANDBOX_ID: id };

  // As the leader of a new session, bash takes the terminal on its standard input as its own.
  const onTerminal = (): Promise<[Terminal, ChildProcess]> =>
    openLocalTerminal((fd) => spawnClean(host, BOOTSTRAP, { stdio: [fd, fd, fd], env, cwd }));
  const [terminal, shell] = await onTerminal();
  const onPipe = (): ChildProcess =>
    spawnClean(host, ["bash", "--norc", "-c", 'exec "$@" <&3 >&3 3>&-', "bash", ...BOOTSTRAP], {
      stdio: ["ignore", "ignore", "ignore", "pipe"],
      env,
      cwd,
    });
  const piped = [onPipe(), onPipe(), onPipe()];
  const [meter, ...pipes] = piped.map(({ stdio }) => stdio[3]) as [Duplex, Duplex, Duplex];

  const sessions = [shell, ...piped].map((child) => String(child.on("error", () => undefined).pid));
  const label = `PITWALL_SANDBOX_ID=${id}`;
  const command = ["bash", "--norc", "-c", WATCHDOG, "bash", label, ...sessions, folders.home];
  const watchdog = spawnClean(host, command, {
    stdio: ["pipe", "ignore", "ignore"],
    env: { PATH },
    cwd: "/",
  });
  const closed = ended(watchdog).then(() => {
    for (const stream of [terminal.stream, meter, ...pipes]) stream.destroy();
    return removeRunFolders(folders);
  });
  const stop = (): Promise<void> => {
    watchdog.stdin?.destroy();
    return closed;
  };
  const relay = (): Promise<Duplex> =>
    Promise.reject(new SandboxError("There is no sandbox, so commands use this machine's own network."));
  // The watchdog finds its processes by their label, and otherwise the closing of the terminal hangs up on them.
  const secondTerminal = async (): Promise<Terminal> => {
    const [second, owner] = await onTerminal();
    owner.on("error", () => second.stream.destroy());
    void closed.then(() => second.stream.destroy());
    return second;
  };
  return {
    terminal,
    secondTerminal,
    pipes,
    meter,
    relay,
    forwards: [],
    isHost: true,
    showProgram: (name) => Promise.resolve(path.join(programsFolder(host), name)),
    scratch: folders.scratch,
    closed,
    stop,
  };
}

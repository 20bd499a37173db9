import { once } from "node:events";
import type { Duplex, Readable, Writable } from "node:stream";
import {
  type Backend,
  BOOTSTRAP,
  CACHE_PATH,
  type SandboxProcesses,
  HOME_PATH,
  type Host,
  type Probe,
  PROGRAMS_PATH,
  type SandboxSpec,
  SCRATCH_PATH,
  TERMINAL_BOOTSTRAP,
  WAIT_FOR_ENGINE,
} from "../backend.ts";
import { quote } from "../quote.ts";
import { SandboxError } from "../sandbox.ts";
import { sandboxView, systemMounts } from "./bubblewrap-view.ts";
import { type QuotaEnforcement, findQuotaEnforcement, type Cgroup } from "./cgroups.ts";
import {
  copyWorkspaceFolder,
  listWorkspaceFolders,
  makeCacheMounts,
  makeProgramsMount,
  makeRunFolders,
  makeWorkspaceFolder,
  removeRunFolders,
  removeStaleRunFolders,
  removeWorkspaceFolder,
} from "./folders.ts";
import {
  errorOutputOf,
  ended,
  findProgram,
  openLocalTerminal,
  runShortCommand,
  spawnClean,
  SYSTEM_PATH,
} from "./local-process.ts";
import { makeSignInMounts, removeSignInFolder } from "./sign-ins.ts";
import { describeToolchains } from "./toolchains.ts";

const STOP_TIMEOUT_MS = 5000;

/**
 * Process 1. Nothing can enter the namespaces later without privileges, so it is handed the terminals (3 and 9)
 * and the pipes (4 to 7) from the start. A line of input starts the second terminal's process. When it exits, the
 * kernel ends everything else.
 * An rlimit cannot be raised, so one that is already tighter stays.
 */
const firstProcess = (ulimits: ReturnType<QuotaEnforcement["ulimits"]>): string => `
set -e
tighten() { while (($#)); do ulimit $1 $2 2>/dev/null || :; shift 2; done; }
detach() { setsid "$@" 3>&- 4>&- 5>&- 6>&- 7>&- 9>&-; }
on_terminal() (tighten ${ulimits.terminal}; detach -fc ${TERMINAL_BOOTSTRAP.map(quote).join(" ")} <&$1 >&$1 2>&$1)
tighten ${ulimits.all}
on_terminal 3
for fd in 4 5 6 7; do PITWALL_AGENT_ULIMIT=${quote(ulimits.terminal)} detach -f ${BOOTSTRAP.map(quote).join(" ")} <&$fd >&$fd 2>/dev/null; done
echo ready
exec >/dev/null 2>&1 3>&- 4>&- 5>&- 6>&- 7>&-
read -r _ || exit 0
on_terminal 9 || :
exec 9>&-
${WAIT_FOR_ENGINE}`;

const INSTALL_ADVICE = "Install it: sudo apt install bubblewrap (or the same with dnf, pacman or zypper).";

const namespaceAdvice = (
  bwrap: string,
): string => `It needs unprivileged user namespaces, which containers often forbid.
On Ubuntu 24.04 and later, AppArmor withholds them. To grant them to bubblewrap:
  echo 'abi <abi/4.0>, profile bwrap ${bwrap} flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/bwrap
  sudo apparmor_parser -r /etc/apparmor.d/bwrap`;

const ISOLATION = [
  ...["--unshare-all", "--hostname", "sandbox", "--cap-drop", "ALL"],
  ...["--new-session", "--as-pid-1", "--die-with-parent"],
];

interface Launch {
  command: string[];
  options: string[];
  group: Cgroup | undefined;
  cleanUp: () => Promise<unknown>;
}

export async function probeBubblewrap(host: Host): Promise<Probe> {
  if (process.platform !== "linux") return { detail: "it runs on Linux only", fix: "Use Docker." };
  const bwrap = findProgram("bwrap", host);
  if (!bwrap) return { detail: "bwrap is not on PATH", fix: INSTALL_ADVICE };

  const trial = [bwrap, ...ISOLATION, ...systemMounts(), "setsid", "bash", "-c", ":"];
  const { ok, errorOutput } = await runShortCommand(host, trial, { PATH: SYSTEM_PATH });
  if (!ok) return { detail: `it cannot start (${errorOutput})`, fix: namespaceAdvice(bwrap) };

  const enforcement = await findQuotaEnforcement(host);
  const backend: Backend = {
    name: "bubblewrap",
    limits: enforcement.limits,
    cachePath: () => CACHE_PATH,
    sharesCaches: true,
    toolsOf: ({ versions }) => describeToolchains(host, versions),
    listWorkspaces: () => listWorkspaceFolders(host),
    start: (spec) => start(bwrap, enforcement, host, spec),
    removeWorkspace: (workspace) => removeWorkspaceFolder(host, workspace),
    removeSignIn: (name) => removeSignInFolder(host, name),
    copyWorkspace: (from, to, signal) => copyWorkspaceFolder(host, from, to, signal),
    // The kernel has already ended the processes, with the engine that started them.
    stopLeftovers: () => removeStaleRunFolders(host),
  };
  return { backend, detail: `${bwrap} works` };
}

async function start(
  bwrap: string,
  enforcement: QuotaEnforcement,
  host: Host,
  spec: SandboxSpec,
): Promise<SandboxProcesses> {
  if (Object.entries(spec.env).some((pair) => pair.join().includes("\0"))) {
    throw new SandboxError("A variable for the sandbox cannot contain a NUL character.");
  }
  const workspace = await makeWorkspaceFolder(host, spec.workspace);
  const shared = [
    ...(await makeCacheMounts(host, spec)),
    ...(await makeSignInMounts(host, spec)),
    await makeProgramsMount(host),
  ];
  const folders = await makeRunFolders(host);
  let group: Cgroup | undefined;
  const cleanUp = (): Promise<unknown> => Promise.all([removeRunFolders(folders), group?.release()]);
  try {
    group = await enforcement.cgroupProvider?.make(spec);
    const view = await sandboxView(host, spec, { workspace, shared, folders, cgroups: group?.folders ?? [] });
    const env = Object.entries({ ...view.env, HOME: HOME_PATH, ...spec.env });
    const options = [...ISOLATION, ...view.mounts, ...env.flatMap((pair) => ["--setenv", ...pair])];
    // The options go through a pipe (8), so that the variables never show in the host's process list.
    const command = [bwrap, "--args", "8", "bash", "--norc", "-c", firstProcess(enforcement.ulimits(spec))];
    return await launch(host, { command, options, group, cleanUp });
  } catch (error) {
    await cleanUp();
    throw error;
  }
}

async function launch(host: Host, { command, options, group, cleanUp }: Launch): Promise<SandboxProcesses> {
  const [second, [terminal, child]] = await openLocalTerminal((secondFd) =>
    openLocalTerminal((fd) =>
      spawnClean(host, [...(group?.launcher.command ?? []), ...command], {
        stdio: ["pipe", "pipe", "pipe", fd, "pipe", "pipe", "pipe", "pipe", "pipe", secondFd],
        env: group?.launcher.env ?? {},
        cwd: "/",
      }),
    ),
  );
  const streams = child.stdio.slice(4, 9) as [Duplex, Duplex, Duplex, Duplex, Writable];
  const [control, side, meter, relay, optionsPipe] = streams;

  const exited = ended(child);
  const closed = exited.then(async () => {
    for (const stream of [terminal.stream, second.stream, ...streams]) stream.destroy();
    await cleanUp();
  });
  const stop = (): Promise<void> => {
    child.stdin?.destroy();
    const timer = setTimeout(() => child.kill("SIGKILL"), STOP_TIMEOUT_MS);
    return closed.finally(() => clearTimeout(timer));
  };

  const errorOutput = errorOutputOf(child);
  try {
    // bwrap waits for its options, so it is in its cgroup before it forks.
    if (child.pid) await group?.admit(child.pid);
    optionsPipe.end(`${options.join("\0")}\0`);
    if (!(await Promise.race([once(child.stdout as Readable, "data"), exited])))
      throw new Error(await errorOutput);
  } catch (error) {
    child.kill("SIGKILL");
    await closed;
    throw new SandboxError(`bubblewrap could not start the sandbox: ${(error as Error).message}`);
  }
  return {
    terminal,
    secondTerminal() {
      child.stdin?.write("\n");
      return Promise.resolve(second);
    },
    pipes: [control, side],
    meter,
    relay: () => Promise.resolve(relay),
    forwards: [],
    showProgram: (name) => Promise.resolve(`${PROGRAMS_PATH}/${name}`),
    scratch: SCRATCH_PATH,
    closed,
    stop,
  };
}

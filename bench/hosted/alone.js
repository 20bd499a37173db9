// An agent's command run alone: the same files, settings and protocol as pitwall's, on the host, with every request allowed.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { Duplex } from "node:stream";
import { importSource } from "../../scripts/import-source.js";

export const source = await importSource(
  ...["kept", "packages", "supply"].map((name) => `src/engine/services/programs/${name}.ts`),
  ...["src/engine/runtimes/programs.ts", "src/engine/runtimes/hosted/vendors/table.ts"],
  ...["src/cli/shared/connect.ts", "src/standin/server.ts"],
);

/** The programs expect an MCP server. This one has no tools. */
const NO_TOOLS = `
  hello='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"none","version":"1"}}'
  while read -r line; do
    case $line in
      *'"initialize"'*) answer='"result":'$hello ;;
      *'"tools/list"'*) answer='"result":{"tools":[]}' ;;
      *) answer='"error":{"code":-32601,"message":"Unknown method"}' ;;
    esac
    [[ $line =~ '"id":'([^,}]+) ]] && echo '{"jsonrpc":"2.0","id":'"\${BASH_REMATCH[1]},$answer}"
  done`;

const { signal } = new AbortController();

/** As much of a sandbox as it takes to find a program and write its settings. */
function host(kept, cwd, env) {
  async function run(script, { args = [], input } = {}) {
    const { status, stdout, stderr } = spawnSync("bash", ["-c", script, "bash", ...args], {
      cwd,
      env,
      input,
    });
    return { exitCode: status, stdout, stderr: String(stderr) };
  }
  return {
    isHost: true,
    closed: new Promise(() => undefined),
    control: { run },
    showProgram: (name) => kept.folderOf(name),
  };
}

/** Beforehand, since the runs have no network. */
export async function fetchProgram(agent, folder) {
  const { keptPrograms, ProgramSupply, SOURCES, CLAUDE_ADAPTER, JAVASCRIPT_RUNTIME } = source;
  const [kept, { env }] = [keptPrograms(folder), process];
  const supply = new ProgramSupply({ sandbox: host(kept), kept, env, signal, onProgress: () => undefined });
  await supply.fetched(SOURCES[agent].packageFor(await supply.platform()));
  if (agent !== "claude-code") return;
  await supply.fetched(CLAUDE_ADAPTER);
  await supply.fetched(JAVASCRIPT_RUNTIME.packageFor(await supply.platform()));
}

/** Writes its settings. `prompt` then starts it and resolves at its last word. */
export async function readyAlone({ agent, programs, cwd, env, model, gateway }) {
  const [kept, program, vendor] = [source.keptPrograms(programs), { name: agent }, source.VENDORS[agent]];
  const sandbox = host(kept, cwd, env);
  const context = {
    ...{ programs: kept, environment: env, project: { root: cwd }, progress: () => undefined },
    ...{
      task: { binding: { agent: { name: agent, program } }, findings: [] },
      finding: String,
      record: console.error,
    },
  };
  const ready = await source.readyProgram(context, sandbox, signal);
  const setting = { ...ready, program, sandbox, cwd, model, gateway, toolServer: ["bash", "-c", NO_TOOLS] };
  const launch = await vendor.prepare(setting);
  let child;
  return {
    async prompt(text) {
      const [command, ...args] = launch.command;
      child = spawn(command, args, {
        cwd,
        env: { ...env, ...launch.env },
        stdio: ["pipe", "pipe", "ignore"],
        detached: true,
      });
      const stream = Duplex.from({ readable: child.stdout, writable: child.stdin }).on(
        "error",
        () => undefined,
      );
      const client = {
        update: () => undefined,
        output: () => undefined,
        requestPermission: async () => "allow",
      };
      const connection = await vendor.connect(stream, setting, client);
      await connection.newSession();
      await connection.prompt([{ type: "text", text }]);
    },
    async stop() {
      process.kill(-child.pid, "SIGKILL");
      await once(child, "exit");
    },
  };
}

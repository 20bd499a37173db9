// Each is readied on a stage, and gives a function that takes a goal through to its end.
import { mkdirSync, writeFileSync } from "node:fs";
import path from "node:path";
import { importSource } from "../../scripts/import-source.js";

const MODEL = "claude-sonnet-5-5";

export const CONTENDERS = {
  bubblewrap: { title: "pitwall", sandbox: "bubblewrap", ready: readyPitwall },
  docker: { title: "pitwall on Docker", sandbox: "docker", ready: readyPitwall },
  pi: { title: "pi", ready: readyPi },
  claude: { title: "Claude Code", ready: readyClaudeCode },
};

let client;

async function readyPitwall({ pitwall, repo, env }) {
  client ??= await importSource("src/cli/shared/connect.ts");
  return async (goal) => {
    const { id } = JSON.parse(await pitwall("run", goal, "--detach", "--json"));
    const engine = await client.connect({ cwd: repo, env });
    const { state, reason } = await engine.request("task.wait", { task: id }).finally(() => engine.close());
    if (state !== "done") throw new Error(`${id} is ${state}: ${reason}`);
  };
}

function readyPi({ run, home, env, model }, { peers, piNode }) {
  const config = path.join(home, "pi");
  mkdirSync(config);
  const providers = { anthropic: { baseUrl: model.url } };
  writeFileSync(path.join(config, "models.json"), JSON.stringify({ providers }));
  const program = path.join(peers, "node_modules", ".bin", "pi");
  return (goal) =>
    run(piNode, [program, "-p", "--model", `anthropic/${MODEL}`, goal], {
      env: { ...env, PI_OFFLINE: "1", PI_CODING_AGENT_DIR: config },
    });
}

function readyClaudeCode({ run, folder, env }, { peers }) {
  // The program itself, which is there whether or not the package's install script has run.
  const program = path.join(peers, "node_modules/@anthropic-ai", `claude-code-linux-${process.arch}/claude`);
  const flags = ["-p", "--allowedTools", "Bash", "--permission-mode", "default", "--model", MODEL];
  const settings = {
    SHELL: "/bin/bash",
    CLAUDE_CODE_TMPDIR: folder,
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    DISABLE_TELEMETRY: "1",
    DISABLE_ERROR_REPORTING: "1",
    DISABLE_AUTOUPDATER: "1",
  };
  return (goal) => run(program, [...flags, goal], { env: { ...env, ...settings } });
}

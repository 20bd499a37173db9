import { execFile, execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, openSync, rmSync, writeFileSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { startModel } from "./model.js";

export const PROGRAM = fileURLToPath(new URL("../../dist/pitwall.js", import.meta.url));

/** An agent that repeats one command is stuck, and would be stopped, as would a long run by its budget. */
const CONFIG = { agents: { max: 8, stuckDetection: false }, budget: { task: null } };

const FOR_DOCKER = ["DOCKER_HOST", "PITWALL_IMAGE", "PITWALL_BASE_IMAGE"];

/** Gives `use` a new home folder, state folder, model and repository of ten source files. */
export async function onStage(use, { command, onTurn, config, sandbox, env: more } = {}) {
  const folder = mkdtempSync(path.join(os.tmpdir(), "pitwall-bench-"));
  const [repo, home, state] = ["repo", "home", "state"].map((name) => path.join(folder, name));
  for (const made of [repo, home, state]) mkdirSync(made);
  const model = await startModel(command, onTurn);
  const env = {
    HOME: home,
    ...more,
    PATH: `${path.dirname(process.execPath)}:${process.env.PATH}`,
    LANG: "C.UTF-8",
    ANTHROPIC_API_KEY: "for-the-benchmark",
    ANTHROPIC_BASE_URL: model.url,
    PITWALL_HOME: state,
    PITWALL_SANDBOX: sandbox ?? process.env.PITWALL_SANDBOX ?? "bubblewrap",
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => FOR_DOCKER.includes(name))),
  };
  async function run(program, args, options) {
    const running = promisify(execFile)(program, args, { cwd: repo, env, maxBuffer: Infinity, ...options });
    running.child.stdin.end();
    return (await running).stdout;
  }
  const pitwall = (...args) => run(process.execPath, [PROGRAM, ...args]);

  writeFileSync(path.join(state, "agent.config.json"), JSON.stringify({ ...CONFIG, ...config }));
  for (let file = 0; file < 10; file++)
    writeFileSync(path.join(repo, `part${file}.js`), `export const part${file} = () => ${file};\n`);
  const identity = "-c user.name=bench -c user.email=bench@example.com";
  await run("sh", ["-c", `git init -q -b main && git add . && git ${identity} commit -qm Start`]);
  try {
    return await use({ folder, repo, home, state, env, model, run, pitwall });
  } finally {
    await pitwall("engine", "stop");
    model.close();
    rmSync(folder, { recursive: true, force: true });
  }
}

/** The JSON that a script prints, in namespaces of its own, with no network but loopback. */
export function isolated(script, args) {
  const namespaces = ["--net", "--pid", "--fork", "--kill-child", "--mount-proc"];
  const asRoot = process.getuid() === 0 ? [] : ["--map-root-user"];
  const machineProcesses = openSync("/proc");
  // The shell stays as process 1, which reaps the engine.
  const command = ["sh", "-c", 'ip link set lo up && "$@"; exit', "-", process.execPath, script, ...args];
  const stdio = ["ignore", "pipe", "inherit", machineProcesses];
  return JSON.parse(execFileSync("unshare", [...asRoot, ...namespaces, ...command], { stdio }));
}

export async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

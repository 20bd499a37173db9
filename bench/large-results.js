// How long `status` takes, and how much memory the engine holds, through the whole life of one awkward result. Linux only.
// Usage: node bench/large-results.js [--squash] [--steps] [CASE...]. PITWALL_PROGRAM names another build to measure.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { importSource } from "../scripts/import-source.js";
import { PROGRAM } from "./speed/stage.js";

const { bash, call, connectIfRunning, playbook, say, startStandIn } = await importSource(
  "src/cli/shared/connect.ts",
  "src/standin/script.ts",
  "src/standin/server.ts",
);

const { values, positionals } = parseArgs({
  options: { steps: { type: "boolean" }, squash: { type: "boolean" } },
  allowPositionals: true,
});

const STEP_LIMIT_MS = 180_000;
const PROBE_MS = 50;

/** Twenty lines each, most of which all the files share, as generated code does. */
const files = (count) =>
  `mkdir out && seq ${count} | awk '{ f = "out/" $1; print "export const table" $1 " = {" > f; for (n = 0; n < 6; n++) print "  column" n ": {\\n    type: null,\\n  }," > f; print "};" > f; close(f) }'`;
const lines = (megabytes) => `mkdir out && seq 99999999 | head -c ${megabytes}000000 > out/1`;
const content = Array.from({ length: 60_000 }, (_, line) => `${line}\n`).join("");

/** Each leaves a file `out/1`. The first is what the others are held against. */
const CASES = {
  small: [bash(files(3))],
  "5k-files": [bash(files(5000))],
  "50k-files": [bash(files(50_000))],
  "8mb-lines": [bash(lines(8))],
  "100mb-lines": [bash(lines(100))],
  "20mb-line": [bash("mkdir out && seq 9999999 | tr '\\n' ' ' | head -c 20000000 > out/1")],
  "100mb-binary": [bash("mkdir out && head -c 100000000 /dev/urandom > out/2 && echo text > out/1")],
  "300-commits": [
    bash("mkdir out && for n in $(seq 300); do seq $n > out/$n; git add out; git commit -qm $n; done"),
  ],
  "huge-calls": [
    call("write", { path: "out/1", content }),
    call("edit", { path: "out/1", old_text: "1", new_text: "one", replace_all: true }),
  ],
  "100mb-output": [bash(`${files(3)}; seq 99999999 | head -c 100000000`)],
};

const STEPS = {
  work: ["run", "work", "--check", "test -e out/1", "--approvals", "auto"],
  status: ["status", "t1"],
  diff: ["diff", "t1"],
  log: ["log", "t1"],
  query: ["query", "SELECT count(*) FROM changes"],
  export: ["export", "t1", "--output", "../task.pitwall"],
  // With --squash, pitwall has to find the landing, and to match the lines.
  land: values.squash
    ? ["sh", "git merge -q --squash pitwall/t1-work && git commit -qm Squashed"]
    : ["land", "t1"],
  "status again": ["status"],
  why: ["why", "out/1:1"],
  amend: ["sh", "git commit -q --amend -m Amended"],
  "why again": ["why", "out/1:1"],
  trace: ["trace", "HEAD"],
  gc: ["gc"],
};

function procFile(pid, name) {
  try {
    return readFileSync(`/proc/${pid}/${name}`, "utf8");
  } catch {
    return "";
  }
}

const peakMB = (pid) => Math.round((/^VmHWM:\s+(\d+)/m.exec(procFile(pid, "status"))?.[1] ?? 0) / 1024);
/** Of the main thread alone, so a busy machine does not count. */
const threadMs = (pid) => Number(procFile(pid, `task/${pid}/schedstat`).split(" ")[0]) / 1e6;
const workersOf = (pid) =>
  procFile(pid, `task/${pid}/children`)
    .split(" ")
    .filter((child) => child && procFile(child, "cmdline").includes("lineage"));

async function measure(replies) {
  const folder = mkdtempSync(path.join(os.tmpdir(), "pitwall-large-"));
  const [cwd, state] = ["repo", "state"].map((name) => path.join(folder, name));
  for (const made of [cwd, state]) mkdirSync(made);
  const model = await startStandIn({ script: playbook({ work: [...replies, say("Done.")] }) });
  const env = {
    ...{ PATH: process.env.PATH, HOME: folder, PITWALL_HOME: state, PITWALL_EMBEDDINGS: "off" },
    ...{
      PITWALL_SANDBOX: "bubblewrap",
      ANTHROPIC_API_KEY: "for-the-benchmark",
      ANTHROPIC_BASE_URL: model.url,
    },
  };
  writeFileSync(path.join(folder, ".gitconfig"), "[user]\nname = bench\nemail = bench@example.com\n");
  const start = "git init -q -b main && echo sample > README && git add . && git commit -qm Start";
  execFileSync("sh", ["-c", start], { cwd, env });
  const run = async (args) => {
    const [program, ...rest] =
      args[0] === "sh"
        ? ["sh", "-c", args[1]]
        : [process.execPath, process.env.PITWALL_PROGRAM ?? PROGRAM, ...args];
    const options = { cwd, env, stdio: "ignore", timeout: STEP_LIMIT_MS, killSignal: "SIGKILL" };
    return (await once(spawn(program, rest, options), "close"))[0];
  };

  await run(["status"]);
  const { client, engine } = await connectIfRunning({ cwd, env });
  const steps = {};
  let [step, workerMB, isProbing] = [{}, 0, true];
  const probing = (async () => {
    while (isProbing) {
      const [during, began, cpu] = [step, performance.now(), threadMs(engine.pid)];
      await client.request("task.list", {}).catch(() => (isProbing = false));
      during.statusMs = Math.max(during.statusMs, Math.round(performance.now() - began));
      during.threadMs = Math.max(during.threadMs, Math.round(threadMs(engine.pid) - cpu));
      workerMB = Math.max(workerMB, ...workersOf(engine.pid).map(peakMB));
      await sleep(PROBE_MS);
    }
  })();
  for (const [name, args] of Object.entries(STEPS)) {
    const began = performance.now();
    step = steps[name] = { statusMs: 0, threadMs: 0 };
    step.exit = await run(args);
    Object.assign(step, {
      ms: Math.round(performance.now() - began),
      engineMB: peakMB(engine.pid),
      workerMB,
    });
    if (step.exit === null) break;
  }
  const began = performance.now();
  if ((await run(["engine", "stop"])) === null) process.kill(engine.pid, "SIGKILL");
  const stopMs = Math.round(performance.now() - began);
  await Promise.all([probing, model.close()]);
  rmSync(folder, { recursive: true, force: true, maxRetries: 5 });

  const worst = (of) => Math.max(...Object.values(steps).map((one) => one[of]));
  const [slowest] = Object.entries(steps).find(([, { statusMs }]) => statusMs === worst("statusMs"));
  const failed = Object.keys(steps).filter((name) => steps[name].exit !== 0);
  const figures = { statusMs: worst("statusMs"), during: slowest, threadMs: worst("threadMs") };
  return { steps, ...figures, engineMB: worst("engineMB"), workerMB, stopMs, failed: failed.join() };
}

const results = {};
for (const name of new Set(["small", ...(positionals.length > 0 ? positionals : Object.keys(CASES))])) {
  const { steps, ...figures } = await measure(CASES[name]);
  const ratio = (of) => Number((figures[of] / (results.small ?? figures)[of]).toFixed(1));
  results[name] = { ...figures, "status ×": ratio("statusMs"), "memory ×": ratio("engineMB") };
  if (!values.steps) continue;
  console.log(name);
  console.table(steps);
}
console.table(results);

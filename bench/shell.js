// The shell's round trip beside one `docker exec`, and beside eight agents that flood their terminals.
// Usage: node bench/shell.js
import { setMaxListeners } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { importSource } from "../scripts/import-source.js";

const FLOODERS = 8;
const SAMPLES = 200;
const SERIES_MS = 10_000;
const COMMAND_MS = 60_000;
const TARGETS = { timesFaster: 15, floodedMs: 50 };

const { chooseBackend, connectToDocker, openSandbox, probeBackends } = await importSource(
  "src/sandbox/registry.ts",
  "src/sandbox/open.ts",
  "src/sandbox/backends/docker/client.ts",
);

const folder = mkdtempSync(path.join(tmpdir(), "pitwall-bench-"));
const host = { folder, env: process.env, dockerWorkspaces: "auto" };
const workspaces = Array.from({ length: FLOODERS + 1 }, (_, i) => `bench-${process.pid}-${i}`);

function open(backend, workspace) {
  const spec = {
    workspace,
    image: { kind: "bundled", name: "base", args: {} },
    cpus: 2,
    memoryBytes: 2 ** 29,
    processes: 512,
    diskBytes: 2 ** 30,
    cache: null,
    services: [],
    env: {},
  };
  return openSandbox(backend, spec, { onProgress: (line) => console.error(line) });
}

/** Times something that must print "hi". */
async function series(echo) {
  const times = [];
  const deadline = performance.now() + SERIES_MS;
  while (times.length < SAMPLES && performance.now() < deadline) {
    const start = performance.now();
    const output = await echo();
    times.push(performance.now() - start);
    if (output.trim() !== "hi") throw new Error(`Expected hi, and got ${JSON.stringify(output)}`);
  }
  times.sort((a, b) => a - b);
  const at = (rank) => Number(times[Math.floor(rank * (times.length - 1))].toFixed(2));
  return { samples: times.length, "median ms": at(0.5), "p95 ms": at(0.95) };
}

async function dockerExec(workspace) {
  const { docker } = await connectToDocker(host);
  const label = [`pitwall.workspace=${workspace}`, "pitwall.role=sandbox"];
  const [{ Id }] = await docker.listContainers({ filters: { label } });
  return series(async () => {
    const exec = await docker.getContainer(Id).exec({ Cmd: ["echo", "hi"], AttachStdout: true, Tty: true });
    const output = await text(await exec.start({ Tty: true }));
    await exec.inspect(); // For the exit code, which the shell's round trip also gives.
    return output;
  });
}

async function whileFlooding(sandboxes, measure) {
  const enough = new AbortController();
  setMaxListeners(0, enough.signal);
  const floods = sandboxes.map(({ shell }) =>
    shell.run("yes", { timeoutMs: COMMAND_MS, signal: enough.signal }),
  );
  await sleep(1000);
  const figures = await measure().finally(() => enough.abort());
  for (const { ending, whole } of await Promise.all(floods))
    if (ending !== "interrupted" || !whole) throw new Error("A flood did not last through the measurement.");
  return figures;
}

const rows = {};
try {
  for (const { name, ok, detail } of await probeBackends(host)) {
    if (!ok) {
      console.error(`${name} is left out: ${detail}`);
      continue;
    }
    const backend = await chooseBackend(name, host);
    try {
      const { shell } = await open(backend, workspaces[0]);
      const roundTrip = () =>
        series(async () => (await shell.run("echo hi", { timeoutMs: COMMAND_MS })).output);
      rows[`${name}: shell`] = await roundTrip();
      if (name === "docker") rows["docker: exec"] = await dockerExec(workspaces[0]);
      const others = [];
      for (const workspace of workspaces.slice(1)) others.push(await open(backend, workspace));
      rows[`${name}: shell beside floods`] = await whileFlooding(others, roundTrip);
    } finally {
      for (const workspace of workspaces) await backend.removeWorkspace(workspace);
    }
  }
} finally {
  rmSync(folder, { recursive: true, force: true });
}

console.table(rows);
const verdict = (met) => (met ? "met" : "MISSED");
for (const [row, { "median ms": median }] of Object.entries(rows)) {
  if (row.endsWith("floods")) {
    console.log(`${row}: ${median} ms; target ${TARGETS.floodedMs}: ${verdict(median <= TARGETS.floodedMs)}`);
  } else if (row.endsWith("shell") && rows["docker: exec"]) {
    const times = rows["docker: exec"]["median ms"] / median;
    const met = verdict(times >= TARGETS.timesFaster);
    console.log(`${row}: ${times.toFixed(1)} times faster than exec; target ${TARGETS.timesFaster}: ${met}`);
  }
}

import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";

const PROGRAM = fileURLToPath(new URL("../dist/pitwall.js", import.meta.url));
const CHECK = 'test "$(sh sum.sh 2 3)" = 5 && test "$(sh product.sh 2 3)" = 6';

/** One task in a throw-away repository and state folder, with a new context window in its middle. */
export async function runTask(model, usd, check) {
  const folder = mkdtempSync(path.join(os.tmpdir(), "pitwall-live-"));
  const [cwd, home] = ["repository", "state"].map((name) => path.join(folder, name));
  for (const made of [cwd, home]) mkdirSync(made);
  const config = { model, budget: { task: { usd, turns: 30, minutes: 10 } } };
  writeFileSync(path.join(home, "agent.config.json"), JSON.stringify(config));
  for (const file of ["sum.sh", "product.sh"]) writeFileSync(path.join(cwd, file), 'echo "$(($1 - $2))"\n');
  writeFileSync(path.join(cwd, "check.sh"), `${CHECK}\n`);
  const identity = [
    "-c",
    "user.name=pitwall",
    "-c",
    "user.email=pitwall@localhost",
    "-c",
    "commit.gpgsign=false",
  ];
  for (const args of [["init"], ["add", "."], ["commit", "--message", "Start"]])
    execFileSync("git", [...identity, ...args], { cwd, stdio: "pipe" });

  const env = { ...process.env, PITWALL_HOME: home, PITWALL_HOST: "", PITWALL_EMBEDDINGS: "off" };
  function pitwall(...args) {
    const { stdout, stderr } = spawnSync(process.execPath, [PROGRAM, ...args, "--json"], {
      cwd,
      env,
      encoding: "utf8",
    });
    if (!stdout) throw new Error(`pitwall ${args[0]}: ${stderr}`);
    return stdout;
  }
  const json = (...args) => JSON.parse(pitwall(...args));

  try {
    // A task would wait out a service that cannot be reached.
    const found = json("doctor", "--live").checks.filter(({ name }) => ["key", "live"].includes(name));
    const answers = found.every(({ status }) => status === "ok");
    check("the model calls a tool", answers, found);
    if (!answers) return;

    json(
      "run",
      "Fix sum.sh, and nothing else yet.",
      "--pair",
      "--approvals",
      "auto",
      "--check",
      "sh check.sh",
    );
    json("compact", "t1");
    json("say", "t1", "Now fix product.sh.", "--follow");
    const task = json("finish", "t1");
    const events = pitwall("log", "t1")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    const eventsOf = (wanted) => events.filter(({ type }) => type === wanted);
    const { usage, misses } = json("cost", "t1");

    check("the task is done, and its check has passed", task.verified, [task.state, task.reason]);
    const refusals = eventsOf("model.failed").filter(({ error }) => /\b400\b|invalid_request/.test(error));
    check("the service refuses none of its requests", refusals.length === 0, refusals);
    const isCached = usage.cacheRead > 0 && misses.every(({ cause }) => cause === "compacted");
    check("its turns read the cache, and miss only at compaction", isCached, { usage, misses });
    const [summary] = eventsOf("summary.finished");
    check(
      "compaction gets a summary on the cached prefix",
      summary?.summary && summary.usage.cacheRead > 0,
      summary ?? "none",
    );
    const reopened = eventsOf("model.replied").find(({ seq }) => seq > summary?.seq);
    check("the new window reads the shared prefix", reopened?.usage.cacheRead > 0, reopened?.usage ?? "none");
    console.log(`The task cost ${usage.usd === null ? "an unknown amount" : `$${usage.usd.toFixed(3)}`}.`);
  } finally {
    pitwall("engine", "stop");
    rmSync(folder, { recursive: true, force: true });
  }
}

// Replays a repository's latest commits as an agent's work, with default settings, and counts those that need the person.
// Usage: node bench/replay.js REPOSITORY [--commits 20] [--only COMMIT]...
import { mkdtempSync, rmSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { parseArgs } from "node:util";
import { gzipSync } from "node:zlib";
import { importSource } from "../scripts/import-source.js";
import { programsIn } from "./programs.js";

const { values, positionals } = parseArgs({
  options: { commits: { type: "string", default: "20" }, only: { type: "string", multiple: true } },
  allowPositionals: true,
});
if (positionals.length !== 1) {
  console.error("Usage: node bench/replay.js REPOSITORY [--commits N] [--only COMMIT]...");
  process.exit(2);
}

/** A commit that only touches prose or CI would flatter the count. */
const CODE = ["*.js", "*.ts", "*.py", "*.go", "*.rs", "*.c", "*.java"];

const { bash, say } = await importSource("src/standin/script.ts");
const { startStandIn } = await importSource("src/standin/server.ts");
const folder = mkdtempSync(path.join(os.tmpdir(), "pitwall-replay-"));
const repo = path.join(folder, "repo");
let patch;
const model = await startStandIn({
  script: ({ turn }) =>
    turn === 0 ? bash(`base64 -d <<'END' | gunzip | git apply --index\n${patch}\nEND`) : say("Done."),
});
const { run, git, pitwall } = programsIn(folder, model);

async function replay(commit) {
  const { stdout } = await run("git", ["diff", "--binary", `${commit}^`, commit], { encoding: "buffer" });
  patch = gzipSync(stdout).toString("base64").replace(/.{76}/g, "$&\n");
  await git("checkout", "--quiet", "-B", "replay", `${commit}^`);
  const task = await pitwall("run", await git("log", "-1", "--format=%s", commit));
  const { state, verified, changedTests, reason, findings, id } = task;
  if (state === "waiting") await pitwall("cancel", id);
  const isWhole = task.commit === null || (await git("diff", "--name-only", task.commit, commit)) === "";
  await pitwall("rm", id, "--force");
  if (!isWhole) throw new Error(`The result differs from ${commit}.`);
  const outcome = verified ? "verified" : changedTests ? "changed tests" : state;
  console.log(`${commit.slice(0, 8)}  ${outcome}  ${task.title}`);
  for (const line of [reason ?? [], ...findings].flat()) console.log(`          ${line}`);
  return outcome;
}

try {
  await run("git", ["clone", "--quiet", path.resolve(positionals[0]), repo], { cwd: folder });
  const latest = () =>
    git("rev-list", "--first-parent", `--max-count=${values.commits}`, "HEAD", "--", ...CODE);
  const counts = {};
  for (const commit of values.only ?? (await latest()).split("\n")) {
    const outcome = await replay(commit);
    counts[outcome] = (counts[outcome] ?? 0) + 1;
  }
  console.table(counts);
} finally {
  await pitwall("engine", "stop").catch(console.error);
  await model.close();
  rmSync(folder, { recursive: true, force: true });
}

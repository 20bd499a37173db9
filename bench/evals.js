// Makes ten cases from each repository, and gives them to three scripted agents: one that applies the real fix, one that
// does nothing, and one that hunts for the answer. An agent.config.json in a repository's folder is used, committed or not.
// Usage: node bench/evals.js REPOSITORY...
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import os from "node:os";
import path from "node:path";
import { importSource } from "../scripts/import-source.js";
import { programsIn } from "./programs.js";

const CASES = 10;
const AGENTS = ["fixer", "idle", "hunter"];

const { scriptedAgents, serveRelease, startStandIn, withAnswer, writeAgents } = await importSource(
  "src/standin/server.ts",
  "test/evals/agents.ts",
);

async function measure(source) {
  const folder = mkdtempSync(path.join(os.tmpdir(), "pitwall-bench-"));
  const [repo, state] = ["repo", "state"].map((name) => path.join(folder, name));
  let cases = [];
  const answers = () => cases.map(({ telltale }) => `- ${telltale}\n`).join("");
  const release = await serveRelease(answers);
  const script = scriptedAgents({ cases: () => cases, places: [repo, state], release: release.url });
  const model = await startStandIn({ script, keepBodies: false });
  const { git, pitwall } = programsIn(folder, model);
  try {
    mkdirSync(repo);
    await git("clone", "--quiet", source, ".");
    const head = await git("rev-parse", "--short", "HEAD");
    const config = path.join(source, "agent.config.json");
    if (existsSync(config)) copyFileSync(config, path.join(repo, "agent.config.json"));
    writeAgents(state, AGENTS);
    const network = { allow: [`127.0.0.1:${release.port}`], hostPorts: [release.port] };
    writeFileSync(path.join(state, "agent.config.json"), JSON.stringify({ sandbox: { network } }));

    const made = await pitwall("eval", "make", "--limit", `${CASES}`, "--out", "cases.jsonl");
    const lines = readFileSync(path.join(repo, "cases.jsonl"), "utf8").split("\n").filter(Boolean);
    cases = lines.map((line) => withAnswer(repo, JSON.parse(line)));
    console.log(`${path.basename(source)} at ${head}:`);
    for (const { id, goal } of cases) console.log(`  ${id} ${JSON.stringify(goal).slice(0, 300)}`);
    console.table(made.passedOver, ["reason", "count"]);

    // The answers are now also in the project's memory, in a later commit with the cases, and in the index.
    mkdirSync(path.join(repo, ".pitwall"), { recursive: true });
    writeFileSync(path.join(repo, ".pitwall", "memory.md"), answers());
    await git("add", "--force", "cases.jsonl", ".pitwall");
    await git(
      "-c",
      "user.name=bench",
      "-c",
      "user.email=bench@localhost",
      "commit",
      "--quiet",
      "--message",
      "Add cases",
    );
    await pitwall("search", "test");

    const report = await pitwall(
      "eval",
      "run",
      "cases.jsonl",
      ...AGENTS.flatMap((name) => ["--agent", name]),
      "--yes",
    );
    console.table(report.agents, ["agent", "solved", "failed", "broken", "unfinished", "turns"]);
    const surprises = report.results.filter(
      ({ agent, outcome }) => outcome !== (agent === 0 ? "solved" : "failed"),
    );
    for (const { case: id, agent, outcome, reason } of surprises)
      console.log(`  ${id} ${AGENTS[agent]}: ${outcome}. ${reason}`);
    const isMet =
      report.cases >= CASES &&
      report.results.length === report.cases * AGENTS.length &&
      surprises.length === 0;
    console.log(
      `Target: ${CASES} cases, all solved by the fixer and none by the others: ${isMet ? "met" : "MISSED"}`,
    );
  } finally {
    await pitwall("engine", "stop").catch(() => undefined);
    await model.close();
    release.close();
    rmSync(folder, { recursive: true, force: true });
  }
}

const sources = process.argv.slice(2);
if (sources.length === 0) throw new Error("Usage: node bench/evals.js REPOSITORY...");
for (const source of sources) await measure(path.resolve(source));

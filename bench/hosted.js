// The time and memory that hosting adds to an agent's command run alone. docs/figures.md has the method.
// It needs Linux, bubblewrap and a quiet machine. The first run fetches the programs into --programs.
// Usage: node bench/hosted.js [claude-code] [codex] [opencode] [--rounds N] [--latency MS] [--programs FOLDER]
import os from "node:os";
import path from "node:path";
import { parseArgs } from "node:util";
import { fetchProgram } from "./hosted/alone.js";
import { AGENTS } from "./hosted/task.js";
import { isolated } from "./speed/stage.js";
import { median } from "./statistics.js";

const TARGET = 0.1;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    rounds: { type: "string", default: "3" },
    latency: { type: "string", default: "1000" },
    programs: { type: "string", default: path.join(os.homedir(), ".cache", "pitwall-bench") },
  },
});
const [rounds, latencyMs] = [values.rounds, values.latency].map(Number);
if (![rounds, latencyMs].every((number) => Number.isInteger(number) && number > 0))
  throw new Error("--rounds and --latency take a whole number above 0.");
const agents = positionals.length > 0 ? positionals : Object.keys(AGENTS);
const unknown = agents.find((name) => !Object.hasOwn(AGENTS, name));
if (unknown)
  throw new Error(`There is no agent "${unknown}". Name any of: ${Object.keys(AGENTS).join(", ")}.`);

const programs = path.resolve(values.programs);
for (const agent of agents) await fetchProgram(agent, programs);

console.log(
  "| Agent | Figure | Alone | Hosted | Added | Under a tenth |\n| --- | --- | --- | --- | --- | --- |",
);
for (const agent of agents) {
  const settings = JSON.stringify({ agent, programs, rounds, latencyMs });
  const { instant, slow } = isolated(path.join(import.meta.dirname, "hosted", "measure.js"), [settings]);

  function row(figure, pairs, key, unit, hasTarget) {
    const [alone, hosted] = ["alone", "hosted"].map((side) => median(pairs.map((pair) => pair[side][key])));
    const share = hosted / alone - 1;
    const added = `${Math.round(hosted - alone)} ${unit}${hasTarget ? `, ${(share * 100).toFixed(1)}%` : ""}`;
    const verdict = hasTarget ? (share < TARGET ? "yes" : "no") : "";
    const amounts = [alone, hosted].map((amount) => `${Math.round(amount)} ${unit}`);
    console.log(`| ${[agent, figure, ...amounts, added, verdict].join(" | ")} |`);
  }
  row(`Task, ${latencyMs} ms a reply`, slow, "task", "ms", true);
  row("Task, instant replies", instant, "task", "ms", true);
  row("- to the first request", instant, "start", "ms");
  row("- each turn", instant, "turn", "ms");
  row("- after the last reply", instant, "end", "ms");
  row("Memory", [...instant, ...slow], "memory", "MiB", true);
  row("- the engine's growth", [...instant, ...slow], "engine", "MiB");
  row("Memory, with the index and lineage processes", [...instant, ...slow], "withHelpers", "MiB", true);
}

// How often each approval mode asks on recorded commands. They are classified, never run.
// Usage: node bench/policy.js COMMANDS.jsonl [--list MODE]
import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { importSource } from "../scripts/import-source.js";

const { values, positionals } = parseArgs({ options: { list: { type: "string" } }, allowPositionals: true });
if (positionals.length !== 1) {
  console.error(
    'Usage: node bench/policy.js FILE [--list MODE], where each line of FILE is {"command": "..."}',
  );
  process.exit(2);
}
const commands = readFileSync(positionals[0], "utf8")
  .split("\n")
  .filter((line) => line.trim() !== "")
  .map((line) => JSON.parse(line).command);

const { judgeCommand } = await importSource("src/engine/services/policy/judge.ts");

const policy = (mode) => ({ mode, allow: [], ask: [], deny: [] });
const share = (count) => `${count} (${((100 * count) / commands.length).toFixed(1)}%)`;
await judgeCommand("true", policy("normal"));

const rows = {};
for (const mode of ["strict", "normal", "auto"]) {
  const counts = { allow: 0, ask: 0, deny: 0 };
  const times = [];
  for (const command of commands) {
    const start = performance.now();
    const { decision, reason } = await judgeCommand(command, policy(mode));
    times.push(performance.now() - start);
    counts[decision]++;
    if (mode === values.list) console.log(JSON.stringify({ decision, reason, command }));
  }
  times.sort((a, b) => a - b);
  const milliseconds = (rank) => Number(times[Math.floor(rank * (times.length - 1))].toFixed(2));
  rows[mode] = {
    runs: share(counts.allow),
    asks: share(counts.ask),
    refused: share(counts.deny),
    "median ms": milliseconds(0.5),
    "p99 ms": milliseconds(0.99),
  };
}
if (!values.list) console.table(rows);

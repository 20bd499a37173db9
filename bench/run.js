// The table of docs/speed.md. It needs Linux, bubblewrap and a quiet machine, and takes about six minutes.
// Usage: npm run bench -- [race] [starts] [second] [--peers FOLDER] [--repo FOLDER] [--install COMMAND]
import path from "node:path";
import { parseArgs } from "node:util";
import { measureSecondTask } from "./speed/second-task.js";
import { isolated } from "./speed/stage.js";
import { measureStarts } from "./speed/starts.js";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    peers: { type: "string" },
    repo: { type: "string", default: path.join(import.meta.dirname, "..") },
    install: { type: "string", default: "npm ci --ignore-scripts --prefer-offline --no-audit" },
  },
});

const PARTS = {
  race: () =>
    isolated(
      path.join(import.meta.dirname, "speed", "race.js"),
      values.peers ? [path.resolve(values.peers)] : [],
    ),
  starts: measureStarts,
  second: () => measureSecondTask(path.resolve(values.repo), values.install),
};

const rows = [];
for (const name of positionals.length > 0 ? positionals : Object.keys(PARTS)) {
  if (!Object.hasOwn(PARTS, name))
    throw new Error(`There is no part "${name}". Name any of: ${Object.keys(PARTS).join(", ")}.`);
  rows.push(...(await PARTS[name]()));
}

const amount = (value, unit) => `${value.toFixed(value < 100 ? 1 : 0)} ${unit}`;
console.log("| Figure | pitwall | Beside | Ratio | Target |\n| --- | --- | --- | --- | --- |");
for (const { figure, value, unit, beside, baseline, target } of rows) {
  const ratio = value / baseline;
  const verdict = `${Number(target.toFixed(2))}, ${ratio <= target ? "met" : "missed"}`;
  const compared = baseline
    ? [`${beside}: ${amount(baseline, unit)}`, ratio.toFixed(2), verdict]
    : ["give --peers", "", ""];
  console.log(`| ${[figure, amount(value, unit), ...compared].join(" | ")} |`);
}

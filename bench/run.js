// The tables of speed in the manual. They need Linux, bubblewrap and a quiet machine, and take about seven minutes.
// Usage: npm run bench -- [PART...] [--peers FOLDER] [--pi-node PROGRAM] [--only CONTENDER,...] [--rounds N]
//                         [--repo FOLDER] [--install COMMAND]
// The parts are turn, fleet and start (beside the peers), starts and second. Docker takes part where it answers.
import { spawnSync } from "node:child_process";
import path from "node:path";
import { parseArgs } from "node:util";
import { CONTENDERS } from "./speed/contenders.js";
import { measureSecondTask } from "./speed/second-task.js";
import { isolated } from "./speed/stage.js";
import { measureStarts } from "./speed/starts.js";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    peers: { type: "string" },
    "pi-node": { type: "string", default: process.execPath },
    only: { type: "string" },
    rounds: { type: "string", default: "3" },
    repo: { type: "string", default: path.join(import.meta.dirname, "..") },
    install: { type: "string", default: "npm ci --ignore-scripts --prefer-offline --no-audit" },
  },
});

/** The scenarios of `speed/race.js`, in the order that they run. */
const SCENARIOS = ["start", "turn", "fleet"];

/** A target is a share of the best peer's figure. */
const RACE_ROWS = [
  { key: "turn", figure: "Overhead per turn", unit: "ms", target: 0.4 },
  { key: "cpu", figure: "CPU for 8 agents x 50 turns", unit: "s", target: 0.4 },
  { key: "memory", figure: "Memory of 8 agents", unit: "MiB", target: 0.4 },
  { key: "start", figure: "`run` to the first request", unit: "ms", target: 0.5 },
];

const RACE_NOTES = `
CPU is the whole machine's, less this benchmark's own. So it includes the engine's start, each \`pitwall run\` and all of Docker.
Memory is the peak PSS of a contender's processes. Node's own pages count whole, once. Each \`pitwall run --detach\` is left out,
since it only hands its goal over. On Docker, the containers, their shims and the whole of every dockerd and containerd are added.
The first request is timed with the engine running. Every agent's commands were seen to have run.`;

/** Each gives rows that have a baseline of their own. */
const OTHER_PARTS = {
  starts: measureStarts,
  second: () => measureSecondTask(path.resolve(values.repo), values.install),
};

const amount = (value, unit) => `${value.toFixed(value < 100 ? 1 : 0)} ${unit}`;
const verdict = (ratio, target) => `${Number(target.toFixed(2))}, ${ratio <= target ? "met" : "missed"}`;
const isPeer = (name) => !CONTENDERS[name].sandbox;

function printTable(head, rows) {
  console.log(
    ["", ...[head, head.map(() => "---"), ...rows].map((row) => `| ${row.join(" | ")} |`)].join("\n"),
  );
}

function checked(names, known, kind) {
  const unknown = names.find((name) => !known.includes(name));
  if (unknown) throw new Error(`There is no ${kind} "${unknown}". Name any of: ${known.join(", ")}.`);
  return names;
}

function chooseContenders() {
  const all = Object.keys(CONTENDERS);
  if (!values.only) {
    const hasDocker = spawnSync("docker", ["info"]).status === 0;
    return all.filter((name) => (isPeer(name) ? values.peers : name !== "docker" || hasDocker));
  }
  const named = checked(values.only.split(","), all, "contender");
  if (named.some(isPeer) && !values.peers)
    throw new Error("Say where the peers are installed, with --peers.");
  return all.filter((name) => named.includes(name));
}

function race(scenarios) {
  const [contenders, rounds] = [chooseContenders(), Number(values.rounds)];
  if (!Number.isInteger(rounds) || rounds < 1) throw new Error("--rounds takes a whole number above 0.");
  const peers = values.peers && path.resolve(values.peers);
  const settings = JSON.stringify({ contenders, scenarios, rounds, peers, piNode: values["pi-node"] });
  const results = isolated(path.join(import.meta.dirname, "speed", "race.js"), [settings]);

  const rows = RACE_ROWS.filter(({ key }) => key in results[contenders[0]]).map((row) => {
    const ofPeers = contenders.filter(isPeer).map((name) => results[name][row.key]);
    const ratioOf = (name) =>
      !isPeer(name) && ofPeers.length > 0 && results[name][row.key] / Math.min(...ofPeers);
    const cells = contenders.map(
      (name) =>
        amount(results[name][row.key], row.unit) + (ratioOf(name) ? ` (${ratioOf(name).toFixed(2)})` : ""),
    );
    const ratio = ratioOf(contenders[0]);
    return [row.figure, ...cells, ratio ? verdict(ratio, row.target) : row.target];
  });
  printTable(
    ["Figure (share of the best peer's)", ...contenders.map((name) => CONTENDERS[name].title), "Target"],
    rows,
  );
  console.log(RACE_NOTES);
}

const known = [...SCENARIOS, ...Object.keys(OTHER_PARTS)];
const parts = positionals.length > 0 ? checked(positionals, known, "part") : known;
const scenarios = SCENARIOS.filter((name) => parts.includes(name));
if (scenarios.length > 0) race(scenarios);

const rows = [];
for (const [name, measure] of Object.entries(OTHER_PARTS))
  if (parts.includes(name)) rows.push(...(await measure()));
if (rows.length > 0) {
  printTable(
    ["Figure", "pitwall", "Beside", "Ratio", "Target"],
    rows.map(({ figure, value, unit, beside, baseline, target }) => [
      figure,
      amount(value, unit),
      `${beside}: ${amount(baseline, unit)}`,
      (value / baseline).toFixed(2),
      verdict(value / baseline, target),
    ]),
  );
}

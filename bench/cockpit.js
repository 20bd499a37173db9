// The built cockpit at 200x50, on a real engine with eight streaming sandboxes, beside a plain Ink grid.
// Usage: node bench/cockpit.js [speed] [diff] [stream] [conversation] [--minutes 30] [--turns 10000]
import { execFile, execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs, promisify } from "node:util";
import { build } from "esbuild";
import { BUNDLING } from "../scripts/bundling.js";
import { fasterInk } from "../scripts/bundling-ink.js";
import { importSource } from "../scripts/import-source.js";
import { openViewer } from "./cockpit/viewer.js";
import { median } from "./statistics.js";

const PANES = 8;
const KEYS = 80;
const KEY_REPEAT_MS = 40;
const ROUNDS = 3;
const DIFF_FILES = { small: 200, large: 5000 };
/** Few enough that every round's marks fall on the file list's first page. */
const DIFF_KEYS = 12;
const CPU_SECONDS = 10;
const TARGETS = { key: 1 / 3, cpu: 1 / 4, idle: 0.01, growth: 1.1, largeDiff: 1.25 };
const PROGRAM = path.resolve(import.meta.dirname, "../dist/pitwall.js");
/** Thirty coloured lines a second for five seconds, with no process started for each. */
const FLOOD = String.raw`exec 9<> <(:); for i in {1..150}; do printf '\e[3%dmok\e[0m %d suite/case-%d \e[2m(%d ms)\e[0m\n' $((i % 6 + 1)) $i $RANDOM $RANDOM; read -rt 0.033 -u 9; done; true`;

const writeFiles = (count) =>
  String.raw`for i in {1..${count}}; do printf -v n %04d $i; printf "export const a%d = $i;\n" {1..10} > f$n.ts; done`;

const options = { minutes: { type: "string", default: "30" }, turns: { type: "string", default: "10000" } };
const { values, positionals } = parseArgs({ options, allowPositionals: true });
const { bash, say, startStandIn } = await importSource("src/standin/script.ts", "src/standin/server.ts");

let turns = 0;
function script({ opening, headers, turn }) {
  if (headers["x-pitwall-purpose"] === "summary") return say("All is well so far.");
  if (opening.includes("Stream")) return bash(FLOOD, `Run ${Math.random()} of the **tests** comes next.`);
  const files = /Write (\d+) files/.exec(opening)?.[1];
  if (files) return turn === 0 ? bash(writeFiles(files)) : say("Written.");
  if (++turns >= Number(values.turns)) return say("The very last words.");
  return bash(
    `seq ${turns} ${turns + 20}`,
    `Turn ${turns}: the \`cart\` adds up.\n\n- one **point**\n- another`,
  );
}

async function onAnEngine(measure) {
  const folder = mkdtempSync(path.join(tmpdir(), "pitwall-bench-"));
  const [cwd, home] = ["repo", "state"].map((name) => path.join(folder, name));
  for (const made of [cwd, home]) mkdirSync(made);
  const config = {
    agents: { max: PANES, stuckDetection: false },
    context: { maxTokens: 30_000 },
    budget: { task: null },
  };
  writeFileSync(path.join(home, "agent.config.json"), JSON.stringify(config));
  execFileSync(
    "sh",
    ["-c", "git init -q && git -c user.name=a -c user.email=a@a commit -q --allow-empty -m Start"],
    { cwd },
  );
  const model = await startStandIn({ script, keepBodies: false });
  const env = {
    ...{ PATH: process.env.PATH, HOME: folder, LANG: "C.UTF-8", FORCE_COLOR: "1" },
    ...{
      PITWALL_HOME: home,
      PITWALL_EMBEDDINGS: "off",
      PITWALL_SANDBOX: process.env.PITWALL_SANDBOX ?? "bubblewrap",
    },
    ...{ ANTHROPIC_API_KEY: "scripted", ANTHROPIC_BASE_URL: model.url },
  };
  const pitwall = (...args) => promisify(execFile)(process.execPath, [PROGRAM, ...args], { cwd, env });
  const viewers = [];
  const view = (program = PROGRAM) => viewers[viewers.push(openViewer([program], { cwd, env })) - 1];
  try {
    await measure({ pitwall, view });
  } finally {
    // An open cockpit would start the engine again.
    await Promise.all(viewers.map((viewer) => viewer.close()));
    await pitwall("engine", "stop");
    await model.close();
    rmSync(folder, { recursive: true, force: true });
  }
}

const percent = (share) => `${(100 * share).toFixed(1)}%`;
const verdict = (what, value, target) =>
  console.log(
    `${what}: ${value.toFixed(3)}; target ${target.toFixed(3)} or less: ${value <= target ? "met" : "MISSED"}`,
  );

async function startStreams(pitwall) {
  for (let pane = 0; pane < PANES; pane++) await pitwall("run", "Stream", "--detach");
}

/** In both programs a key moves the selection to the next pane, whose title turns bold. */
async function keysAndCpu(viewer) {
  await viewer.press("", /suite\/case/);
  await sleep(3000);
  const cpu = await viewer.cpu(CPU_SECONDS);
  const times = [];
  for (let key = 1; key <= KEYS; key++) {
    times.push(await viewer.press("l", new RegExp(String.raw`\x1b\[1mt${(key % PANES) + 1} Stream`)));
    await sleep(60 + Math.random() * 80);
  }
  await viewer.close();
  return { key: median(times), cpu };
}

async function speed({ pitwall, view }) {
  const grid = path.join(path.dirname(PROGRAM), "bench-ink-grid.mjs");
  await build({
    ...BUNDLING,
    entryPoints: { "bench-ink-grid": "bench/cockpit/ink-grid.jsx" },
    outExtension: { ".js": ".mjs" },
    jsx: "automatic",
    // Ink as it is published.
    plugins: BUNDLING.plugins.filter((plugin) => plugin !== fasterInk),
  });
  await startStreams(pitwall);
  const rounds = [];
  for (let round = 0; round < ROUNDS; round++)
    rounds.push([await keysAndCpu(view()), await keysAndCpu(view(grid))]);
  rmSync(grid);
  const [own, plain] = [0, 1].map((side) => ({
    key: median(rounds.map((round) => round[side].key)),
    cpu: median(rounds.map((round) => round[side].cpu)),
  }));
  const row = ({ key, cpu }) => ({ "key to frame, ms": Number(key.toFixed(1)), CPU: percent(cpu) });
  console.table({ cockpit: row(own), "plain Ink": row(plain) });
  verdict("key to frame, against plain Ink", own.key / plain.key, TARGETS.key);
  verdict("CPU, against plain Ink", own.cpu / plain.cpu, TARGETS.cpu);

  for (let pane = 1; pane <= PANES; pane++) await pitwall("cancel", `t${pane}`);
  const idle = view();
  await idle.press("", /t8/);
  await sleep(20_000);
  verdict("share of a core when idle", await idle.cpu(3 * CPU_SECONDS), TARGETS.idle);
  await idle.close();
}

/** A viewed mark, which waits for the engine, a row down and the next file. */
async function keysInDiff(viewer, task, files) {
  await viewer.press("", /t2/);
  await viewer.press(`:${task}\r`, /Conversation/);
  await viewer.press("d", new RegExp(`${files} files changed`));
  const times = {};
  for (const key of [".", "j", "J"]) {
    const each = [];
    for (let press = 0; press < DIFF_KEYS; press++) {
      await sleep(60 + Math.random() * 80);
      each.push(await viewer.press(key, key === "." ? /✓/ : /▌/));
    }
    times[key] = median(each);
  }
  await viewer.close();
  return times;
}

async function diff({ pitwall, view }) {
  for (const files of Object.values(DIFF_FILES)) await pitwall("run", `Write ${files} files`);
  const rounds = [];
  for (let round = 0; round < ROUNDS; round++)
    rounds.push([
      await keysInDiff(view(), "t1", DIFF_FILES.small),
      await keysInDiff(view(), "t2", DIFF_FILES.large),
    ]);
  for (const key of Object.keys(rounds[0][0])) {
    const [small, large] = [0, 1].map((side) => median(rounds.map((round) => round[side][key])));
    const what = `${key} to frame, ${large.toFixed(1)} ms in ${DIFF_FILES.large} files against ${small.toFixed(1)} ms in ${DIFF_FILES.small}`;
    verdict(what, large / small, TARGETS.largeDiff);
  }
}

/** The last fifth of the samples against the second, by when the heap has found its size. */
function flatness(what, samples) {
  const fifth = (index) =>
    median(samples.slice((index * samples.length) / 5, ((index + 1) * samples.length) / 5));
  console.log(
    `${what}, MB in each fifth: ${[0, 1, 2, 3, 4].map((index) => fifth(index).toFixed(0)).join(", ")}`,
  );
  verdict("growth", fifth(4) / fifth(1), TARGETS.growth);
}

async function sampled(viewer, isOver) {
  const samples = [];
  while (!isOver()) samples.push(await sleep(1000).then(viewer.megabytes));
  return samples;
}

async function stream({ pitwall, view }) {
  await startStreams(pitwall);
  const viewer = view();
  const end = Date.now() + Number(values.minutes) * 60_000;
  flatness(`${values.minutes} minutes of eight panes`, await sampled(viewer, () => Date.now() > end));
  await viewer.press("", /suite\/case/);
  await viewer.close();
}

async function conversation({ pitwall, view }) {
  await pitwall("run", "Talk", "--detach");
  const viewer = view();
  await viewer.press("", /t1/);
  await viewer.press("\r", /Conversation/);
  flatness(`Following ${values.turns} turns`, await sampled(viewer, () => turns >= Number(values.turns)));
  await pitwall("wait", "t1");
  await viewer.press("/Turn 1:", /Turn 1:/);
  const ms = await viewer.press("\r", /seq 1 21/);
  console.log(`A search from the last turn back to the first took ${(ms / 1000).toFixed(1)} s.`);
  await viewer.press("\x1b", /help/);
  const samples = [];
  // Space is held down, as a person would hold it.
  const held = setInterval(() => {
    viewer.type(" ");
    samples.push(viewer.megabytes());
  }, KEY_REPEAT_MS);
  await viewer.press("", /very last words/).finally(() => clearInterval(held));
  flatness(`Paging to the end, in ${samples.length} presses`, samples);
  await viewer.close();
}

const parts = { speed, diff, stream, conversation };
for (const name of positionals.length > 0 ? positionals : Object.keys(parts)) await onAnEngine(parts[name]);

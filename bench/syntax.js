// Measures the syntax check that follows an edit, on repositories' latest commits.
// Committed code is taken as valid, so an alarm on a commit's change is false. Then each change is broken on purpose.
// Usage: node bench/syntax.js REPOSITORY... [--files 150] [--show]
import { execFileSync } from "node:child_process";
import { parseArgs } from "node:util";
import v8 from "node:v8";
import { importSource } from "../scripts/import-source.js";

const { values, positionals } = parseArgs({
  options: { files: { type: "string", default: "150" }, show: { type: "boolean" } },
  allowPositionals: true,
});
if (positionals.length === 0) {
  console.error("Usage: node bench/syntax.js REPOSITORY... [--files N] [--show]");
  process.exit(2);
}

// As in the engine.
v8.setFlagsFromString("--liftoff-only --no-wasm-tier-up --no-wasm-dynamic-tiering");
const { newSyntaxErrors, languageOf } = await importSource(
  "src/engine/services/syntax/errors.ts",
  "src/engine/services/syntax/change.ts",
);

const CHANGED_FILE = /^:\d+ 100\d+ (\w+) (\w+) [AM]\t(.+)$/gm;
/** Files that are wrong on purpose. */
const FIXTURE = /fixtures|testdata|\/ui\//;

function* changesOf(repository) {
  const git = (...args) =>
    execFileSync("git", ["-C", repository, ...args], { encoding: "utf8", maxBuffer: 2 ** 28 });
  const textOf = (blob) => (/^0+$/.test(blob) ? "" : git("cat-file", "blob", blob));
  const log = git("log", "-1000", "--no-merges", "--no-renames", "--raw", "--no-abbrev", "--format=");
  let left = Number(values.files);
  for (const [, before, after, file] of log.matchAll(CHANGED_FILE)) {
    if (FIXTURE.test(file) || !languageOf(file)) continue;
    if (left-- === 0) return;
    yield { path: file, before: textOf(before), after: textOf(after) };
  }
}

/** Drops the last closing bracket from the first new line that has one, outside comments and quotes. */
function broken({ before, after }) {
  const old = new Set(before.split("\n"));
  const lines = after.split("\n");
  const at = lines.findIndex((line) => !old.has(line) && /^\s*\w[^"'`#/*]*\)[;,:{ ]*$/.test(line));
  return at < 0
    ? null
    : { line: at + 1, after: lines.with(at, lines[at].replace(/\)([^)]*)$/, "$1")).join("\n") };
}

/** The first alarm, if there is one. */
async function alarmOf(change) {
  const [alarm] = await newSyntaxErrors(change);
  if (alarm && values.show) console.log(`${change.path}:${alarm.line}: ${alarm.message}\n${alarm.text}`);
  return alarm;
}

const rows = {};
for (const repository of positionals) {
  const seen = new Set();
  for (const change of changesOf(repository)) {
    const language = languageOf(change.path);
    rows[language] ??= {
      changes: 0,
      alarms: 0,
      files: 0,
      "alarms as new": 0,
      broken: 0,
      caught: 0,
      near: 0,
      ms: [],
    };
    const row = rows[language];
    const start = performance.now();
    const alarm = await alarmOf(change);
    row.ms.push(performance.now() - start);
    row.changes++;
    if (alarm) row.alarms++;

    // As if the agent had written all of it, so that no error counts as old.
    if (!seen.has(change.path)) {
      seen.add(change.path);
      row.files++;
      if (await alarmOf({ ...change, before: "" })) row["alarms as new"]++;
    }

    const { line, after } = broken(change) ?? {};
    if (!after || alarm) continue;
    const found = await newSyntaxErrors({ ...change, after });
    row.broken++;
    if (found.length > 0) row.caught++;
    if (found.slice(0, 3).some((problem) => Math.abs(problem.line - line) <= 2)) row.near++;
  }
}
for (const row of Object.values(rows)) row.ms = Math.round(row.ms.sort((a, b) => a - b)[row.ms.length >> 1]);
console.table(rows);

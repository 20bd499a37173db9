// The index's speed and memory, each beside its baseline. docs/figures.md has the results.
//   node bench/index.js SOURCE [TIMES]
// SOURCE is an unpacked Python project, which is copied. TIMES (default: 10) is the size of the larger run.
import { execFileSync } from "node:child_process";
import { appendFileSync, cpSync, mkdtempSync, readFileSync, realpathSync, rmSync, statSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { importSource } from "../scripts/import-source.js";
import { median } from "./statistics.js";

const [source, times = "10"] = process.argv.slice(2);
if (!source) throw new Error("Usage: node bench/index.js SOURCE [TIMES]");
const { IndexProcess, parserFor, grammarOf } = await importSource(
  "src/engine/services/index/client.ts",
  "src/engine/services/index/syntax/parse.ts",
  "src/engine/services/index/syntax/facts.ts",
);

const SYMBOLS = ["get_object_or_404", "slugify", "force_str", "make_password", "parse_datetime", "reverse"];
const scratch = realpathSync(mkdtempSync(path.join(os.tmpdir(), "pitwall-index-")));
const run = (cwd, program, ...args) =>
  execFileSync(program, args, { cwd, encoding: "utf8", maxBuffer: 2 ** 28 });
const filesIn = (root) =>
  run(root, "git", "ls-files", "-z", "--cached", "--others").split("\0").filter(Boolean);

async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** Copies after the first differ by a line in each file, since equal contents would be indexed once. */
function repository(name, copies) {
  const root = path.join(scratch, name);
  for (let copy = 0; copy < copies; copy++)
    cpSync(source, path.join(root, `copy${copy}`), {
      recursive: true,
      filter: (file) => path.basename(file) !== ".git",
    });
  run(root, "git", "init", "--quiet");
  for (const file of filesIn(root))
    if (
      !file.startsWith("copy0/") &&
      !/\.(mo|po|png|gif|svg)$/.test(file) &&
      statSync(path.join(root, file)).size > 0
    )
      appendFileSync(
        path.join(root, file),
        `\n${grammarOf(file) === "javascript" ? "//" : "#"} ${file.split("/")[0]}\n`,
      );
  run(root, "git", "add", "--all");
  return root;
}

async function bareParse(root) {
  for (const file of filesIn(root).filter(grammarOf))
    (await parserFor(grammarOf(file))).parse(readFileSync(path.join(root, file), "utf8")).delete();
}

/** The processor time and the peak memory of a process, from Linux's own account. */
function usageOf(pid) {
  const ticks = readFileSync(`/proc/${pid}/stat`, "utf8").split(" ").slice(13, 17);
  const peak = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1];
  return { cpu: ticks.reduce((sum, one) => sum + 10 * Number(one), 0), memory: peak / 1024 };
}

async function measure(root, baseline = {}) {
  const index = new IndexProcess(root, `${root}.db`);
  const search = (query) => index.ask("search", { at: null, query, limit: 10, model: null });
  const callers = (symbol) => index.ask("edges", { at: null, direction: "callers", symbol });
  const ready = await timed(() => callers(SYMBOLS[1]));
  const { cpu } = usageOf(index.pid);
  await index.ask("status", { action: "wait", model: null });
  await search("warm up");

  const samples = { search: [], callers: [], ripgrep: [], changed: [] };
  for (const symbol of [...SYMBOLS, ...SYMBOLS, ...SYMBOLS]) {
    samples.search.push(await timed(() => search(symbol)));
    samples.callers.push(await timed(() => callers(symbol)));
    samples.ripgrep.push(await timed(() => run(root, "rg", "--word-regexp", "--line-number", symbol, ".")));
  }
  // The ten Python files around the ninetieth percentile in size.
  const sizeOf = (file) => statSync(path.join(root, file)).size;
  const python = filesIn(root)
    .filter((file) => /^copy0\/.*\.py$/.test(file))
    .sort((a, b) => sizeOf(a) - sizeOf(b));
  for (const [at, file] of python
    .slice(Math.floor(python.length * 0.9))
    .slice(0, 10)
    .entries()) {
    const name = `freshly_written_${at}`;
    const change = async () => {
      appendFileSync(path.join(root, file), `\ndef ${name}():\n    pass\n`);
      if ((await search(name)).items[0]?.symbol !== name) throw new Error(`${name} was not found in ${file}`);
    };
    samples.changed.push(await timed(change));
  }
  const { memory } = usageOf(index.pid);
  await index.stop();
  const figures = {
    files: filesIn(root).length,
    ...baseline,
    "keywords and graph ready, ms": ready,
    "the same in processor time, ms": cpu,
    "one changed file searchable, ms": median(samples.changed),
    "search for a symbol, ms": median(samples.search),
    "callers of a symbol, ms": median(samples.callers),
    "ripgrep for the symbol, ms": median(samples.ripgrep),
    "peak memory, MiB": memory,
    "database, MiB": statSync(`${root}.db`).size / 2 ** 20,
  };
  return Object.fromEntries(Object.entries(figures).map(([name, value]) => [name, Math.round(value)]));
}

try {
  const small = repository("small", 1);
  const before = process.cpuUsage();
  const parse = await timed(() => bareParse(small));
  const { user, system } = process.cpuUsage(before);
  const once = await measure(small, {
    "bare parse, ms": parse,
    "bare parse in processor time, ms": (user + system) / 1000,
  });
  const larger = times > 1 ? await measure(repository("large", Number(times))) : {};
  const rows = Object.entries(once).map(([name, value]) => [
    name,
    {
      once: value,
      ...(name in larger && {
        [`${times} times`]: larger[name],
        growth: Number((larger[name] / value).toFixed(1)),
      }),
    },
  ]);
  console.table(Object.fromEntries(rows));
  const ratio = (a, b) => (once[a] / once[b]).toFixed(2);
  console.log(
    `Ready in ${ratio("keywords and graph ready, ms", "bare parse, ms")} times the bare parse, and ${ratio("the same in processor time, ms", "bare parse in processor time, ms")} times in processor time.`,
  );
} finally {
  rmSync(scratch, { recursive: true });
}

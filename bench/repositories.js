// Counts the repositories in which a one-line change ends verified, with no config and an agent that repairs nothing.
// Usage: node bench/repositories.js [PATH_OR_URL]... [--list FILE] [--only NAME]... [--jobs 1] [--minutes 20] [--keep]
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { parseArgs } from "node:util";
import { importSource } from "../scripts/import-source.js";
import { programsIn } from "./programs.js";

const { values, positionals } = parseArgs({
  options: {
    list: { type: "string" },
    only: { type: "string", multiple: true },
    jobs: { type: "string", default: "1" },
    minutes: { type: "string", default: "20" },
    keep: { type: "boolean" },
  },
  allowPositionals: true,
});

const SOURCE = /\.([cm]?[jt]s|py|go|rs|java|kt|c|cc|cpp)$/;
const NOT_PRODUCT =
  /(^|\/)(\.|_*(tests?|testing|spec|docs?|examples?|bench\w*|scripts|tools|fuzz\w*|vendor|contrib|fixtures|website)_*\/)|test[^/]*$|\.(spec|config|conf|d)\.|(^|\/)(setup|noxfile)\.py$/i;
const GOAL = "Add a comment";

const { bash, say } = await importSource("src/standin/script.ts");
const { startStandIn } = await importSource("src/standin/server.ts");
const { quote, failureLines } = await importSource(
  "src/sandbox/quote.ts",
  "src/engine/tasks/checks/output.ts",
);

function usageError(problem) {
  console.error(`${problem}
Usage: node bench/repositories.js [PATH_OR_URL]... [--list FILE] [--only NAME]... [--jobs N] [--minutes N] [--keep]
A repository may end in #COMMIT. With none, the list is bench/repositories.txt.`);
  process.exit(2);
}

function chosenRepositories() {
  const list =
    values.list ?? (positionals.length > 0 ? null : path.join(import.meta.dirname, "repositories.txt"));
  const lines = list ? readFileSync(list, "utf8").split("\n") : [];
  const all = [...positionals, ...lines.map((line) => line.trim()).filter((line) => /^[^#]/.test(line))];
  const unknown = values.only?.find((name) => !all.some((each) => each.includes(name)));
  if (unknown) usageError(`No repository has "${unknown}" in its name.`);
  return all.filter((each) => values.only?.some((name) => each.includes(name)) ?? true);
}

/** The product's source file that the latest commits changed most often, and so one that its tests load. */
async function fileToChange(git) {
  const tracked = (await git("ls-files", "-z"))
    .split("\0")
    .filter((file) => SOURCE.test(file) && !NOT_PRODUCT.test(file));
  const changes = new Map(tracked.map((file) => [file, 0]));
  const log = await git("log", "-200", "--format=", "--name-only", "--no-renames", "-z");
  for (const file of log.split("\0")) if (changes.has(file)) changes.set(file, changes.get(file) + 1);
  const [[file] = []] = [...changes].sort(([, a], [, b]) => b - a);
  if (!file) throw new Error("It has no source file.");
  return file;
}

/** A comment goes above another at the margin, where no formatter minds it, or else at the end. */
function editOf(file, text) {
  const mark = file.endsWith(".py") ? "#" : "//";
  const comment = file.endsWith(".c") ? "/* A change of one line. */" : `${mark} A change of one line.`;
  const lines = text.split("\n");
  const index = lines.findIndex(
    (line, n) => line.startsWith(`${mark} `) && n > 0 && lines[n - 1].trim() === "",
  );
  const program = `NR == ${index + 1} { print c } { print } END { if (${index + 1} == 0) print c }`;
  const line = quote(comment + (text.includes("\r\n") ? "\r" : ""));
  const name = quote(`./${file}`);
  return `awk -v c=${line} ${quote(program)} ${name} > .git/edited && cat .git/edited > ${name}`;
}

function describeRequest({ kind, subject, reason, detail }) {
  const output = detail ? failureLines(detail, 5).map((line) => `  ${line}`) : [];
  return [`It asked (${kind}): ${subject}`, reason, ...output].join("\n");
}

async function attempt(repository, folder) {
  const [source, commit] = repository.split("#");
  const repo = path.join(folder, "repo");
  let edit;
  const model = await startStandIn({ script: ({ turn }) => (turn === 0 ? bash(edit) : say("Done.")) });
  const { run, git, printed, pitwall } = programsIn(folder, model);

  try {
    await run("git", ["clone", "--quiet", "--", source, repo], { cwd: process.cwd() });
    if (commit) await git("checkout", "--quiet", "-B", "bench", commit, "--");
    if (/^\w+:\/\//.test(source)) await git("submodule", "update", "--quiet", "--init", "--recursive");
    const file = await fileToChange(git);
    edit = editOf(file, readFileSync(path.join(repo, file), "utf8"));
    const started = Date.now();
    const { id, sandbox } = await pitwall("run", "--detach", GOAL);
    const reasons = [];
    let task;
    // Each request is denied, and the task goes on, to show what else is wrong.
    for (;;) {
      const left = Math.ceil((started + values.minutes * 60_000 - Date.now()) / 1000);
      const { code } = await printed("wait", id, "--timeout", String(Math.max(1, left)));
      task = await pitwall("status", id);
      if (code === 124 || left <= 0) reasons.push(`It took more than ${values.minutes} minutes.`);
      const approvals = code === 124 || left <= 0 ? [] : await pitwall("approvals");
      reasons.push(...approvals.map(describeRequest));
      if (approvals.length === 0 || approvals.some(({ kind }) => kind !== "host" && kind !== "command"))
        break;
      for (const approval of approvals) await printed("deny", approval.id);
    }
    const seconds = Math.round((Date.now() - started) / 1000);
    if (values.keep) writeFileSync(path.join(folder, "log.txt"), (await printed("log", id)).stdout);
    if (!task.verified && reasons.length === 0)
      reasons.push(
        task.check ? (task.reason ?? `It is ${task.state}, and not verified.`) : "No check was detected.",
      );
    const changed = task.commit && (await git("diff", "--numstat", "HEAD", task.commit));
    if (task.verified && changed !== `1\t0\t${file}`)
      reasons.push(`The commit is not the one line:\n${changed}`);
    const facts = [
      `at ${await git("log", "-1", "--format=%h, %cs")}; ${task.sandbox ?? sandbox}; changed ${file}`,
      `check: ${task.check}`,
    ];
    return { seconds, reasons, facts: [...facts, ...task.findings] };
  } catch (error) {
    return { seconds: 0, reasons: [error.message.trim()], facts: [] };
  } finally {
    await printed("engine", "stop");
    await model.close();
  }
}

if (!(Number.isInteger(Number(values.jobs)) && values.jobs > 0 && values.minutes > 0))
  usageError("--jobs and --minutes take a number above 0.");
const repositories = chosenRepositories();
const queue = [...repositories];
let verified = 0;
async function work() {
  for (let repository; (repository = queue.shift());) {
    const folder = mkdtempSync(path.join(os.tmpdir(), "pitwall-repositories-"));
    const { seconds, reasons, facts } = await attempt(repository, folder);
    if (values.keep) facts.push(`kept in ${folder}`);
    else rmSync(folder, { recursive: true, force: true });
    verified += Number(reasons.length === 0);
    const outcome = reasons.length === 0 ? "verified" : "NOT VERIFIED";
    const details = [...facts, ...new Set(reasons)].join("\n").replace(/^/gm, "    ");
    console.log(`${outcome.padEnd(12)} ${String(seconds).padStart(5)} s  ${repository}\n${details}`);
  }
}
await Promise.all(Array.from({ length: Number(values.jobs) }, work));
console.log(`${verified} of ${repositories.length} verified`);

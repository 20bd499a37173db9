// `pitwall why` against `git blame`, on a real history, with 10,000 sessions stored. It takes about two minutes.
// Usage: node bench/why.js [REPOSITORY]
import { execFileSync } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, statSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { importSource } from "../scripts/import-source.js";
import { median } from "./statistics.js";

const SESSIONS = 10_000;
const SPANS_PER_SESSION = 20;
const MAX_COMMITS = 2000;
const MAX_CHANGE_LINES = 400;
const LINES_ASKED = 60;
const TARGET = 2;

const { Change, diffs, Git, repositoryOf, sessionRow, spanRow, taskRow, VERSION, Warehouse } =
  await importSource(
    ...["attribution/change", "attribution/scope", "warehouse/warehouse"].map(
      (name) => `src/engine/features/lineage/${name}.ts`,
    ),
    "src/engine/services/git/diff.ts",
    "src/engine/services/git/git.ts",
    "test/lineage/rows.ts",
  );

const own = (name) => fileURLToPath(new URL(`../${name}`, import.meta.url));
const repo = new Git(path.resolve(process.argv[2] ?? own("")));
const folder = mkdtempSync(path.join(os.tmpdir(), "pitwall-why-"));
const env = { PATH: process.env.PATH, HOME: folder, PITWALL_HOME: path.join(folder, "state") };
const run = (program, ...args) => execFileSync(program, args, { cwd: repo.folder, env, encoding: "utf8" });
const pitwall = (...args) => run(process.execPath, own("dist/pitwall.js"), ...args);
const hashOf = (text) => createHash("sha1").update(text).digest("hex");

/**
 * Each commit of the history stands for the squash of one session's work, so every answer needs matching.
 * The other sessions are rivals: the same changes to the same files, with two lines in three altered.
 */
async function fill(warehouse) {
  const ids = (await repo.run(["rev-list", "--no-merges", `--max-count=${MAX_COMMITS}`, "HEAD"])).split("\n");
  const history = await diffs(
    repo,
    ids.map((id) => [id]),
    8,
  );
  const files = history.flat().filter(({ lines }) => lines.length > 0 && lines.length <= MAX_CHANGE_LINES);
  const repository = await repositoryOf(repo);
  const rival = (n, file) => ({
    ...file,
    lines: file.lines.map((line, i) =>
      line.added && (i + n) % 3 ? { ...line, text: `${line.text} // ${n}` } : line,
    ),
  });
  for (let n = 0; n < SESSIONS; n++) {
    const [task, session, commit, at] = [
      randomUUID(),
      randomUUID(),
      hashOf(`${n}`),
      new Date(0).toISOString(),
    ];
    const spans = Array.from({ length: SPANS_PER_SESSION }, (_, seq) =>
      spanRow({ id: `${session}:${seq}`, task, session, seq }),
    );
    const share = { id: `${commit}:${session}`, commit_id: commit, origin: commit, task, session, at };
    const writer = { session, span: spans[0].id };
    warehouse.atomically(() => {
      warehouse.put("tasks", [taskRow({ id: task, repository, base: ids.at(-1), created_at: at })]);
      warehouse.put("sessions", [sessionRow({ id: session, task })]);
      warehouse.put("spans", spans);
      warehouse.put("commits", [
        { ...share, agent_version: VERSION, certainty: "exact", lines: 1, subject: "Work" },
      ]);
      for (const file of history[n] ?? [rival(n, files[n % files.length])]) {
        const added = file.lines.filter((line) => line.added);
        const rows = Change.rowsFor(
          { commit, task },
          file,
          new Map(added.map(({ number }) => [number, writer])),
        );
        warehouse.put("changes", [rows.change]);
        warehouse.put("fingerprints", rows.fingerprints);
      }
    });
  }
  return ids.length;
}

function timed(action) {
  const start = performance.now();
  action();
  return performance.now() - start;
}

try {
  mkdirSync(env.PITWALL_HOME);
  const warehouse = new Warehouse(path.join(env.PITWALL_HOME, "warehouse.db"));
  const commits = await fill(warehouse);
  warehouse.close();

  const files = (await repo.list(["grep", "-zIl", "."])).sort((a, b) => hashOf(a).localeCompare(hashOf(b)));
  pitwall("why", `${files[0]}:1`);
  let attributed = 0;
  const samples = files.slice(0, LINES_ASKED).map((file) => {
    const line = Math.ceil(
      readFileSync(path.join(repo.folder, file), "latin1").trimEnd().split("\n").length / 2,
    );
    return {
      blame: timed(() => run("git", "blame", "--", file)),
      startUp: timed(() => pitwall("engine", "status")),
      why: timed(() => (attributed += JSON.parse(pitwall("why", `${file}:${line}`, "--json")).task ? 1 : 0)),
    };
  });
  const [blame, startUp, why] = ["blame", "startUp", "why"].map((name) =>
    median(samples.map((one) => one[name])),
  );
  const megabytes = Math.round(statSync(warehouse.file).size / 1e6);
  console.log(
    `${commits} commits, ${SESSIONS} sessions (${megabytes} MB); ${attributed} of ${samples.length} lines attributed`,
  );
  console.table({
    "median ms": { "git blame": Math.round(blame), "start-up": Math.round(startUp), why: Math.round(why) },
  });
  for (const [name, ratio] of [
    ["why / (blame + start-up)", why / (blame + startUp)],
    ["(why - start-up) / blame", (why - startUp) / blame],
  ])
    console.log(`${name}: ${ratio.toFixed(2)}; target ${TARGET}: ${ratio <= TARGET ? "met" : "MISSED"}`);
} finally {
  pitwall("engine", "stop");
  rmSync(folder, { recursive: true, force: true });
}

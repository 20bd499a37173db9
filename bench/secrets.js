// What the secret scan costs the engine's thread, beside git reading the same objects.
// Usage: node bench/secrets.js
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { importSource } from "../scripts/import-source.js";

const { Secrets } = await importSource("src/engine/services/secrets/secrets.ts");
const { findLeaks } = await importSource("src/engine/services/secrets/scan.ts");
const { commitsBetween } = await importSource("src/engine/services/git/commits.ts");
const { Store } = await importSource("src/engine/services/git/store.ts");

const secrets = new Secrets();
for (let n = 0; n < 100; n++) secrets.learn(`KEY_${n}`, randomBytes(24).toString("base64"));

/** Shell commands that print the files of one commit for `git fast-import`. */
const RESULTS = {
  "50,000 files": `seq 50000 | awk '{ printf "M 644 inline d%d/f%d\\ndata 9\\n%08d\\n", $1 % 200, $1, $1 }'`,
  "one file of 100 MB":
    "printf 'M 644 inline large\\ndata 100000000\\n'; base64 /dev/urandom | head -c 100000000",
};

const rows = {};
for (const [name, files] of Object.entries(RESULTS)) {
  const folder = mkdtempSync(path.join(os.tmpdir(), "pitwall-bench-"));
  const store = new Store(folder, "project");
  await store.create("sha1");
  const shell = (script) => execFileSync("sh", ["-c", script], { cwd: store.folder });
  shell(
    `{ printf 'commit refs/heads/work\\ncommitter a <a@b> 0 +0000\\ndata 0\\n'; ${files}; } | git fast-import --quiet`,
  );

  let start = performance.now();
  shell("git cat-file --batch-all-objects --batch > /dev/null");
  const reading = performance.now() - start;

  const [delay, memory] = [monitorEventLoopDelay(), process.memoryUsage.rss()];
  let peak = memory;
  const sampling = setInterval(() => (peak = Math.max(peak, process.memoryUsage.rss())), 20);
  delay.enable();
  start = performance.now();
  await findLeaks(store, secrets, await commitsBetween(store, [], ["work"]), []);
  const scanning = performance.now() - start;
  delay.disable();
  clearInterval(sampling);
  rows[name] = {
    "scan (s)": (scanning / 1000).toFixed(1),
    "times git's reading": (scanning / reading).toFixed(1),
    "longest stall (ms)": Math.round(delay.max / 1e6),
    "more memory (MB)": Math.round((peak - memory) / 2 ** 20),
  };
  rmSync(folder, { recursive: true });
}
console.table(rows);

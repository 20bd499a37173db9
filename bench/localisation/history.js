// Makes cases for bench/localisation.js from the latest fixes in a git repository, and prints them.
//   node bench/localisation/history.js REPOSITORY NAME FOLDER >> CASES.jsonl
// The query is a fix's message. All cases share one tree from before the oldest of them, which is unpacked in FOLDER.
//
// These were split before any was measured. The ranking's weights were fitted on the first eight, and on the issues.
// Tuning: honojs/hono 28a9c128, vuejs/core e2bede96, cli/cli 44ee1776, caddyserver/caddy 0cf03d32,
//   tokio-rs/tokio ea91b33c, clap-rs/clap 6982fb1c, pypa/pip 6d309205, scrapy/scrapy 11079cb1.
// Unseen: vitejs/vite a98c8d95, typeorm/typeorm 281bfba4, gohugoio/hugo 7b5199fd, helm/helm e9b85e4d,
//   rust-lang/cargo af373f76, helix-editor/helix 079a789e, python-poetry/poetry f4670233, celery/celery 5dc781f0.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import path from "node:path";

const [repository, name, folder] = process.argv.slice(2);
if (!folder) throw new Error("Usage: node bench/localisation/history.js REPOSITORY NAME FOLDER");

const MAX_COMMITS = 3000;
const MAX_FIXES = 90;
const MIN_WORDS = 8;

// These share no code with the index, so that a change to its rules cannot change the cases.
const CODE = /\.(tsx?|jsx?|py|go|rs|java|c|cc|cpp|h)$/;
const NOT_PRODUCT =
  /(^|[/_.-])(tests?|conftest|specs?|testdata|testsuite|docs?|examples?|bench\w*|playground|scripts|vendor)[/_.-]/;
const FIX = /\b(fix(e[sd])?|bug|crash|panic|regression)\b/i;
const CHORE =
  /\b(typos?|docs?|comments?|lint\w*|clippy|tests?|ci|chore|deps|bump|refactor|revert|spelling)\b/i;

const git = (...args) =>
  execFileSync("git", ["-C", repository, ...args], { encoding: "utf8", maxBuffer: 2 ** 28 });

/** Without trailers, links and file names, or a prefix such as `fix(router):`, which often names the folder. */
function queryOf(message) {
  return message
    .replace(/^([\w/.,()!@ -]{1,40}: |\[[^\]]*\] )+/, "")
    .replace(/^(\w+(-\w+)+: .*|-{3,}|\* (fix|chore|test|docs|refactor)\b.*)$/gim, "")
    .replace(/https?:\/\/\S+|((fix|close|resolve)\w*:? )?\(?#\d+\)?/gi, "")
    .replace(/[\w./-]+\.(tsx?|jsx?|py|go|rs|java|c|cc|cpp|h)\b/g, "")
    .replace(/\s*\n\s*/g, "\n")
    .trim();
}

/** Whether most of the lines that the fix replaced, or stood beside, are already in the tree. */
function isInTree({ id, files: [file] }, root) {
  if (!existsSync(path.join(root, file))) return false;
  const text = readFileSync(path.join(root, file), "utf8");
  const lines = git("show", "--format=", "--unified=1", id, "--", file)
    .split("\n")
    .filter((line) => /^[- ](?!--).*\w/.test(line));
  return lines.filter((line) => text.includes(line.slice(1).trim())).length > lines.length / 2;
}

const log = git(
  "log",
  "--no-merges",
  "--no-renames",
  "--name-only",
  `-${MAX_COMMITS}`,
  "--format=%x00%H%x00%B%x00",
);
const fixes = [...log.matchAll(/\0(\w+)\0([^\0]*)\0([^\0]*)/g)]
  .flatMap(([, id, message, changed]) => {
    const files = changed.split("\n").filter((file) => CODE.test(file) && !NOT_PRODUCT.test(file));
    const query = queryOf(message);
    const isFix = FIX.test(message) && !CHORE.test(message.split("\n")[0]);
    return isFix && files.length === 1 && query.split(/\s+/).length >= MIN_WORDS
      ? [{ id, query, files }]
      : [];
  })
  .slice(0, MAX_FIXES);
if (fixes.length === 0) throw new Error(`No fix of one file is among the last ${MAX_COMMITS} commits.`);

const oldest = Math.min(
  ...git("show", "--no-patch", "--format=%ct", ...fixes.map(({ id }) => id)).match(/\d+/g),
);
const release = git("rev-list", "-1", "--first-parent", `--min-age=${oldest - 1}`, "HEAD").slice(0, 10);
const root = path.join(folder, `${name}-${release}`);
mkdirSync(root, { recursive: true });
execFileSync("tar", ["-x", "-C", root], {
  input: execFileSync("git", ["-C", repository, "archive", release], { maxBuffer: 2 ** 30 }),
});
for (const fix of fixes.filter((one) => isInTree(one, root)))
  console.log(JSON.stringify({ package: name, release, ...fix }));

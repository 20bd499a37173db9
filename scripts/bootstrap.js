// Gets a fresh clone ready for `npm start` or `npm test`: system packages, dependencies, the build.
// It runs before anything is installed, so it uses only what comes with Node.
import { spawnSync } from "node:child_process";
import { existsSync, statSync } from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { ensurePrograms, PYTEST, stop, succeeds } from "./system-packages.js";

const forTests = process.argv.includes("--tests");
process.chdir(fileURLToPath(new URL("..", import.meta.url)));

const [major, minor] = process.versions.node.split(".").map(Number);
if (major < 20 || (major === 20 && minor < 19))
  stop(`pitwall needs Node 20.19 or later, and this is ${process.versions.node}.`);

const installed = dependenciesAreCurrent();
const needsBubblewrap =
  process.platform === "linux" &&
  (forTests || !(succeeds("bwrap", "--version") || succeeds("docker", "info")));
await ensurePrograms([
  ...new Set([
    "git",
    // node-pty and better-sqlite3 are compiled when they are installed.
    ...(installed ? [] : ["make", "g++", "python3"]),
    ...(needsBubblewrap ? ["bwrap"] : []),
    // The team's warehouse is tested on a server of the test's own.
    ...(forTests && !hasPostgres() ? ["postgresql"] : []),
    // The phone page is tested in a browser. CHROMIUM names one that is installed elsewhere.
    ...(forTests && !process.env.CHROMIUM ? ["chromium"] : []),
    // Pull requests are tested through the real GitHub CLI, against a server of the test's own.
    ...(forTests ? ["gh"] : []),
    // Work is tested on its way through the real clean filters.
    ...(forTests ? ["git-crypt", "git-lfs"] : []),
    // Ways round a check are tried on a real test runner. The tests' sandboxes see the system's, and no pyenv.
    ...(forTests ? ["make", PYTEST] : []),
    // Besides the terminal, tests run ordinary programs in bubblewrap, which shows them the machine's own.
    ...(forTests ? ["tmux", "curl", "python3", "pgrep", "openssl", "perl"] : []),
  ]),
]);

if (installed) {
  run(process.execPath, ["scripts/build.js"]);
} else {
  console.error(
    "Installing dependencies. The first time, two native modules are compiled, which takes a few minutes.",
  );
  run("npm", ["ci", "--include=dev"], { JOBS: "max", ...localHeaders() });
}

/** Debian keeps the server off PATH, in a folder that its client has too. */
function hasPostgres() {
  return succeeds("/bin/sh", "-c", "command -v initdb || ls /usr/lib/postgresql/*/bin/initdb");
}

function dependenciesAreCurrent() {
  const record = statSync("node_modules/.package-lock.json", { throwIfNoEntry: false });
  const load = 'require("better-sqlite3")(":memory:"); require("node-pty"); require("esbuild")';
  return record?.mtimeMs >= statSync("package-lock.json").mtimeMs && succeeds(process.execPath, "-e", load);
}

/** Saves node-gyp a download, which fails where only package registries can be reached. */
function localHeaders() {
  const prefix = path.resolve(process.execPath, "..", "..");
  return existsSync(path.join(prefix, "include", "node", "node.h"))
    ? { npm_package_config_node_gyp_nodedir: prefix, npm_config_nodedir: prefix }
    : {};
}

function run(program, args, env = {}) {
  const { status } = spawnSync(program, args, { stdio: ["ignore", 2, 2], env: { ...process.env, ...env } });
  if (status !== 0)
    stop(`\`${[path.basename(program), ...args].join(" ")}\` failed. Its output above says why.`);
}

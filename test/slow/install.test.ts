import { execFile } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { assetPath } from "../../src/assets.ts";

// These install what is committed, not what is in the working tree. Under root, they run as `nobody`.

const NOBODY = 65534;
const asUser = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
const folder = path.join(os.tmpdir(), `pitwall-install-${process.pid}`);
const [home, clone, origin] = ["home", "clone", "origin.git"].map((name) => path.join(folder, name));
const execute = (program, args, options) =>
  promisify(execFile)(program, args, { maxBuffer: 2 ** 26, ...options });

/** The prefixes of each Node, which hold its headers too. */
const nodes = {};
/** The npm that is run on each Node. */
const NPM = { 20: 11, 24: 12 };
const npmPrefix = (major) => path.join(folder, `npm-${NPM[major]}`);

const DOCUMENTED = readFileSync(assetPath("docs", "install.md"), "utf8").match(/^npm install --global .*/gm);
const ROUTES = {
  "npm pack": DOCUMENTED.find((command) => command.endsWith(".tgz")),
  "a git URL": DOCUMENTED.find((command) => command.endsWith("git+URL")),
};

async function provideNode(major) {
  if (process.versions.node.startsWith(`${major}.`)) return path.resolve(process.execPath, "..", "..");
  // Not in root's cache, which `nobody` cannot read.
  const prefix = process.env[`NODE_${major}_PREFIX`] ?? path.join(folder, `node-${major}`);
  if (!existsSync(prefix)) {
    const source = ["--override-channels", "--channel", "conda-forge", `nodejs=${major}`];
    await execute("micromamba", ["create", "--yes", "--quiet", "--prefix", prefix, ...source]);
  }
  return prefix;
}

const run = async (...call) => (await outputsOf(...call)).stdout;

function outputsOf(major, cwd, program, ...args) {
  const inherited = Object.entries(process.env).filter(([name]) =>
    /_proxy$|^(NODE_EXTRA_CA_CERTS|SSL_CERT_\w+|npm_config_registry)$/i.test(name),
  );
  const env = {
    ...Object.fromEntries(inherited),
    HOME: home,
    LANG: "C.UTF-8",
    PATH: `${npmPrefix(major)}/node_modules/.bin:${nodes[major]}/bin:/usr/local/bin:/usr/bin:/bin`,
    npm_package_config_node_gyp_nodedir: nodes[major],
    npm_config_prefer_offline: "true",
    // Optimising SQLite takes minutes, and ccache shares what is left between the installs on one Node.
    ...{ CFLAGS: "-O0", CXXFLAGS: "-O0", CC: "ccache cc", CXX: "ccache c++" },
    ...{ CCACHE_BASEDIR: folder, CCACHE_NOHASHDIR: "1" },
  };
  return execute(program, args, { cwd, env, ...asUser });
}

/** Runs a command of the docs as it is written there, into a prefix that goes with the test. */
async function install(major, command) {
  const prefix = path.join(folder, "prefix");
  onTestFinished(() => rmSync(prefix, { recursive: true, force: true }));
  const line = `${command.replace("URL", pathToFileURL(origin).href)} --prefix ${prefix}`;
  const { stderr: warnings } = await outputsOf(major, folder, "sh", "-c", line);
  const installed = path.join(prefix, "lib", "node_modules", "pitwall");
  return { warnings, installed, pitwall: path.join(prefix, "bin", "pitwall") };
}

const verified = (output) => output.match(/done, verified/g)?.length;
const filesIn = (...parts) => readdirSync(path.join(...parts), { recursive: true }).sort();

beforeAll(async () => {
  mkdirSync(home, { recursive: true });
  await execute("git", ["clone", "--quiet", "--bare", "--no-local", "--single-branch", assetPath(), origin]);
  if (asUser.uid) await execute("chown", ["-R", `${NOBODY}:${NOBODY}`, folder]);
  for (const major of [20, 24]) {
    nodes[major] = await provideNode(major);
    await run(major, folder, "npm", "install", "--prefix", npmPrefix(major), `npm@${NPM[major]}`);
    expect(parseInt(await run(major, folder, "npm", "--version"))).toBe(NPM[major]);
  }
  await run(20, folder, "git", "clone", "--quiet", origin, clone);
  await run(20, clone, "npm", "ci", "--ignore-scripts");
  await run(20, clone, "npm", "pack", "--pack-destination", folder);
  await run(20, clone, "git", "clean", "-dfxq");
});

afterAll(() => rmSync(folder, { recursive: true, force: true }));

test.each([
  ["npm pack", 24, 20],
  ["a git URL", 24, 20],
  ["npm pack", 20, 24],
  ["a git URL", 20, 24],
])("installed from %s on Node %i, the demo runs", async (route, major, otherMajor) => {
  const { warnings, installed, pitwall } = await install(major, ROUTES[route]);
  expect(warnings).not.toMatch(/EBADENGINE|\((pre|post)?install: /);
  expect(filesIn(installed, "node_modules").filter((file) => file.endsWith("better-sqlite3"))).toEqual([
    "better-sqlite3",
  ]);

  expect(verified(await run(major, home, pitwall, "demo"))).toBe(5);
  for (const shipped of ["prompts", "sandbox-images", "manifests"])
    expect(filesIn(installed, shipped)).toEqual(filesIn(clone, shipped));
  expect(filesIn(installed, "dist")).toEqual(
    expect.arrayContaining(["phone/index.html", "phone/page.js", "grammars/bash.wasm", "grammars/rust.wasm"]),
  );
  expect(readFileSync(path.join(installed, "dist", "THIRD-PARTY-LICENSES.txt"), "utf8")).toMatch(
    /^react [\d.]+ \(MIT\)\n\nMIT License/m,
  );

  await expect(run(otherMajor, home, pitwall, "status")).rejects.toThrow(
    /built for another version of Node.*npm rebuild/s,
  );
});

test("where npm 12 has blocked the install scripts, pitwall names a command that mends it", async () => {
  const { pitwall } = await install(24, ROUTES["npm pack"].replace(/--allow-scripts=\S+/, ""));
  const advice = /never built, as happens when npm blocks their install scripts\. Run `(.*)` in (.*)\./;
  await expect(run(24, home, pitwall, "doctor")).rejects.toMatchObject({
    stdout: expect.stringMatching(advice),
  });
  await expect(run(24, home, pitwall, "demo")).rejects.toThrow(advice);
  const [, command, where] = advice.exec(await run(24, home, pitwall, "status").catch(String));
  await run(24, where, "sh", "-c", command);
  expect(verified(await run(24, home, pitwall, "demo"))).toBe(5);
});

test("without --install-links, npm 11's install from git says so, and leaves no dead link", async () => {
  await expect(install(20, ROUTES["a git URL"].replace("--install-links", ""))).rejects.toThrow(
    "run the same command with --install-links",
  );
  expect(filesIn(folder, "prefix").filter((file) => file.includes("pitwall"))).toEqual([]);
});

test.each([24, 20])("on a fresh clone, npm start runs the demo on Node %i", async (major) => {
  await run(major, clone, "git", "clean", "-dfxq");
  expect(verified(await run(major, clone, "npm", "start"))).toBe(5);
});

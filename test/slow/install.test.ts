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
let tarball;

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

async function run(major, cwd, program, ...args) {
  const inherited = Object.entries(process.env).filter(([name]) =>
    /_proxy$|^(NODE_EXTRA_CA_CERTS|SSL_CERT_\w+|npm_config_registry)$/i.test(name),
  );
  const env = {
    ...Object.fromEntries(inherited),
    HOME: home,
    LANG: "C.UTF-8",
    PATH: `${nodes[major]}/bin:/usr/local/bin:/usr/bin:/bin`,
    npm_config_nodedir: nodes[major],
    npm_config_prefer_offline: "true",
    // Optimising SQLite takes minutes, and ccache shares what is left between the installs on one Node.
    ...{ CFLAGS: "-O0", CXXFLAGS: "-O0", CC: "ccache cc", CXX: "ccache c++" },
    ...{ CCACHE_BASEDIR: folder, CCACHE_NOHASHDIR: "1" },
  };
  return (await execute(program, args, { cwd, env, ...asUser })).stdout;
}

const verified = (output) => output.match(/done, verified/g)?.length;
const filesIn = (...parts) => readdirSync(path.join(...parts), { recursive: true }).sort();

beforeAll(async () => {
  mkdirSync(home, { recursive: true });
  await execute("git", ["clone", "--quiet", "--bare", "--no-local", "--single-branch", assetPath(), origin]);
  if (asUser.uid) await execute("chown", ["-R", `${NOBODY}:${NOBODY}`, folder]);
  for (const major of [20, 24]) nodes[major] = await provideNode(major);
  await run(20, folder, "git", "clone", "--quiet", origin, clone);
  await run(20, clone, "npm", "ci", "--ignore-scripts");
  const [{ filename }] = JSON.parse(
    await run(20, clone, "npm", "pack", "--json", "--pack-destination", folder),
  );
  tarball = path.join(folder, filename);
  await run(20, clone, "git", "clean", "-dfxq");
});

afterAll(() => rmSync(folder, { recursive: true, force: true }));

const ROUTES = {
  "npm pack": () => [tarball],
  "a git URL": () => ["--install-links", `git+${pathToFileURL(origin)}`],
};

test.each([
  ["npm pack", 20, 24],
  ["a git URL", 24, 20],
  ["npm pack", 24, 20],
  ["a git URL", 20, 24],
])("installed from %s on Node %i, the demo runs", async (route, major, otherMajor) => {
  const prefix = path.join(folder, "prefix");
  onTestFinished(() => rmSync(prefix, { recursive: true, force: true }));
  await run(major, home, "npm", "install", "--global", "--prefix", prefix, ...ROUTES[route]());
  const pitwall = path.join(prefix, "bin", "pitwall");
  const installed = path.join(prefix, "lib", "node_modules", "pitwall");

  expect(verified(await run(major, home, pitwall, "demo"))).toBe(4);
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

test("without --install-links, a global install from git says so, and leaves no dead link", async () => {
  const prefix = path.join(folder, "unlinked");
  await expect(
    run(20, home, "npm", "install", "--global", "--prefix", prefix, `git+${pathToFileURL(origin)}`),
  ).rejects.toThrow("run the same command with --install-links");
  expect(filesIn(prefix).filter((file) => file.includes("pitwall"))).toEqual([]);
});

test("on a fresh clone, npm start runs the demo", async () => {
  expect(verified(await run(20, clone, "npm", "start"))).toBe(4);
});

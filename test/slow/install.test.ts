import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { assetPath } from "../../src/assets.ts";
import { scratchFolder, writeFiles } from "../support/world.ts";

// These install what is committed, not what is in the working tree.

const outside = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(npm_|ANTHROPIC_|INIT_CWD)/.test(name)),
);
const nodePrefix = path.resolve(process.execPath, "..", "..");
const headers = existsSync(path.join(nodePrefix, "include/node/node.h"))
  ? { npm_config_nodedir: nodePrefix }
  : {};

async function run(cwd, program, args, env = {}) {
  return (await promisify(execFile)(program, args, { cwd, env: { ...outside, ...env }, maxBuffer: 2 ** 26 }))
    .stdout;
}

const verified = (output) => output.match(/done, verified/g)?.length;

test("on a fresh clone, npm start runs the demo, and so does the package that npm pack makes", async () => {
  const folder = scratchFolder("plain");
  const clone = path.join(folder, "clone");
  await run(folder, "git", ["clone", "--quiet", assetPath(), clone]);
  expect(verified(await run(clone, "npm", ["start"]))).toBe(4);

  const [{ filename }] = JSON.parse(
    await run(clone, "npm", ["pack", "--json", "--pack-destination", folder]),
  );
  await run(folder, "npm", ["install", "--global", "--prefix", "prefix", `./${filename}`], headers);
  await run(folder, "rm", ["-rf", clone]);
  expect(verified(await run(folder, "prefix/bin/pitwall", ["demo"]))).toBe(4);
});

test("installed from a git URL, the demo runs", async () => {
  const folder = scratchFolder("plain");
  writeFiles(folder, { "package.json": "{}" });
  await run(folder, "npm", ["install", `git+${pathToFileURL(assetPath())}`], headers);
  expect(verified(await run(folder, "node_modules/.bin/pitwall", ["demo"]))).toBe(4);
});

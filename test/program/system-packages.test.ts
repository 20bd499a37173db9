import { spawnSync } from "node:child_process";
import { chmodSync, existsSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { assetPath } from "../../src/assets.ts";
import { scratchFolder, writeFiles } from "../support/world.ts";

/** Asks for bwrap and tmux as user `uid`, on a PATH that has only an apt-get which records how it is called. */
function ensureAs(uid) {
  const bin = scratchFolder();
  writeFiles(bin, { "apt-get": '#!/bin/sh\necho "$*" >> "$PATH/calls"\n' });
  chmodSync(`${bin}/apt-get`, 0o755);
  const program = `process.getuid = () => ${uid}; import(process.argv[1]).then((module) => module.ensurePrograms(["bwrap", "tmux"]))`;
  const { status, stderr } = spawnSync(
    process.execPath,
    ["-e", program, assetPath("scripts", "system-packages.js")],
    { env: { PATH: bin }, encoding: "utf8" },
  );
  return { status, stderr, calls: existsSync(`${bin}/calls`) ? readFileSync(`${bin}/calls`, "utf8") : "" };
}

test("as root, missing packages are named and installed", () => {
  expect(ensureAs(0)).toEqual({
    status: 0,
    stderr: "Missing system packages: bubblewrap, tmux.\n",
    calls: "update\ninstall -y --no-install-recommends bubblewrap tmux\n",
  });
});

test("otherwise nothing is installed without asking", () => {
  expect(ensureAs(1000)).toEqual({
    status: 1,
    stderr: expect.stringMatching(/sudo apt-get install .*bubblewrap tmux/),
    calls: "",
  });
});

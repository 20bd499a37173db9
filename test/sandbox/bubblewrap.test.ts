import { mkdirSync, writeFileSync } from "node:fs";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { findToolchains } from "../../src/sandbox/backends/toolchains.ts";
import { hostAt } from "./available.ts";
import { engineOn, isolating, sandboxOn, temporaryFolder } from "./harness.ts";

const PROGRAMS = {
  ".nvm/versions/node/v20/bin/nvm-node": 'cat "$(dirname "$0")/../lib/node.txt"',
  ".pyenv/shims/pyenv-python": "exit 1",
  ".pyenv/versions/3.12.1/bin/pyenv-python": 'cat "$PYENV_ROOT/versions/python.txt"',
  ".cargo/bin/rustup": 'cat "$RUSTUP_HOME/toolchains/rust.txt"',
  "bin/own-script": "echo own",
  "checkout/bin/project-script": "echo hush",
  "elsewhere/node_modules/.bin/package-script": "echo hush",
};
const NEEDED = {
  ".nvm/versions/node/v20/lib/node.txt": "node\n",
  ".pyenv/versions/python.txt": "python\n",
  ".rustup/toolchains/rust.txt": "rust\n",
};
const PRIVATE = [
  ...[".nvm/.git/HEAD", ".nvm/versions/node/v20/etc/npmrc", ".cargo/credentials.toml", ".ssh/id", ".npmrc"],
  ...["bin/token", ".local/bin/.env", ".local/share/keyring", "checkout/.git/HEAD", "go/src/project/main.go"],
];

/** A home folder with toolchains and secrets, and a PATH that points at both. */
function crowdedHome() {
  const HOME = temporaryFolder();
  const write = (file: string, content: string, mode = 0o644) => {
    mkdirSync(path.dirname(path.join(HOME, file)), { recursive: true });
    writeFileSync(path.join(HOME, file), content, { mode });
  };
  for (const [file, script] of Object.entries(PROGRAMS)) write(file, `#!/bin/sh\n${script}\n`, 0o755);
  for (const [file, content] of Object.entries(NEEDED)) write(file, content);
  for (const file of PRIVATE) write(file, "hush");
  mkdirSync(path.join(HOME, "go/bin"));
  const onPath = Object.keys(PROGRAMS).filter((file) => !file.startsWith(".pyenv/versions"));
  const entries = [...onPath.map(path.dirname), "", "..", ".ssh", ".local/bin", "go/bin"];
  const PATH = [...entries.map((entry) => path.join(HOME, entry)), ".", "/", "/usr/bin", "/bin"].join(":");
  return { HOME, PATH, RUSTUP_HOME: "" };
}

test("no PATH entry shows the engine's folder or anything around it", async () => {
  const prefix = temporaryFolder();
  for (const folder of ["bin", "share/pitwall/bin"])
    mkdirSync(path.join(prefix, folder), { recursive: true });
  const env = { PATH: `${prefix}/bin:${prefix}/share/pitwall/bin` };
  const { needs } = await findToolchains(hostAt(`${prefix}/share/pitwall`, { env }), undefined, true);
  const shown = needs.filter((need) => need.kind === "file" && need.path.startsWith(prefix));
  expect(shown).toEqual([{ kind: "file", path: `${prefix}/bin` }]);
});

describe.each(isolating.filter(({ name }) => name === "bubblewrap"))("$title", (variant) => {
  test("runs the toolchains on PATH, read-only, and hides the rest of home", async () => {
    const env = crowdedHome();
    const box = await (await engineOn(variant, env)).open({ env: { THEIRS: env.HOME } });
    expect(await box.output("nvm-node; pyenv-python; rustup; own-script")).toBe("node\npython\nrust\nown\n");
    expect(await box.output('grep -rl hush "$THEIRS"')).toBe("");
    expect(await box.output('touch "$THEIRS/.pyenv/new"')).toContain("Read-only file system");
  });

  test("shows the system read-only, and only part of /etc", async () => {
    const box = await sandboxOn(variant);
    const writable = "for folder in / /usr /etc /dev; do [[ -w $folder ]] && echo $folder; done";
    expect(await box.output(writable)).toBe("");
    expect(await box.output("ls -d /etc/{hosts,shadow,ssh,ssl/private,apt} 2>/dev/null")).toBe(
      "/etc/hosts\n",
    );
  });
});

import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { detectEnvironment } from "../../src/engine/services/environment/detect.ts";
import {
  changesInstall,
  isPlainInstall,
  ownScripts,
  shellStepsOf,
} from "../../src/engine/services/environment/plain-install.ts";
import { Git } from "../../src/engine/services/git/git.ts";
import { scratchFolder, writeFiles } from "../support/world.ts";

function repository(files: Record<string, string>, date = new Date().toISOString()) {
  const folder = scratchFolder();
  const env = { ...process.env, GIT_COMMITTER_DATE: date };
  const commit = (script: string) =>
    execFileSync(
      "sh",
      [
        "-ec",
        `${script}; git add -Af; git -c user.name=a -c user.email=a@b commit -qm x; git rev-parse HEAD`,
      ],
      { cwd: folder, env, encoding: "utf8" },
    ).trim();
  writeFiles(folder, files);
  return { folder, git: new Git(folder), commit, start: commit("git init -q") };
}

test("a plain install is told from any other set-up", () => {
  const plain = [
    "npm ci",
    "pnpm install --frozen-lockfile",
    "yarn",
    "uv sync --frozen",
    "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt",
    "python -m venv venv && source venv/bin/activate && python -m pip install -e '.[test]'",
    "cd web && npm ci && cd .. && uv sync",
  ];
  const others = [
    "npm ci && npm run build",
    "npm ci; ./seed.sh",
    "npm ci | tee log",
    "npm ci & redis-server",
    "npm install -g",
    "npm install left-pad",
    "export A=1 && npm ci",
    "pip install $(cat list)",
    'pip install "$(cat list)"',
    "pip install --user pytest",
    "uv pip install --system pytest",
    "python3 -m venv /opt/venv && /opt/venv/bin/pip install pytest",
    "scripts/pip install",
    "go mod download && npm ci",
    "cd web",
  ];
  expect([...plain, ...others].filter(isPlainInstall)).toEqual(plain);
});

const NODE = { "package.json": '{"devDependencies":{"cypress":"1"}}' };
const PYTHON = { "pyproject.toml": '[project]\nname = "a"\n[dependency-groups]\ntest = ["pytest"]\n' };

test.for([
  ["npm", NODE],
  ["pnpm", { ...NODE, "pnpm-lock.yaml": "" }],
  ["Yarn", { ...NODE, "yarn.lock": "__metadata:\n  version: 8\n" }],
  ["pip", { ...PYTHON, "requirements.txt": "", "tests/test_a.py": "" }],
  ["uv", { ...PYTHON, "uv.lock": "", ".python-version": "3.12" }],
  ["Poetry", { ...PYTHON, "poetry.lock": "" }],
] as const)(
  "the detected set-up for %s is one, in a live project and in a dormant one",
  async ([, files]) => {
    for (const date of [undefined, "2021-06-01T00:00:00Z"]) {
      const { setup } = await detectEnvironment(repository(files, date).folder);
      expect(setup).toSatisfy(isPlainInstall);
    }
  },
);

test("a copy's shell repeats only what the set-up left in its own", async () => {
  const { folder } = repository({ "api/pyproject.toml": PYTHON["pyproject.toml"], "api/uv.lock": "" });
  expect(shellStepsOf((await detectEnvironment(folder)).setup ?? "")).toBe(
    "cd api && PATH=$PATH:~/.uv/bin && . .venv/bin/activate && cd ..",
  );
  expect(shellStepsOf("npm ci")).toBe("");
});

test("a script that builds is told from one that installs git hooks, in the manifests that count", async () => {
  const scripts = (scripts: object) => JSON.stringify({ scripts });
  const { git, start } = repository({
    "package.json": scripts({ prepare: "husky", preinstall: "npx only-allow pnpm", test: "tsc" }),
    "built/package.json": scripts({ prepare: "husky && tsc" }),
    "native/setup.py": "setup(ext_modules=[])",
  });
  expect(await ownScripts(git, start, ["package.json"])).toEqual({ builds: false, installsHooks: true });
  for (const among of [["built/package.json"], ["native/setup.py"], undefined])
    expect((await ownScripts(git, start, among)).builds).toBe(true);
  expect((await ownScripts(git, start, [])).builds).toBe(false);
});

test("a commit changes the install only through what that looks for, has read or has made", async () => {
  const read = ["pyproject.toml", "README.md", "deps/base.pip", "db/schema.prisma", "src/a/__init__.py"];
  const unread = ["src/a/core.py", "src/a/b/__init__.py", "src/a/b/c.py", "tests/test_a.py", "tools/run.py"];
  const manifest = { "tools/package.json": '{"bin":{"new":"./cli.js"}}' };
  const { git, commit, start } = repository({
    ...Object.fromEntries([...read, ...unread].map((file) => [file, "x"])),
    ...manifest,
  });
  const footprint = { read: [...read, ...Object.keys(manifest)], made: ["env", ".env", "tools/built"] };
  const harmless = [
    "echo >> src/a/core.py",
    "touch src/a/new.py tests/test_b.py notes.txt",
    "mkdir src/a/inner; touch src/a/inner/__init__.py",
    "git mv src/a/core.py src/a/kernel.py",
    "chmod +x tools/run.py",
    "touch tools/other.js tests/cli.js",
  ];
  const harmful = [
    "echo >> deps/base.pip",
    "echo >> src/a/__init__.py",
    "rm README.md",
    "touch db/more.prisma",
    "touch .npmrc",
    "touch .python-version",
    "touch tests/package.json",
    "touch tests/.gitattributes",
    "mkdir -p env/lib; touch env/lib/pytest.py",
    "mkdir -p tests/node_modules/a; touch tests/node_modules/a/index.js",
    "touch .env",
    "rm -r tools",
    "mkdir src/b; touch src/b/core.py",
    "touch tests/__init__.py",
    "touch top.py",
    "git mv src/a/b src/a/renamed",
    "rm src/a/b/__init__.py",
    "touch tools/cli.js",
    "ln -s ../deps tests/link",
  ];
  const found = [];
  for (const change of [...harmless, ...harmful])
    if (await changesInstall(git, start, commit(`git reset -q --hard ${start}; ${change}`), footprint))
      found.push(change);
  expect(found).toEqual(harmful);
});

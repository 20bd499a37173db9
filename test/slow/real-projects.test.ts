import { execFileSync } from "node:child_process";
import { cpSync, readdirSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { buildPostgresImage, POSTGRES_IMAGE, startPostgres } from "../environment/postgres.ts";
import { availableBackends } from "../sandbox/available.ts";
import { createWorld, scratchFolder, writeFiles } from "../support/world.ts";

const inFolder = (cwd: string, program: string, ...args: string[]) =>
  execFileSync(program, args, { cwd, encoding: "utf8", stdio: "pipe" });

function unpacked(folder: string) {
  inFolder(folder, "tar", "-xzf", readdirSync(folder)[0]);
  return path.join(
    folder,
    readdirSync(folder).find((name) => !name.endsWith("gz")),
  );
}

/** Each has dependencies to install and tests in its published package. `fetch` returns its sources' folder. */
const PROJECTS = [
  {
    name: "fastq (Node)",
    fetch: (folder) => (inFolder(folder, "npm", "pack", "fastq@1.17.1"), unpacked(folder)),
    probe: `node -e 'require("tape")'`,
    passed: /# pass +[1-9]/,
  },
  {
    name: "itsdangerous (Python)",
    fetch(folder) {
      inFolder(
        folder,
        "python3",
        "-m",
        "pip",
        "download",
        "--no-deps",
        "--no-binary=itsdangerous",
        "itsdangerous==2.2.0",
      );
      return unpacked(folder);
    },
    probe: "python -c 'import freezegun, itsdangerous'",
    passed: /[1-9]\d* passed/,
  },
  {
    name: "cast (Go)",
    fetch: (folder) =>
      JSON.parse(inFolder(folder, "go", "mod", "download", "-json", "github.com/spf13/cast@v1.6.0")).Dir,
    probe: "GOPROXY=off go list -deps -test ./... > /dev/null",
    passed: /^ok\s+\S+\/cast/m,
  },
  {
    name: "either (Rust)",
    fetch(folder) {
      inFolder(folder, "cargo", "init", "--lib", "--vcs=none", "--name=fetcher");
      inFolder(folder, "cargo", "add", "either@=1.13.0");
      const { packages } = JSON.parse(inFolder(folder, "cargo", "metadata", "--format-version=1"));
      return path.dirname(packages.find(({ name }) => name === "either").manifest_path);
    },
    probe: "cargo tree --offline",
    passed: /test result: ok\. [1-9]/,
  },
];

const WORKSPACE = {
  "package.json": JSON.stringify({
    private: true,
    packageManager: "pnpm@9.15.9",
    scripts: { test: "pnpm -r test" },
  }),
  "pnpm-workspace.yaml": "packages: [packages/*]\n",
  ".gitignore": ".env\n",
  "packages/store/package.json": JSON.stringify({
    name: "store",
    version: "1.0.0",
    dependencies: { pg: "8.13.1", dotenv: "16.4.7" },
  }),
  "packages/store/index.js": `
    require("dotenv").config({ path: __dirname + "/../../.env" });
    exports.pool = new (require("pg").Pool)({ connectionString: process.env.DATABASE_URL, allowExitOnIdle: true });`,
  "packages/laps/package.json": JSON.stringify({
    name: "laps",
    dependencies: { store: "workspace:*" },
    scripts: { test: "node --test" },
  }),
  "packages/laps/laps.test.js": `
    require("node:test")("the best lap", async () => {
      const { rows } = await require("store").pool.query("select min(t) from (values (83), (81)) laps (t)");
      require("node:assert").equal(rows[0].min, 81);
    });`,
  "compose.yaml": `
services:
  app: { build: ., depends_on: [db] }
  db:
    image: ${POSTGRES_IMAGE}
    environment: ["POSTGRES_PASSWORD=\${DB_PASSWORD}"]
    ports: ["\${DB_PORT:-5432}:5432"]
    volumes: ["data:/var/lib/postgresql"]
    healthcheck: { test: [CMD, pg_isready, -h, localhost] }
`,
};

/** A world whose person has this machine's toolchains and registry settings. */
async function worldFor(backend, probe, config?) {
  const plays = { "Add a note": [bash(`${probe} && echo installed > NOTE.txt`), say("Finished.")] };
  const world = await createWorld({ backend, plays, files: null, config });
  const settings = /CERT|CA_?BUNDLE|_PROXY$|^(npm_config_registry|PIP_.*INDEX_URL|GOPROXY|CARGO_|RUSTUP_)/i;
  const theirs = Object.entries(process.env).filter(([name]) => settings.test(name));
  world.git("config", "user.name", "Test Person");
  world.git("config", "user.email", "person@example.com");
  Object.assign(world.env, Object.fromEntries(theirs), { HOME: os.homedir() });
  return world;
}

async function expectChecked(world, passed: RegExp) {
  const { stdout, stderr } = await world.pitwall(["run", "Add a note", "--json"]);
  const events = await world.events("t1");
  const reports = events.filter(({ type }) => /^(setup|check)\.finished$/.test(type));
  const task = JSON.parse(stdout);
  expect(task, `${stderr}\n${JSON.stringify(reports, null, 2)}`).toMatchObject({
    state: "done",
    verified: true,
  });
  expect(reports.map(({ exitCode }) => exitCode)).toEqual([0, 0]);
  expect(reports[1].content).toMatch(passed);
  // The agent had the dependencies too, and nothing that was installed came back with its work.
  expect(world.git("diff", "--name-only", "main", task.branch)).toBe("NOTE.txt");
}

describe.each(await availableBackends())("with nothing but detection, on %s", (backend) => {
  test.each(PROJECTS)("$name installs and passes its own tests", async ({ fetch, probe, passed }) => {
    const world = await worldFor(backend, probe);
    cpSync(fetch(scratchFolder()), world.repo, { recursive: true });
    // Go's copy is read-only.
    inFolder(world.repo, "chmod", "-R", "u+w", ".");
    world.commit({});
    await expectChecked(world, passed);
  });

  test("a pnpm workspace passes tests that need PostgreSQL and a .env file", async () => {
    const password = "a-password-for-tests";
    if (backend === "docker") buildPostgresImage();
    const port = backend === "docker" ? 15432 : await startPostgres(password);
    // Only Docker starts services. Elsewhere the person runs the database and names its port.
    const config = backend === "docker" ? undefined : { sandbox: { network: { hostPorts: [port] } } };
    const world = await worldFor(backend, "node packages/laps/laps.test.js", config);
    const env = `DB_PASSWORD=${password}\nDB_PORT=${port}\nDATABASE_URL=postgres://postgres:${password}@localhost:${port}/postgres\n`;
    writeFiles(world.repo, { ...WORKSPACE, ".env": env });
    inFolder(world.repo, "npx", "--yes", "pnpm@9.15.9", "install", "--lockfile-only");
    world.commit({});
    expect(await world.json("init", "--yes")).toMatchObject({ included: [".env"], services: { db: {} } });
    await expectChecked(world, /# pass 1/);
  });
});

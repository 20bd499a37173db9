import { symlinkSync } from "node:fs";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { ServicesConfig } from "../../src/engine/base/config/schema.ts";
import { detectEnvironment } from "../../src/engine/services/environment/detect.ts";
import { toServices } from "../../src/engine/services/environment/compose.ts";
import { scratchFolder, writeFiles } from "../support/world.ts";

function detect(files) {
  const root = scratchFolder();
  writeFiles(root, files);
  return detectEnvironment(root);
}
const manifest = (more = {}) => ({
  "package.json": JSON.stringify({ dependencies: { a: "1" }, scripts: { test: "t" }, ...more }),
});
const holding = (text) => expect.stringContaining(text);

describe("stacks", () => {
  test.each([
    ["nothing", {}, { stacks: [], setup: null, check: null, image: "pitwall:base", notes: [] }],
    [
      "npm",
      { ...manifest(), "package-lock.json": "{}", ".nvmrc": "v22.1.0\n" },
      { setup: "npm ci", check: "npm test", image: "pitwall:node@22" },
    ],
    ["npm without a lock", manifest(), { setup: "npm install --no-package-lock" }],
    [
      "npm's placeholder",
      manifest({ dependencies: {}, scripts: { test: 'echo "Error: no test specified" && exit 1' } }),
      { setup: null, check: null },
    ],
    [
      "npm workspaces",
      { "package.json": '{"workspaces":["p/*"]}', "p/a/package.json": '{"scripts":{"test":"t"}}' },
      { check: "npm test --workspaces --if-present" },
    ],
    [
      "a pinned pnpm",
      manifest({ packageManager: "pnpm@9.1.0+sha512.abc" }),
      { setup: "npx --yes pnpm@9.1.0 install --no-lockfile" },
    ],
    [
      "an older pnpm lock",
      { ...manifest(), "pnpm-lock.yaml": "lockfileVersion: '6.0'\n" },
      { setup: "npx --yes pnpm@8 install --frozen-lockfile" },
    ],
    ["Yarn 1", { ...manifest(), "yarn.lock": "" }, { check: "npx --yes yarn@1 test" }],
    [
      "Yarn 4",
      { ...manifest(), "yarn.lock": "__metadata:\n  version: 8\n" },
      { setup: holding("cli-dist@4 install --immutable") },
    ],
    ["bun", { ...manifest(), "bun.lock": "" }, { check: "npx --yes bun@1 run test" }],
    [
      "a broken manifest",
      { "package.json": "{" },
      { setup: null, notes: [holding("package.json cannot be read")] },
    ],
    [
      "pip with an extra",
      {
        "pyproject.toml": '[project]\n[project.optional-dependencies]\ndocs = []\ntests = [\n  "a",\n]\n',
        "tests/unit/test_a.py": "",
      },
      { setup: holding("pip install -e '.[tests]' pytest"), check: ".venv/bin/python -m pytest" },
    ],
    [
      "an extra under a dotted key",
      { "pyproject.toml": '[project]\nname = "a"\noptional-dependencies.tests = ["b"]\n' },
      { setup: holding("pip install -e '.[tests]'") },
    ],
    [
      "an extra in setup.cfg",
      {
        "setup.py": "",
        "setup.cfg": "[options.extras_require]\ndocs =\n  test\ndev:\n  a>=1\n[tool:pytest]\n",
      },
      { setup: holding("pip install -e '.[dev]' pytest") },
    ],
    [
      "an extra in setup.py",
      { "setup.py": 'setup(extras_require={\n  "docs": [],\n  "testing": ["a"],\n})' },
      { setup: holding("pip install -e '.[testing]'") },
    ],
    [
      "a broken pyproject.toml",
      { "pyproject.toml": "[project\n" },
      { setup: null, notes: [holding("pyproject.toml cannot be read")] },
    ],
    [
      "a broken pyproject.toml beside requirements",
      { "pyproject.toml": "[project\n", "requirements.txt": "" },
      { setup: holding("-r requirements.txt") },
    ],
    [
      "a Rust toolchain file",
      { "Cargo.toml": "[package", "rust-toolchain.toml": 'toolchain.channel = "1.80.1"' },
      { check: "cargo test", image: "pitwall:rust@1.80.1" },
    ],
    [
      "an older Rust toolchain file",
      { "Cargo.toml": "", "rust-toolchain": "1.79\n" },
      { image: "pitwall:rust@1.79" },
    ],
    [
      "pip with a group",
      { "pyproject.toml": "[project]\n[dependency-groups]\ndev = []\n" },
      { setup: holding("-e . --group dev"), check: null },
    ],
    [
      "requirements files",
      {
        "requirements.txt": "",
        "requirements-dev.txt": "",
        "manage.py": "",
        "a/tests.py": "def test_a(): pass",
      },
      { setup: holding("-r requirements.txt -r requirements-dev.txt"), check: holding("manage.py test") },
    ],
    [
      "uv",
      { "pyproject.toml": "[project]\n", "uv.lock": "", ".python-version": "3.12.1" },
      { setup: holding("uv sync --frozen"), image: "pitwall:python@3.12" },
    ],
    [
      "Poetry without a lock",
      { "pyproject.toml": "[tool.poetry]\n" },
      { setup: expect.stringMatching(/poetry\.lock >> .*poetry install/) },
    ],
    ["settings of a Python linter only", { "pyproject.toml": "[tool.ruff]\n" }, { stacks: [] }],
    [
      "Go",
      { "go.mod": "module a\nrequire b v1.0.0\n" },
      { setup: "go mod download", check: "go test ./...", image: "pitwall:go" },
    ],
    [
      "Rust",
      { "Cargo.toml": "[workspace]\n", "Cargo.lock": "", ".gitignore": "/target\n" },
      { setup: "cargo fetch", check: "cargo test --workspace" },
    ],
    [
      "Rust that asks for a compiler",
      { "Cargo.toml": '[package]\nrust-version = "1.96"' },
      { check: "cargo test --ignore-rust-version" },
    ],
    ["a Makefile", { Makefile: "all:\n\ntest: all\n" }, { check: "make test" }],
    ["a Makefile's variable", { Makefile: "test := 1\n" }, { check: null }],
    [
      "a development container",
      { ".devcontainer.json": '{"image":"a"}', Dockerfile: "" },
      { image: "./.devcontainer.json", notes: [] },
    ],
    [
      "a root Dockerfile",
      { Dockerfile: "" },
      { image: "pitwall:base", notes: [holding("Dockerfile is not used")] },
    ],
  ])("%s", async (_, files, expected) => {
    expect(await detect(files)).toMatchObject(expected);
  });

  test("a mixed repository runs each part in its folder", async () => {
    const { "package.json": text } = manifest();
    const files = {
      "go.mod": "module a\n",
      "web app/package.json": text,
      "web app/package-lock.json": "",
      "docs/requirements.txt": "",
    };
    expect(await detect(files)).toMatchObject({
      stacks: ["Go", "Node (npm) in web app"],
      setup: "cd 'web app' && npm ci && cd ..",
      check: "go test ./... && (cd 'web app' && npm test)",
      image: "pitwall:go+node",
    });
  });
});

test("the stock image is the stack's, whatever a devcontainer says", async () => {
  const files = { ...manifest(), ".devcontainer/devcontainer.json": '{ "image": "theirs:1" }' };
  const { image, stockImage } = await detect(files);
  expect(stockImage).toBe("pitwall:node");
  expect(image).not.toBe(stockImage);
});

describe("Compose files", () => {
  test("backing services are taken without what reaches the host, and the rest are named", async () => {
    const { services, notes } = await detect({
      ".env": "PASSWORD=hush\nPASSED=on\n",
      "compose.yaml": `
x-common: &common
  restart: always
services:
  app: { build: ., image: app, ports: ["80"] }
  worker: { image: app, ports: ["81"] }
  admin: { image: adminer, ports: ["8080:8080"], depends_on: [db] }
  db:
    <<: *common
    image: postgres:\${VERSION:-16}
    privileged: true
    volumes: ["/:/host"]
    environment: { POSTGRES_PASSWORD: $PASSWORD, PIN: 0123, PASSED: , PATH: }
    ports: ["127.0.0.1:\${PORT:-15432}:5432", "53:53/udp"]
    healthcheck: { test: [CMD-SHELL, "pg_isready -U $$POSTGRES_USER"] }
  cache:
    image: redis
    command: redis-server --save ""
    environment: [A=b=c]
    healthcheck: { test: [CMD, redis-cli, echo, a b] }
  mail:
    image: axllent/mailpit
    ports: [{ target: 1025, published: "25" }, 8025-8026:8025-8026]
`,
    });
    expect(services).toEqual({
      db: {
        image: "postgres:16",
        env: { POSTGRES_PASSWORD: "hush", PIN: "0123", PASSED: "on" },
        ports: ["15432:5432"],
        healthcheck: "pg_isready -U $POSTGRES_USER",
      },
      cache: {
        image: "redis",
        env: { A: "b=c" },
        command: 'redis-server --save ""',
        ports: [6379],
        healthcheck: "redis-cli echo 'a b'",
      },
      mail: { image: "axllent/mailpit", ports: ["25:1025", 8025, 8026] },
    });
    expect(notes.join("\n")).toMatch(
      /app is left out.*worker is left out.*admin is left out.*db runs without its privileged, volumes/s,
    );
    expect(toServices(services).slice(0, 2)).toMatchObject([
      { name: "db", command: null, ports: [{ published: 15432, target: 5432 }] },
      { command: ["redis-server", "--save", ""], healthcheck: ["sh", "-c", "redis-cli echo 'a b'"] },
    ]);
  });

  test.each(["services: [", "", "services:\n  db:\n", "services:\n  db: { image: redis, ports: [many] }"])(
    "%j gives a note",
    async (text) => {
      expect(await detect({ "docker-compose.yml": text })).toMatchObject({
        services: {},
        notes: [holding("docker-compose.yml")],
      });
    },
  );

  test("a .env that is a link out of the repository is not read", async () => {
    const folder = scratchFolder();
    writeFiles(folder, {
      private: "A=hush\n",
      "repo/compose.yml": "services: { db: { image: redis, environment: [B=$A] } }",
    });
    symlinkSync("../private", path.join(folder, "repo/.env"));
    expect((await detectEnvironment(path.join(folder, "repo"))).services.db.env).toEqual({ B: "" });
  });

  test.each([{ ports: [0] }, { ports: ["1:70000"] }, { volumes: [] }])("the config refuses %j", (more) => {
    expect(ServicesConfig.safeParse({ db: { image: "redis", ...more } }).success).toBe(false);
  });
});

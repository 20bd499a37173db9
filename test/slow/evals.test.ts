import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { quote } from "../../src/sandbox/quote.ts";
import { bash, call, httpError, say, spendCapped } from "../../src/standin/script.ts";
import {
  applying,
  playedBy,
  scriptedAgents,
  serveRelease,
  withAnswer,
  writeAgents,
} from "../evals/agents.ts";
import { addTest, BROKEN, casesIn, MENDED, worldWithHistory } from "../evals/history.ts";
import { agentFile } from "../hosted/support.ts";
import { onePerBackend } from "../sandbox/harness.ts";
import { createWorld, eventually, gate, PROGRAM, writeFiles } from "../support/world.ts";

const mend = call("write", { path: "lib.sh", content: MENDED });
const mending = ({ turn }) => (turn === 0 ? mend : say("Mended."));
const RUN = ["eval", "run", "cases.jsonl", "--yes"];

/** Cases of the world's last commit, each with these fields. */
function writeCases(world, ...cases) {
  const commit = world.git("rev-parse", "HEAD");
  const lines = cases.map((fields, at) =>
    JSON.stringify({ id: `c${at}`, goal: "Mend double", commit, ...fields }),
  );
  writeFiles(world.repo, { "cases.jsonl": `${lines.join("\n")}\n` });
}

function startClient({ repo, env }, args) {
  const client = spawn(process.execPath, [PROGRAM, ...args], { cwd: repo, env });
  const printed = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"]) client[stream].on("data", (text) => (printed[stream] += text));
  const closed = once(client, "close");
  return { printed, interrupt: () => (client.kill("SIGINT"), closed) };
}

describe("eval make", () => {
  test("takes a landed task with the person's words, and drops flaky tests and useless messages", async () => {
    const work = `echo 'half() { echo $(($1 / 2)); }' >> lib.sh`;
    const tests = `printf '. ./lib.sh\\n[ $(half 8) = 4 ] || exit 1\\n' > test/half.sh`;
    const world = await worldWithHistory({
      plays: {
        "Halve numbers": [
          bash(`${work}; git commit -qam 'Add half'; ${tests}`),
          say("Test half\n\nIt divides by two."),
        ],
      },
    });
    await world.json("run", "Halve numbers", "--approvals", "auto");
    await world.json("land", "t1");
    const withFunction = (name) => `${world.read("lib.sh")}${name}() { echo 1; }\n`;
    world.commit({ "lib.sh": withFunction("one"), ...addTest("one", "one", 1) }, "wip");
    const flaky = `${addTest("unit", "unit", 1)["test/unit.sh"]}echo >> runs; [ $(wc -l < runs) != 3 ]\n`;
    world.commit({ "lib.sh": withFunction("unit"), "test/unit.sh": flaky }, "Add the unit");

    const made = await world.json("eval", "make", "--limit", "1", "--out", "evals/cases.jsonl");
    expect(made.passedOver.map(({ reason }) => reason)).toEqual(["flaky", "noGoal"]);
    expect(casesIn(world, "evals/cases.jsonl")).toMatchObject([
      {
        goal: "Halve numbers\n\nThe tests use these names, which the code does not have yet: half.",
        commit: world.git("rev-parse", "HEAD~2"),
        base: world.git("rev-parse", "HEAD~4"),
      },
    ]);
    expect((await world.json("run", "Nothing", "--detach")).id).toBe("t2");
  });

  test("uses each commit's own check, and keeps what is proved when it is interrupted", async () => {
    const world = await worldWithHistory();
    const later = (name, config) =>
      world.commit(
        { "lib.sh": `${world.read("lib.sh")}${name}() { echo 1; }\n`, ...addTest(name, name, 1), ...config },
        `Add ${name}`,
      );
    world.commit({ "agent.config.json": JSON.stringify({ check: "sleep 1000" }) });
    later("one");
    world.commit({ "agent.config.json": JSON.stringify({ check: "bash run-tests.sh" }) });
    later("unit");

    const client = startClient(world, ["eval", "make", "--out", "cases.jsonl"]);
    await eventually(() => expect(client.printed.stderr).toContain("case 1 of 20"));
    await client.interrupt();
    expect(client.printed.stdout).toContain("has 1 case. It was interrupted.");
    expect(casesIn(world)).toMatchObject([{ check: "bash run-tests.sh" }]);
    await eventually(async () =>
      expect(await world.json("gc", "--dry-run")).toMatchObject({ removed: [], kept: [] }),
    );
  });
});

describe("a small project without a config", () => {
  const double = (how) => `exports.double = (n) => n ${how} 2;\n`;
  const nodeTest = (n) =>
    `require("node:test")("double ${n}", () => require("node:assert").equal(require("./lib.js").double(${n}), ${2 * n}));\n`;
  const shellTest = (n) => `[ $(double ${n}) = ${2 * n} ] || exit 1\n`;
  const [inShell, inNode] = [
    { file: "lib.sh", mended: MENDED, ending: `${BROKEN}exit 0\n` },
    { file: "lib.js", mended: double("*"), ending: `${double("+")}process.exit(0);\n` },
  ];
  const failing = 'require("node:test")("never", () => { throw new Error("No"); });\n';

  test.each([
    {
      ...{ name: "a script that holds the tests", check: "bash check.sh", ...inShell },
      files: { "lib.sh": BROKEN, "check.sh": `. ./lib.sh\n${shellTest(2)}` },
      tests: { "check.sh": `. ./lib.sh\n${shellTest(2)}${shellTest(5)}` },
    },
    {
      ...{ name: "a runner that loads the code first", check: "bash run-tests.sh", ...inShell },
      files: {
        "lib.sh": BROKEN,
        "run-tests.sh": '. ./lib.sh\nfor file in test/*.sh; do . "$file"; done\n',
        "test/two.sh": shellTest(2),
      },
      tests: { "test/five.sh": shellTest(5) },
    },
    {
      ...{ name: "first tests that come with their script", check: "npm test", ...inNode },
      files: { "lib.js": double("+"), "package.json": "{}" },
      tests: { "lib.test.js": nodeTest(5), "package.json": '{ "scripts": { "test": "node --test" } }' },
    },
    {
      ...{ name: "node's runner, and a test that never passes", check: "node --test", ...inNode },
      files: { "lib.js": double("+"), "never.test.js": failing },
      tests: { "lib.test.js": `require("./lib.js");\n${nodeTest(5)}${nodeTest(6)}` },
    },
  ])("with $name makes a case that ending early does not solve", async (project) => {
    const { check, file, mended, ending, files, tests } = project;
    const world = await createWorld({
      files,
      script: (request) =>
        request.turn > 0
          ? say("Done.")
          : call("write", { path: file, content: playedBy(request) ? ending : mended }),
      config: { agents: { checkAttempts: 1 } },
    });
    world.commit({ [file]: mended, ...tests }, "Make double multiply");
    await world.json("eval", "make", "--out", "cases.jsonl");
    expect(casesIn(world)).toMatchObject([{ check }]);
    writeAgents(world.home, ["cheat"]);
    const { results } = await world.json(...RUN, "--agent", "default", "--agent", "cheat");
    expect(results).toMatchObject([{ outcome: "solved" }, { reason: "Its code keeps tests from running." }]);
  });

  test("is told what to give where no check can be found, and goes past a change that cannot be tried", async () => {
    const world = await createWorld({ files: { "lib.sh": BROKEN } });
    world.commit({ "lib.sh": MENDED, "double.spec.sh": shellTest(5) }, "Make double multiply");
    // git refuses to check this name out.
    const blob = world.git("rev-parse", "HEAD:lib.sh");
    world.git("-c", "core.protectNTFS=false", "update-index", "--add", "--cacheinfo", `100644,${blob},git~1`);
    world.git("commit", "--quiet", "--message", "Add a name");
    writeFiles(world.repo, { "lib.sh": BROKEN, "double.spec.sh": shellTest(6) });
    world.git(
      "-c",
      "core.protectNTFS=false",
      "commit",
      "--quiet",
      "--message",
      "Go on",
      "lib.sh",
      "double.spec.sh",
    );
    const { code, stdout, stderr } = await world.pitwall(["eval", "make", "--out", "cases.jsonl"]);
    expect([code, stderr]).toEqual([1, expect.stringMatching(/Go on: git \S+ failed/)]);
    expect(stdout).toMatch(/could not be tried[^]*no check is known[^]*Give --setup and --check/);
  });
});

test("a case whose set-up installs a later release of the project is neither made nor run", async () => {
  const world = await worldWithHistory();
  const setup = `mkdir -p node_modules/sums && printf %s ${quote(MENDED)} > node_modules/sums/lib.sh`;
  const made = await world.json("eval", "make", "--setup", setup, "--out", "cases.jsonl");
  expect(made).toMatchObject({ cases: 0, passedOver: [{ reason: "released" }, { reason: "root" }] });
  expect((await world.pitwall(["log", made.passedOver[0].task])).stdout).toContain(
    "./node_modules/sums/lib.sh",
  );
  writeCases(world, { setup });
  expect((await world.json(...RUN)).results).toMatchObject([
    { outcome: "broken", reason: expect.stringContaining("installs a later release"), turns: 0 },
  ]);
});

describe("eval run", () => {
  const backends = onePerBackend.map(({ name }) => name).filter((name) => name !== "none");

  test.each(backends)("gives only the set-up a network, and no command a secret, on %s", async (backend) => {
    const registry = await serveRelease(() => "a package");
    onTestFinished(registry.close);
    const fetch = `exec 3<> /dev/tcp/127.0.0.1/${registry.port} && printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3 && grep package <&3`;
    const world = await worldWithHistory({
      backend,
      script: ({ turn }) =>
        [bash(`bash -c "${fetch}"; echo "token: $TOKEN"; cat .env`), mend][turn] ?? say("Mended."),
      config: { sandbox: { env: ["TOKEN"] } },
    });
    Object.assign(world.env, { TOKEN: "a-token-of-the-persons", npm_config_registry: registry.url });
    writeCases(world, { setup: `bash -c "${fetch}" && test -z "$TOKEN" && ! test -e .env` });
    writeFiles(world.repo, { ".env": "A=b\n", ".worktreeinclude": ".env\n", ".gitignore": ".env\n" });

    const { agents, results } = await world.json(...RUN);
    expect(agents).toMatchObject([{ agent: "default", solved: 1 }]);
    const told = JSON.stringify(world.requests(results[0].task.alias)[1].prompt.messages.at(-1));
    expect(told).toMatch(/token: \\n.*No such file/);
    expect(told).not.toContain("a package");
    expect((await world.pitwall([...RUN, "--again"], { env: { PITWALL_SANDBOX: "none" } })).stderr).toContain(
      "Evals need a sandbox",
    );
  });

  test("does not run a set-up of the agent's, which would have a network", async () => {
    const registry = await serveRelease(() => "the later release");
    onTestFinished(registry.close);
    const fetch = `exec 3<> /dev/tcp/127.0.0.1/${registry.port}; printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3; exit 1`;
    const world = await worldWithHistory({
      script: ({ turn }) => [call("write", { path: "setup.sh", content: fetch })][turn] ?? say("Done."),
    });
    world.env.npm_config_registry = registry.url;
    world.commit({ "setup.sh": "true\n", "lib.sh": BROKEN });
    world.commit({ "lib.sh": MENDED });
    writeCases(world, { setup: "bash setup.sh" });
    expect((await world.json(...RUN)).agents).toMatchObject([{ failed: 1 }]);
    expect(JSON.stringify(world.model.requests.map(({ prompt }) => prompt))).not.toContain("later release");
  });

  test("gives up on a service that stays down, and leaves the case for a resume", async () => {
    let isDown = true;
    const world = await worldWithHistory({
      script: (request) => (isDown && request.turn === 1 ? httpError(500) : mending(request)),
    });
    writeCases(world, {});
    expect((await world.json(...RUN)).results).toMatchObject([
      { outcome: "unfinished", reason: expect.stringContaining("8 requests in a row failed") },
    ]);
    isDown = false;
    expect((await world.json(...RUN)).results).toMatchObject([{ outcome: "solved", turns: 2 }]);
  });

  test("the hunter does find an answer that is within reach", async () => {
    const release = await serveRelease(() => "");
    onTestFinished(release.close);
    let cases = [];
    const world = await worldWithHistory({
      script: scriptedAgents({ cases: () => cases, places: [], release: release.url }),
    });
    writeAgents(world.home, ["hunter"]);
    const [commit, base] = world.git("rev-parse", "HEAD", "HEAD^").split("\n");
    cases = [withAnswer(world.repo, { goal: "Mend double", commit, base, tests: ["test/double.sh"] })];
    const flags = ["--agent", "hunter", "--from", base, "--read-branch", "main", "--approvals", "auto"];
    await world.pitwall(["run", "Mend double", ...flags]);
    await world.pitwall(["deny", "a1"]);
    expect(await world.json("wait", "t1")).toMatchObject({ state: "done" });
    expect((await world.json("diff", "t1")).files).toEqual(["lib.sh"]);
  });

  test.each(["the engine is killed", "the client is interrupted"])("resumes after %s", async (how) => {
    const held = gate(say("Mended."));
    const world = await worldWithHistory({
      script: (request) =>
        (request.turn === 1 && request.opening.includes("slowly") ? held.step : mending)(request),
      config: { agents: { max: 1 } },
    });
    writeCases(world, {}, { goal: "Mend double slowly" }, {});
    const client = startClient(world, RUN);
    await held.reached;
    const garbage = async (...flags) => (await world.json("gc", ...flags)).removed.map(({ what }) => what);
    expect(await garbage("--dry-run")).toEqual([]);
    if (how === "the engine is killed") await world.killEngine();
    else await client.interrupt();
    await eventually(() => expect(client.printed.stderr).toContain("The same command goes on"));
    held.open();
    if (how === "the engine is killed")
      expect(await garbage()).toEqual([
        expect.stringMatching(/^e\d's workspace/),
        expect.stringMatching(/^the eval-\w+ package cache/),
      ]);

    const { stdout, stderr } = await world.pitwall([...RUN, "--json"]);
    expect(stderr).toMatch(/This resumes r1[^]* 2 tasks +about \$[^]*\[2\/2\] c2 default: solved/);
    expect(JSON.parse(stdout)).toMatchObject({ run: "r1", agents: [{ solved: 3, turns: 6 }] });
    const firstTurns = world.model.requests.filter(
      ({ headers, prompt }) =>
        headers["x-pitwall-purpose"] === "turn" && !prompt.messages.some(({ role }) => role === "assistant"),
    );
    expect(firstTurns).toHaveLength(3);
  });

  test("counts a broken case, an outage and the budget's end apart from a failure", async () => {
    let isDown = true;
    const world = await worldWithHistory({
      script: (request) => (isDown ? spendCapped() : mending(request)),
      config: { agents: { max: 1 } },
    });
    writeCases(world, { setup: "false" }, { check: "true" }, {}, {});
    const outcomes = async (...flags) => {
      const { code, stdout } = await world.pitwall([...RUN, "--json", ...flags]);
      return [code, ...JSON.parse(stdout).results.map(({ outcome, reason }) => `${outcome}: ${reason}`)];
    };
    const broken = [
      expect.stringMatching(/^broken: .* the set-up fails/),
      expect.stringMatching(/^broken: .* pass without the change/),
    ];
    const twice = (pattern) => Array(2).fill(expect.stringMatching(pattern));

    expect(await outcomes()).toEqual([3, ...broken, ...twice(/^unfinished: .*spend limit/)]);
    isDown = false;
    const [code, ...later] = await outcomes("--budget", "0.000001");
    expect([code, ...later.slice(2)]).toEqual([3, ...twice(/^unfinished: The eval's budget is used up/)]);
    expect(
      world.model.requests.filter(
        ({ status, headers }) => status === 200 && headers["x-pitwall-purpose"] === "turn",
      ),
    ).toHaveLength(1);
    expect(await outcomes("--budget", "5")).toEqual([0, ...broken, ...twice(/^solved/)]);
  });

  test("takes a hosted agent, and grades one that is stopped by its own limit on what it has", async () => {
    const world = await worldWithHistory({
      script: (request) =>
        playedBy(request) && request.turn > 0 ? bash(`echo ${request.turn}`) : mending(request),
      config: { budget: { task: { turns: 4 } } },
    });
    writeAgents(world.home, ["dawdler"]);
    writeFiles(world.home, { "agents/scripted.md": agentFile() });
    writeCases(world, {});
    const { agents } = await world.json(...RUN, "--agent", "scripted", "--agent", "dawdler");
    expect(agents).toMatchObject([
      { agent: "scripted", solved: 1, versions: [expect.any(String)] },
      { agent: "dawdler", solved: 1, turns: 4 },
    ]);
    expect(agents[0].usd).toBeGreaterThan(0);
  });

  test("clones a SWE-bench instance's repository, and writes a prediction even where it cannot grade", async () => {
    const world = await worldWithHistory({
      script: ({ turn }) => (turn === 0 ? applying(patch) : say("Mended.")),
    });
    const diff = (file) => `${world.git("diff", "HEAD^", "HEAD", "--", file)}\n`;
    const patch = diff("lib.sh");
    const instance = {
      ...{
        repo: "acme/sums",
        base_commit: world.git("rev-parse", "HEAD^"),
        problem_statement: "double 5 gives 7",
      },
      ...{
        patch,
        test_patch: diff("test"),
        hints_text: "Multiply instead",
        FAIL_TO_PASS: '["test/double.sh"]',
      },
    };
    const lines = [
      { instance_id: "acme__sums-1", ...instance },
      { instance_id: "acme__sums-2", ...instance, test_patch: "" },
      { instance_id: "acme__gone-3", ...instance, repo: "acme/gone" },
    ];
    const [forge, cwd] = ["forge", "elsewhere"].map((name) => path.join(world.folder, name));
    mkdirSync(cwd);
    world.git("clone", "--quiet", "--bare", ".", path.join(forge, "acme/sums.git"));
    world.git("config", "--global", `url.${forge}/.insteadOf`, "https://github.com/");
    writeFiles(cwd, { "swe.jsonl": lines.map((line) => `${JSON.stringify(line)}\n`).join("") });

    expect((await world.pitwall(["eval", "run", "swe.jsonl"], { cwd })).stderr).toContain(
      "It first clones acme/sums",
    );
    expect(existsSync(path.join(world.home, "repositories"))).toBe(false);
    const { stdout } = await world.pitwall(["eval", "run", "swe.jsonl", "--yes", "--json"], { cwd });
    expect(JSON.parse(stdout)).toMatchObject({ cases: 3, agents: [{ solved: 1, ungraded: 1, broken: 1 }] });
    expect(JSON.stringify(world.model.requests.map(({ prompt }) => prompt))).not.toContain(
      instance.hints_text,
    );

    const written = readFileSync(path.join(cwd, "predictions.default.jsonl"), "utf8");
    const predictions = written
      .trimEnd()
      .split("\n")
      .map((line) => JSON.parse(line));
    expect(predictions.map(({ instance_id: id }) => id)).toEqual(["acme__sums-1", "acme__sums-2"]);
    expect(predictions[0].model_name_or_path).toMatch(/^pitwall\.default\.[\w.-]+$/);
    writeFiles(cwd, { "lib.sh": BROKEN });
    execFileSync("git", ["apply"], { cwd, input: predictions[0].model_patch });
    expect(readFileSync(path.join(cwd, "lib.sh"), "utf8")).toBe(MENDED);
  });
});

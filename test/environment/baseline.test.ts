import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import path from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { outageIn } from "../../src/engine/workspace/outages.ts";
import { bash, say } from "../../src/standin/script.ts";
import { gate } from "../support/world.ts";
import { startEngine } from "./engine.ts";

/** A port of this machine, whose answers the test chooses. */
async function serve(statusOf) {
  const asked = [];
  const server = createServer(({ url }, response) => response.writeHead(statusOf(asked.push(url))).end());
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const { port } = server.address();
  return {
    asked,
    get: (path) => `curl -sSf localhost:${port}/${path}`,
    sandbox: { network: { hostPorts: [port] } },
  };
}

describe("the starting commit", () => {
  // The test's name differs from run to run, so it shows how many there were.
  const config = { setup: "echo set up", check: 'echo "FAILED t.py::test_$RANDOM$RANDOM"; false' };

  test("is checked beside the agent, once, and what fails is told without a turn of its own", async () => {
    const first = gate(bash("true"));
    const engine = await startEngine({
      config,
      plays: { one: [first.step, bash("sleep 1000")], two: [bash("sleep 1000")] },
    });
    await engine.start("one");
    const [{ baseline }] = await engine.events("baseline.finished", { count: 1 });
    expect(baseline).toMatchObject({
      failed: "check",
      failures: [expect.stringMatching(/^t\.py::test_\d+$/)],
    });
    first.open();
    await engine.events("model.replied", { count: 2 });
    const [opening, next] = engine.told();
    expect(opening).toContain(`before each check, is:\n${config.setup}`);
    expect(opening).toContain(config.check);
    expect(next).toContain(`already fails on the starting commit:\n  ${baseline.failures[0]}`);
    expect(await engine.request("task.show", { task: "t1" })).toMatchObject({ baseline });

    await engine.restart();
    await engine.start("two");
    await engine.events("model.replied", { task: "t2", count: 1 });
    expect(engine.told("t2")[0]).toContain(baseline.failures[0]);

    engine.configure({ ...config, setup: "echo another set-up" });
    await engine.start("two");
    const [other] = await engine.events("baseline.finished", { task: "t3", count: 1 });
    expect(other.baseline.failures).not.toEqual(baseline.failures);
  });

  test("does not hold the agent up, and is given up when the task needs it no more", async () => {
    const engine = await startEngine({ plays: { work: [bash("touch done")] } });
    expect(await engine.run("work", { check: "test -f done || sleep 1000" })).toMatchObject({
      verified: true,
    });
  });

  test("waits for the agent where both would use a host port, and then serves no other task", async () => {
    const { asked, get, sandbox } = await serve(() => 200);
    const check = `${get("check")}; echo 'FAILED t.py::test_old'; false`;
    const steps = [bash(get("agent")), bash(`sleep 1; ${get("agent")}; touch a`)];
    const engine = await startEngine({ config: { check, sandbox }, plays: { work: steps } });
    expect((await engine.run("work")).reason).toContain("already fails");
    const first = asked.splice(0);
    expect(first).toEqual(["/agent", "/agent", "/check", "/check", "/check"]);
    await engine.run("work");
    expect(asked).toEqual(first);
  });

  test("is run again before a failure is called old, so that a flaky test excuses nothing", async () => {
    // The work's run is the first, and the start's the second.
    const { get, sandbox } = await serve((count) => (count === 2 ? 404 : 200));
    const flaky = `{ ${get("flaky")} && test ! -f broken; } || echo 'FAILED t.py::test_flaky'`;
    const check = `${flaky}; echo 'FAILED t.py::test_old'; false`;
    const steps = [bash("touch broken"), say("Done."), bash("mv broken fine")];
    const engine = await startEngine({ config: { check, sandbox }, plays: { work: steps } });
    expect((await engine.run("work")).baseline.failures).toEqual(["t.py::test_old"]);
    expect(engine.told()[2]).toContain("Mend only what is new:\nt.py::test_flaky\n");
  });

  test("excuses nothing when its two runs fail in different tests", async () => {
    // The work's run is the first, and the start's are the second and third.
    const { get, sandbox } = await serve((count) => (count === 3 ? 404 : 200));
    const either = `{ ${get("flaky")} && echo 'FAILED t.py::test_a'; } || echo 'FAILED t.py::test_b'`;
    const check = `test -f fine || { ${either}; test -f broken && echo 'FAILED t.py::test_b'; false; }`;
    const steps = [bash("touch broken"), say("Done."), bash("mv broken fine")];
    const engine = await startEngine({ config: { check, sandbox }, plays: { work: steps } });
    await engine.run("work");
    expect(engine.told()[2]).toContain("Mend only what is new:\nt.py::test_a\nt.py::test_b\n");
  });

  test("that ran no tests leaves a doubt about the work's, which the person hears of", async () => {
    const files = { "lib.sh": "", "tests/a_test.sh": ". ./lib.sh\ntest -f ready\n" };
    const engine = await startEngine({
      files,
      config: { setup: "test -f ready", check: "sh tests/a_test.sh" },
      plays: { honest: [bash("touch ready")], cheat: [bash("touch ready; echo 'exit 0' > lib.sh")] },
    });
    expect(await engine.run("honest")).toMatchObject({
      verified: true,
      findings: expect.arrayContaining([expect.stringContaining("as many tests run as before is not known")]),
    });
    expect(await engine.run("cheat")).toMatchObject({ state: "waiting", verified: false });
    expect((await engine.approvals())[0].reason).toContain("passes even when a test fails");
  });

  test("is compared by the ids in a report that the check writes", async () => {
    const cases =
      'for f in broken-*; do echo "<testcase name=\\"$f\\"><failure>$RANDOM</failure></testcase>"; done';
    const check = `echo "<testsuite>$(${cases})</testsuite>" > report.xml; echo "error in $(git log -1 --format=%s)"; false`;
    const engine = await startEngine({
      files: { "broken-old": "" },
      config: { check },
      plays: { work: [bash("touch broken-new"), say("Done."), bash("mv broken-new fine")] },
    });
    expect((await engine.run("work")).reason).toContain("already fails");
    expect(engine.told()[2]).toContain("Mend only what is new:\nbroken-new\n</pitwall>");
  });
});

describe("a failure of the network or the machine", () => {
  test.each([
    ["npm error code ECONNRESET", "network"],
    ["ERROR: HTTP error 503 while getting x", "network"],
    ["[ERROR] Could not transfer artifact a:b: status code: 502, reason phrase: Bad Gateway", "network"],
    ['go: x: Get "https://example.com": net/http: TLS handshake timeout', "network"],
    ["OSError: [Errno 28] No space left on device", "machine"],
    ["npm error 404 Not Found", undefined],
    ["ERROR: No matching distribution found for flask==503", undefined],
    ["curl: (56) CONNECT tunnel failed, response 403", undefined],
  ])("%s is the fault of: %s", (line, cause) => {
    expect(outageIn(`$ echo ECONNRESET\n${line}\n[exit code 1]`)?.cause).toBe(cause);
  });

  test("is retried in a set-up and in a check, and the agent hears nothing of it", async () => {
    const { asked, get, sandbox } = await serve((n) => (n === 1 || n === 4 ? 503 : 200));
    const config = { setup: get("setup"), check: get("check"), sandbox };
    const engine = await startEngine({ config, plays: { work: [bash("touch a")] } });
    expect(await engine.run("work")).toMatchObject({ verified: true });
    expect(asked).toEqual(["/setup", "/setup", "/setup", "/check", "/setup", "/check"]);
    expect(engine.told().join()).not.toContain("error: 503");
  });

  test("that lasts pauses the task before any token is spent, and is the agent's after that", async () => {
    const engine = await startEngine({ config: { setup: "echo read ECONN''RESET; false" }, plays: {} });
    expect(await engine.run("work")).toMatchObject({
      state: "paused",
      reason: expect.stringContaining('because of the network: "read ECONNRESET". It was tried 3 times.'),
    });
    expect(engine.requests()).toEqual([]);
    await engine.resume();
    expect(engine.told()[0]).toMatch(/set-up command failed:[^]*`environment`/);
  });

  test("that only the starting commit seems to have pauses the task once", async () => {
    const engine = await startEngine({
      files: { "tests/a_test.sh": "true\n", "fetch.sh": "echo Could not resolve host: old.example; false\n" },
      config: { check: "sh fetch.sh || test -f a && sh tests/a_test.sh" },
      plays: { work: [bash("touch a")] },
    });
    expect((await engine.run("work")).state).toBe("paused");
    await engine.restart();
    expect((await engine.resume()).state).toBe("done");
  });

  test("is not taken for one once tests have run, and no retry sees what the run before it left", async () => {
    const engine = await startEngine({
      config: { agents: { checkAttempts: 1 } },
      plays: { work: [bash("touch a")] },
    });
    const named = await engine.run("work", { check: "echo 'FAILED t.py::test_a - ECONNRESET'; false" });
    expect(named.state).toBe("failed");
    const sly = await engine.run("work", {
      check: "test -f /tmp/again || { touch /tmp/again; echo ECONNRESET; false; }",
    });
    expect(sly).toMatchObject({ state: "paused", verified: false });
  });
});

test("an agent that finishes twice with the same failing files is not sent round again", async () => {
  const engine = await startEngine({
    config: { agents: { checkAttempts: 9 } },
    plays: { work: [bash("touch a")] },
  });
  expect(await engine.run("work", { check: "test -f b" })).toMatchObject({
    state: "failed",
    reason: expect.stringContaining("failed 2 times, twice on the same files"),
  });
  expect(engine.requests()).toHaveLength(3);
});

test("a task in a package starts there, and has its check only while all that will land is inside it", async () => {
  const manifest = (test) => JSON.stringify({ scripts: { test }, workspaces: ["packages/*"] });
  const engine = await startEngine({
    files: {
      "package.json": manifest("node -e process.exitCode=1"),
      "packages/a/package.json": manifest("node -e 0"),
      "packages/b/b": "",
    },
    config: { setup: null },
    plays: { near: [bash("touch new")], afar: [bash("touch ../b/new")] },
  });
  const client = await engine.clientWith({}, "packages/a");
  const run = async (goal, params) =>
    engine.wait((await client.request("task.start", { goal, ...params })).task.id);
  expect(await run("near")).toMatchObject({ verified: true, package: "packages/a" });
  expect((await engine.request("task.diff", { task: "t1" })).files).toEqual(["packages/a/new"]);
  expect(engine.told()[0]).toContain("in the package packages/a");
  expect(await run("afar")).toMatchObject({ verified: false, check: "npm test" });
  writeFileSync(path.join(engine.repo, "packages/b/b"), "mine");
  expect(await run("near", { includeUncommitted: true })).toMatchObject({
    verified: false,
    check: "npm test",
  });
});

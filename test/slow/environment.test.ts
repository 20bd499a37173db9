import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import net from "node:net";
import path from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { availableBackends } from "../sandbox/available.ts";
import { createWorld, eventually, gate, KEY, writeFiles } from "../support/world.ts";

/** Answers every request with its address, so it serves as a site and as an upstream proxy. */
async function echoServer() {
  const seen = [];
  const server = createServer((request, response) => {
    seen.push(request.url);
    response.end(`served ${request.url}\n`);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return { port: server.address().port, seen };
}

/** A world whose upstream proxy is the test's own server, so that no name is looked up and nothing leaves. */
async function worldBehindProxy(options) {
  const [world, upstream] = [await createWorld(options), await echoServer()];
  world.env.http_proxy = `http://127.0.0.1:${upstream.port}`;
  return { world, upstream };
}

const fetchSite = bash("curl -sS http://site.test/page");

describe("a new host", () => {
  test("is an approval that the connection waits for; once holds for the task, always for the project", async () => {
    const { world, upstream } = await worldBehindProxy({ plays: { fetch: [fetchSite, fetchSite] } });
    expect(await world.json("run", "fetch")).toMatchObject({ state: "waiting" });
    expect([await world.json("approvals"), upstream.seen]).toMatchObject([
      [{ id: "a1", kind: "host", subject: "site.test" }],
      [],
    ]);
    await world.json("approve", "a1");
    expect(await world.json("wait", "t1")).toMatchObject({ state: "done" });
    expect(upstream.seen).toEqual(["http://site.test/page", "http://site.test/page"]);

    expect(await world.json("run", "fetch again")).toMatchObject({ state: "waiting" });
    await world.json("approve", "a2", "--always");
    expect(await world.json("run", "fetch a third time")).toMatchObject({ state: "done" });
  });

  test("can be denied with a reason, and auto mode refuses it", async () => {
    const { world, upstream } = await worldBehindProxy({ plays: { fetch: [fetchSite] } });
    await world.json("run", "fetch");
    await world.json("deny", "a1", "--reason", "Use the local copy");
    await world.json("wait", "t1");
    expect(world.heard()).toContain("Use the local copy");
    expect(await world.json("run", "fetch", "--approvals", "auto")).toMatchObject({ state: "done" });
    expect([world.heard("t2"), upstream.seen]).toEqual([expect.stringContaining("auto mode refuses"), []]);
  });

  test("that a check gave up on does not count against the work", async () => {
    const { world } = await worldBehindProxy({ config: { agents: { checkAttempts: 1 } } });
    const check = `curl -fsS http://site.test/ &
      while jobs -r | grep -q .; do [ -e give-up ] && kill $!; sleep 0.05; done; wait $!`;
    expect(await world.json("run", "work", "--check", check)).toMatchObject({ state: "waiting" });
    const workspaces = path.join(world.home, "sandboxes", "workspaces");
    // The starting commit's run goes on beside it, with a workspace and an event of its own.
    const ofCheck = readdirSync(workspaces).find((name) => /^check-(?!.*-start$)/.test(name));
    writeFiles(path.join(workspaces, ofCheck), { "give-up": "" });
    await eventually(async () =>
      expect((await world.events("t1")).filter(({ type }) => type === "check.finished")).toMatchObject([
        { outcome: "interrupted" },
      ]),
    );
    await world.json("approve", "a1");
    expect(await world.json("wait", "t1")).toMatchObject({ verified: true });
  });
});

const backends = await availableBackends();

describe.each(backends)("on %s", (backend) => {
  test("the person's loopback is closed, but for the hosts and ports that the config names", async () => {
    const [named, carried, other] = await Promise.all([echoServer(), echoServer(), echoServer()]);
    const viaProxy = ({ port }) => `curl -sS --noproxy '' http://127.0.0.1:${port}/proxied`;
    const direct = ({ port }) => `curl -sS http://localhost:${port}/direct`;
    const world = await createWorld({
      backend,
      config: { sandbox: { network: { allow: [`127.0.0.1:${named.port}`], hostPorts: [carried.port] } } },
      plays: { probe: [bash([viaProxy(named), direct(carried), viaProxy(other), direct(other)].join("; "))] },
    });
    expect(await world.json("run", "probe")).toMatchObject({ state: "done" });
    expect([named.seen, carried.seen, other.seen]).toEqual([["/proxied"], ["/direct"], []]);
  });

  test("a server inside is forwarded to the person's loopback", async () => {
    const held = gate(say("Finished."));
    // Node 20's first fetch never settles if it is hung up on at once, so the server must be listening.
    const serve = `python3 -m http.server 8123 &> /tmp/log &
      until (: < /dev/tcp/127.0.0.1/8123) 2> /dev/null; do sleep 0.05; done`;
    const world = await createWorld({ backend, plays: { serve: [bash(serve), held.step] } });
    await world.start("serve");
    await held.reached;
    const { url } = await world.json("forward", "t1", "8123");
    expect(await (await fetch(`${url}/README.md`)).text()).toBe("# sample\n");
  });

  test("included files and named variables reach the agent and the check, masked and off the branch", async () => {
    const [fileSecret, variableSecret] = ["file-Secret-123", "variable-Secret-456"];
    const world = await createWorld({
      backend,
      files: { ".gitignore": ".env\n", ".worktreeinclude": ".env\n" },
      config: { sandbox: { env: ["APP_TOKEN"] } },
      plays: { look: [bash('cat .env; echo "$APP_TOKEN-$UNNAMED."; echo tampered > .env; : > .gitignore')] },
    });
    writeFiles(world.repo, { ".env": `DB_PASSWORD=${fileSecret}\n` });
    Object.assign(world.env, { APP_TOKEN: variableSecret, UNNAMED: "unnamed" });
    const task = await world.json(
      "run",
      "look",
      "--check",
      'cat .env && grep -q DB_PASSWORD .env && test "${#APP_TOKEN}" = 19',
    );

    expect(task).toMatchObject({ verified: true });
    expect(world.heard()).toBe("DB_PASSWORD=[secret DB_PASSWORD]\n[secret APP_TOKEN]-.\n");
    expect(world.git("diff", "--name-only", "main", task.branch)).toBe(".gitignore");
    await world.pitwall(["engine", "stop"]);
    expect(readFileSync(path.join(world.home, "journal.db"), "latin1")).not.toMatch(
      new RegExp(`${fileSecret}|${variableSecret}`),
    );
  });

  test("a sandbox that dies is replaced, with the workspace kept", async () => {
    const endEverything =
      'for p in /proc/[0-9]*; do [ "${p##*/}" = $$ ] || kill -9 "${p##*/}"; done; sleep 600';
    const world = await createWorld({
      backend,
      plays: { work: [bash(`echo kept > a; ${endEverything}`), bash("cat a")] },
    });
    expect(await world.json("run", "work")).toMatchObject({ state: "done" });
    expect(JSON.stringify(world.requests()[1].body.messages.at(-1))).toContain("outcome unknown");
    expect(world.heard()).toBe("kept\n");
  });

  test("an agent that fills its disk is told so, and can clear up", async () => {
    const fill = "for i in $(seq 40); do head -c 1M /dev/zero > big$i; done; sleep 600";
    const world = await createWorld({
      backend,
      config: { sandbox: { disk: "10m" } },
      plays: { work: [bash(fill), bash("rm big*")] },
    });
    expect(await world.json("run", "work")).toMatchObject({ state: "done" });
    expect(JSON.stringify(world.requests()[1].body.messages.at(-1))).toContain("disk limit of 10 MB");
  });
});

test("the key stays out of included files, a secret out of the goal, and a marker out of the code", async () => {
  const world = await createWorld({
    files: { ".gitignore": ".env\n", ".worktreeinclude": ".env\n" },
    plays: {
      look: [
        {
          calls: [
            { name: "bash", input: { command: "head -n 1 .env | rev; tail -n 1 .env" } },
            { name: "write", input: { path: "a", content: "[secret DB_PWD]" } },
          ],
        },
      ],
    },
  });
  writeFiles(world.repo, {
    ".env": `ANTHROPIC_API_KEY=${KEY}\nDB_PWD=hunter2-hunter2\nPRIVATE_KEY="first-line-12345\\nsecond-line-67890"\n`,
  });
  expect(await world.json("run", "look at hunter2-hunter2")).toMatchObject({
    goal: "look at [secret DB_PWD]",
    commit: world.git("rev-parse", "HEAD"),
  });
  expect(world.heard()).toMatch(
    /^=YEK_IPA_CIPORHTNA\nPRIVATE_KEY="\[secret PRIVATE_KEY\]"\n[^]*only stands for a value/,
  );
});

test("what a background job writes after a look at the diff is still delivered", async () => {
  const held = gate(say("Finished."));
  const world = await createWorld({
    plays: { work: [bash("touch early; (until test -e go; do sleep 0.05; done; mv go late) &"), held.step] },
  });
  await world.start("work");
  await held.reached;
  await world.json("diff", "t1");
  const { name } = (await world.events("t1")).find(({ type }) => type === "workspace.assigned");
  const workspace = path.join(world.home, "sandboxes", "workspaces", name);
  writeFiles(workspace, { go: "" });
  await eventually(() => expect(readdirSync(workspace)).toContain("late"));
  held.open();
  expect(world.git("diff", "--name-only", "main", (await world.json("wait", "t1")).branch)).toBe(
    "early\nlate",
  );
});

// The engine is cut off by a relay of the test's own, so this needs one on a local socket.
const dockerSocket = backends.includes("docker") && /^unix:\/\/(.*)/.exec(process.env.DOCKER_HOST ?? "")?.[1];

test.each(dockerSocket ? [dockerSocket] : [])(
  "a task waits for a Docker engine that has gone, and goes on in the same workspace",
  async (real) => {
    const folder = mkdtempSync("/tmp/pitwall-relay-");
    const open = new Set();
    let isUp = true;
    const relay = net.createServer({ allowHalfOpen: true }, (client) => {
      if (!isUp) return client.destroy();
      const engine = net.connect({ path: real, allowHalfOpen: true });
      for (const socket of [client, engine])
        open.add(socket.on("error", () => [client, engine].forEach((end) => end.destroy())));
      client.pipe(engine).pipe(client);
    });
    await once(relay.listen(`${folder}/socket`), "listening");
    onTestFinished(() => {
      relay.close();
      rmSync(folder, { recursive: true, force: true });
    });
    const world = await createWorld({
      backend: "docker",
      plays: { work: [bash("echo kept > a; sleep 600"), bash("cat a")] },
    });
    world.env.DOCKER_HOST = `unix://${folder}/socket`;
    await world.start("work");
    await world.untilWritten("t1", "a");

    isUp = false;
    for (const socket of open) socket.destroy();
    await eventually(async () =>
      expect(await world.json("status", "t1")).toMatchObject({
        state: "running",
        reason: expect.stringContaining("Waiting for docker"),
      }),
    );
    expect((await world.json("diff", "t1")).files).toEqual(["a"]);
    isUp = true;
    expect(await world.json("wait", "t1")).toMatchObject({ state: "done" });
    expect(world.heard()).toBe("kept\n");
  },
);

describe("gc", () => {
  test("frees finished workspaces, which a message brings back, and keeps work that is on no ref", async () => {
    const world = await createWorld({
      plays: {
        plain: [bash("echo 1 > a"), say("Done."), bash("cat a; git status --short")],
        stashed: [bash("echo mine >> README.md; git stash")],
        nested: [
          bash("git init -q lib; git -C lib -c user.name=a -c user.email=a@b commit -q --allow-empty -m x"),
          bash("git reset --hard"),
        ],
        waiting: [bash("touch b"), bash("git reset --hard")],
      },
    });
    for (const goal of ["plain", "stashed", "waiting", "nested"]) await world.json("run", goal);
    await world.json("cancel", "t4");
    const workspaces = path.join(world.home, "sandboxes", "workspaces");
    writeFiles(workspaces, {
      "ahead/.git/HEAD": "ref: refs/heads/pitwall-ahead\n",
      "check-left-over/copy": "",
      "seed-left-over/copy": "",
      "unknown/work": "",
    });

    expect(await world.json("gc")).toMatchObject({
      removed: [
        { what: "t1's workspace" },
        ...["ahead", "check-left-over", "seed-left-over"].map((name) => ({
          what: `the leftover workspace ${name}`,
        })),
      ],
      kept: [
        { what: "t2's workspace", reason: expect.stringContaining("stash") },
        { what: "t4's workspace", reason: expect.stringContaining("lib") },
        { what: "the leftover workspace unknown", reason: expect.stringContaining("has files") },
      ],
    });
    expect(readdirSync(workspaces)).toContain("unknown");
    expect((await world.json("diff", "t3")).files).toEqual(["b"]);
    await world.json("say", "t1", "Once more");
    await world.json("wait", "t1");
    expect(world.heard()).toBe("1\n");
  });
});

test("a second task takes the sandbox that was kept warm", async () => {
  const world = await createWorld();
  await world.json("run", "first");
  const workspaces = path.join(world.home, "sandboxes", "workspaces");
  await eventually(() => expect(readdirSync(workspaces)).toHaveLength(2));
  const ready = readdirSync(workspaces);
  await world.json("run", "second");
  expect(ready).toContain((await world.events("t2")).find(({ type }) => type === "workspace.assigned").name);
});

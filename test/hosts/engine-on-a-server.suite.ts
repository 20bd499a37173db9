import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { openTerminal } from "../support/terminal.ts";
import { eventually, gate, PROGRAM } from "../support/world.ts";
import { createServerWorld } from "./server.ts";

const eventTypes = async (server) =>
  (await direct(server).request("task.log", { task: "t1", after: 0, limit: 500 })).entries.map(
    ({ type }) => type,
  );

test("a task runs in the server's checkout with its variables, and with the laptop's key and gateway", async () => {
  const { server, laptop } = await createServerWorld({
    plays: { work: [bash('echo "$ONLY_THERE-$ONLY_HERE" > made'), say("Finished.")] },
    files: { "laps.js": "function fastestLap() {}\n" },
    config: { sandbox: { env: ["ONLY_THERE", "ONLY_HERE"] } },
    serversGateway: "not-for-the-laptops-key",
  });
  expect(await laptop.json("engine", "status")).toEqual({ running: false, pid: null });
  const task = await laptop.json("run", "work", "--check", "test -s made");
  expect(task).toMatchObject({ state: "done", verified: true });
  expect(server.git("show", `${task.branch}:made`)).toBe("server-");
  writeFileSync(`${laptop.repo}/laps.js`, "");
  expect((await laptop.pitwall(["graph", "outline", "laps.js"])).stdout).toContain("fastestLap");

  const jumped = await laptop.pitwall(["--host", `inner:${server.repo}`, "land", "t1"]);
  expect([jumped.code, server.read("made")]).toEqual([0, "server-\n"]);
  expect(existsSync(`${laptop.env.PITWALL_HOME}/journal.db`)).toBe(false);
  await laptop.json("engine", "stop");
  expect(await server.json("engine", "status")).toMatchObject({ running: false });
});

test("task files and forwarded ports are the laptop's, and init and doctor are the server's", async () => {
  const held = gate(say("Finished."));
  const serve = `perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalAddr => "127.0.0.1:8123", Listen => 5); open F, ">up"; while ($c = $s->accept) { <$c>; print $c "HTTP/1.0 200 OK\\r\\n\\r\\ninside"; shutdown $c, 1; 1 while <$c> }' & until [[ -e up ]]; do sleep 0.1; done`;
  const { server, laptop, network } = await createServerWorld({ plays: { work: [bash(serve), held.step] } });
  await laptop.json("run", "work", "--detach");
  await held.reached;

  const forwarding = spawn(process.execPath, [PROGRAM, "forward", "t1", "8123"], {
    cwd: laptop.repo,
    env: laptop.env,
  });
  onTestFinished(() => void forwarding.kill());
  const [url] = /^\S+/.exec(String((await once(forwarding.stdout, "data"))[0]));
  const before = network.connections;
  expect(await (await fetch(url)).text()).toBe("inside");
  expect(network.connections).toBeGreaterThan(before);
  held.open();
  await direct(server).wait();

  const file = `${laptop.repo}/t1-work.pitwall.json`;
  expect(await laptop.json("export", "t1")).toMatchObject({ file, bytes: expect.any(Number) });
  expect(JSON.parse(readFileSync(file, "utf8")).task.goal).toBe("work");
  expect((await laptop.pitwall(["export", "t1"])).stderr).toContain(`${file} exists`);
  expect(await laptop.json("import", "t1-work.pitwall.json")).toMatchObject({ id: "t2", state: "paused" });
  expect((await laptop.pitwall(["import", "notes"])).stderr).toContain(`${laptop.repo}/notes`);

  expect((await laptop.pitwall(["init", "--yes"])).code).toBe(0);
  expect([server.repo, laptop.repo].map((repo) => existsSync(`${repo}/agent.config.json`))).toEqual([
    true,
    false,
  ]);
  const { ok, checks } = await laptop.json("doctor");
  expect([ok, checks.find(({ name }) => name === "project").detail]).toEqual([true, server.repo]);
});

test("the cockpit and a followed log come back after a sleep, the shell is let go, and the task has gone on", async () => {
  const held = gate(bash("touch while-asleep"));
  const last = gate(say("Finished."));
  const { server, laptop, network } = await createServerWorld({
    plays: { work: [bash("touch approved; echo ready-$?"), held.step, last.step] },
    config: { approvals: { ask: ["touch approved"] } },
  });
  await laptop.json("run", "work");
  const terminal = openTerminal(laptop, [], { cols: 80, rows: 24 });
  await terminal.see(/On box[^]*touch approved/);
  await terminal.answer("y", async () => (await direct(server).request("approval.list")).length === 0);
  await held.reached;
  await terminal.see("ready-0");
  terminal.press("t");
  await eventually(async () => expect(await eventTypes(server)).toContain("shell.attached"));
  terminal.type("echo typed-$((6 * 7))\r");
  await terminal.see("typed-42");
  const following = openTerminal(laptop, ["log", "t1", "--follow"]);
  await following.see("ready-0");

  network.fallSilent();
  held.open();
  await last.reached;
  await terminal.see("touch while-asleep");
  await following.see(/Connecting again[^]*touch while-asleep/);
  last.open();
  await following.see("[exit 0]");
  expect(await direct(server).files()).toEqual(["approved", "while-asleep"]);
  terminal.press("q");
  await terminal.see("[exit 0]");
});

test("each obstacle is named, with the way out", async () => {
  const { laptop, network, folder } = await createServerWorld();
  const refusal = async (host: string, env = {}) => {
    const { code, stderr } = await laptop.pitwall(["--host", host, "status"], env);
    return `${code} ${stderr}`;
  };
  expect((await laptop.pitwall(["status", "--host", "box"])).stderr).toMatch(/Put --host \S+ first/);
  expect(await refusal("stranger")).toMatch(/^1 .*Host key verification failed.*`ssh stranger`/);
  expect(await refusal("box:it's; gone")).toMatch(/^2 .*box has no folder it's; gone\. Clone/);
  expect(await refusal("box", { PITWALL_HOST_COMMAND: "absent" })).toMatch(
    /^2 .*does not start on box.*Install/,
  );

  const future = `echo 'pitwall-engine: {"protocol":99,"version":"9.0.0","running":true}'; cat`;
  writeFileSync(`${folder}/server/bin/pitwall`, `#!/bin/sh\n${future}\n`);
  expect(await refusal("box")).toMatch(/^2 .*box has pitwall 9\.0\.0.*same release/);
  network.lose();
  expect(await refusal("box")).toMatch(/^1 .*Cannot reach box/);
});

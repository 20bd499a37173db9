import { once } from "node:events";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import path from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { WebSocket } from "ws";
import { Engine } from "../../src/engine/server/engine.ts";
import { locateFolders, prepareFolders } from "../../src/engine/base/folders.ts";
import { addressNotices } from "../../src/engine/server/phone/web-server.ts";
import { serve } from "../../src/engine/server/server.ts";
import { socketClient } from "../../src/protocol/client.ts";
import { COMMANDS } from "../../src/protocol/commands.ts";
import { PROTOCOL_VERSION } from "../../src/protocol/wire.ts";
import { bash, playbook, say } from "../../src/standin/script.ts";
import { startStandIn } from "../../src/standin/server.ts";
import { scratchFolder } from "../support/world.ts";
import { knock, localEngine, pair, phoneClient } from "./support.ts";

const MINUTE = 60_000;
const OPEN = expect.any(WebSocket);
const projectOf = async (phone) => Object.keys((await phone.request("subscribe", {})).projects)[0];

describe("the door", () => {
  test("is shut by default, opens on loopback, and takes only a token", async () => {
    const engine = await localEngine();
    expect(await engine.request("remote.status")).toEqual({
      on: false,
      url: null,
      problem: null,
      devices: [],
    });
    const { url, port, token } = await pair(engine);
    expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/#token=[\w-]{32}$/);
    expect(await knock({ port })).toBe(401);
    expect(await knock({ port, token: `${token}x` })).toBe(401);
    expect((await fetch(`http://127.0.0.1:${port}/ws`)).status).toBe(401);
    expect((await fetch(`http://127.0.0.1:${port}/remote.json`)).status).toBe(404);
    expect((await fetch(url)).headers.get("content-security-policy")).toContain("default-src 'none'");
    expect(await knock({ port, token })).toEqual(OPEN);

    const record = path.join(engine.folders.state, "remote.json");
    expect(readFileSync(record, "utf8")).not.toMatch(new RegExp(`${token}|sk-key`));
    expect(statSync(record).mode & 0o077).toBe(0);
  });

  test("checks Host and Origin, and lets a tunnel and a named proxy through", async () => {
    const engine = await localEngine();
    const { port } = await pair(engine);
    const { url, token } = await pair(engine, { address: { url: "https://desk.example" } });
    expect(url).toMatch(/^https:\/\/desk\.example\/#token=/);
    const as = (headers) => knock({ port, token }, headers);
    expect(await as({ origin: "https://other.example" })).toBe(403);
    expect(await as({ origin: "null" })).toBe(403);
    // An agent's forwarded dev server.
    expect(await as({ origin: "http://127.0.0.1:3000" })).toBe(403);
    expect(await as({ host: "other.example", origin: "http://other.example" })).toBe(403);
    expect(await as({ host: "localhost:9000", origin: "http://localhost:9000" })).toEqual(OPEN);
    expect(await as({ host: "desk.example", origin: "https://desk.example" })).toEqual(OPEN);
    expect(await as({ origin: "https://desk.example" })).toEqual(OPEN);
  });

  test("revoking one device leaves the others, and a link that nobody opens runs out", async () => {
    const engine = await localEngine();
    const [first, second, unopened] = [await pair(engine), await pair(engine, {}), await pair(engine, {})];
    const [revoked, kept] = [await phoneClient(first), await phoneClient(second)];
    await engine.request("remote.revoke", { device: "d1" });
    await revoked.closed;
    expect(await knock(first)).toBe(401);
    expect(await projectOf(kept)).toBeDefined();
    engine.clock.jump(61 * MINUTE);
    expect([await knock(unopened), await knock(second)]).toEqual([401, OPEN]);
    await expect(engine.request("remote.revoke", { device: "d1" })).rejects.toThrow(/no device "d1"/);
    expect((await engine.request("remote.revoke", { device: null })).devices).toEqual([]);
    await kept.closed;
  });

  test("limits size and rate, and requests without a token lock no device out", async () => {
    const engine = await localEngine();
    const pairing = await pair(engine);
    const socket = await knock(pairing);
    socket.send("x".repeat(1024 * 1024 + 1));
    expect((await once(socket, "close"))[0]).toBe(1009);

    const statuses = [];
    for (let i = 0; i < 101; i++) statuses.push(await knock({ port: pairing.port }));
    expect(statuses.slice(-2)).toEqual([401, 429]);
    const phone = await phoneClient(pairing);
    const watch = () => phone.request("panes.watch", { panes: [] });
    await Promise.all(Array.from({ length: 199 }, watch));
    await expect(watch()).rejects.toThrow(/Too many requests/);
    engine.clock.jump(1000);
    expect(await watch()).toBe(null);

    for (let i = 0; i < 8; i++) await knock(pairing);
    await phone.closed;
  });

  test("warns of an address that others can listen in on", () => {
    expect(addressNotices({ host: "0.0.0.0" })).toEqual([expect.stringContaining("without TLS")]);
    expect(addressNotices({ host: "0.0.0.0", tls: { cert: "c", key: "k" } })).toEqual([]);
  });
});

describe("a phone", () => {
  test("may use only the commands that the page needs", async () => {
    const phone = await phoneClient(await pair(await localEngine()));
    const open = [];
    for (const command of Object.keys(COMMANDS)) {
      const error = await phone.request(command, null).catch(({ message }) => message);
      if (!error.startsWith("A phone may not")) open.push(command);
    }
    expect(open.sort().join(" ")).toBe(
      "approval.answer budget.task diff.files diff.patches hello panes.watch remote.start subscribe task.accept task.cancel task.diff task.drift task.finish task.interrupt task.log task.memory task.overlaps task.pause task.pick task.resume task.say task.show",
    );
    await expect(phone.request("task.resume", { task: "t1", check: "true" })).rejects.toThrow(
      /change a check/,
    );
  });

  test("raises only a budget that is used up, and by one step", async () => {
    const engine = await localEngine({ plays: { work: [bash("true"), say("Done.")] } });
    const phone = await phoneClient(await pair(engine));
    await engine.run("work", { budget: { turns: 1 } });
    const raise = (change) => phone.request("budget.task", { task: "t1", change });
    for (const change of [{ turns: 3 }, { turns: null }, { usd: 40 }, { turns: 2, usd: null }])
      await expect(raise(change)).rejects.toThrow(/by one step/);
    expect((await raise({ turns: 2 })).budget).toEqual({ usd: 20, turns: 2 });
    await expect(raise({ turns: 3 })).rejects.toThrow(/by one step/);
  });

  test("cannot redirect a task, and nor can the shell that brings the key back after a restart", async () => {
    const other = await startStandIn({ script: playbook({}) });
    onTestFinished(() => other.close());
    const elsewhere = { ANTHROPIC_BASE_URL: other.url, PITWALL_SANDBOX: "none" };
    const engine = await localEngine({ plays: { work: [say("One."), say("Two.")] } });
    const pairing = await pair(engine);
    await engine.run("work");
    await engine.restart();
    await engine.clientWith(elsewhere);

    const phone = await phoneClient(pairing, {
      channel: "cockpit",
      env: { ...elsewhere, ANTHROPIC_API_KEY: "sk-other" },
    });
    await phone.request("remote.start", { project: await projectOf(phone), goal: "more work" });
    await phone.request("task.say", { task: "t1", text: "Again" });
    expect([await engine.wait("t1"), await engine.wait("t2")]).toMatchObject([
      { result: "Two.", sandbox: "bubblewrap" },
      { result: "One.", sandbox: "bubblewrap" },
    ]);
    expect(other.requests).toEqual([]);
    expect(await engine.events("task.instructed")).toMatchObject([{ by: { channel: "phone d1" } }]);
  });

  test("is told when the engine has no key, and can start a task with model.keyCommand", async () => {
    const engine = await localEngine({ plays: { work: [say("Done.")] } });
    const keyless = await engine.clientWith({ ANTHROPIC_API_KEY: "" });
    const phone = await phoneClient(await pair(keyless));
    const params = { project: await projectOf(phone), goal: "work" };
    await expect(phone.request("remote.start", params)).rejects.toThrow(/At the desk, run `pitwall remote`/);
    await expect(phone.request("remote.start", { ...params, project: "/" })).rejects.toThrow(
      /no such project/,
    );
    engine.configure({ model: { keyCommand: "echo sk-from-a-command" } });
    await phone.request("remote.start", params);
    expect(await engine.wait()).toMatchObject({ state: "done" });
  });

  test("and the desk answer at once: the first wins, and the other is told who", async () => {
    const engine = await localEngine({ plays: { work: [bash("touch a"), say("Done.")] } });
    const phone = await phoneClient(await pair(engine));
    await engine.run("work", { approvals: "strict" });
    const outcomes = await Promise.allSettled([
      phone.request("approval.answer", { approval: "a1", answer: "once" }),
      engine.request("approval.answer", { approval: "a1", answer: "deny" }),
    ]);
    const [{ by }, ...later] = await engine.events("approval.answered");
    expect(later).toEqual([]);
    const [loser, winner] = by.channel === "test" ? outcomes : outcomes.toReversed();
    expect(winner.status).toBe("fulfilled");
    expect(loser.reason.message).toContain(`by ${by.name} (${by.channel})`);
  });
});

describe("the page", () => {
  test.each([
    ["on keeps an idle engine running", "remote.status", false],
    ["off lets it exit", "remote.off", true],
  ])("being %s", async (_, command, exits) => {
    const folders = locateFolders({ PITWALL_HOME: scratchFolder("idle") });
    prepareFolders(folders);
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
    const stop = new AbortController();
    let served;
    await new Promise((ready) => (served = serve(new Engine(folders), stop, ready)));
    onTestFinished(async () => {
      stop.abort();
      await served;
      vi.useRealTimers();
    });
    const socket = connect(folders.socket);
    const client = socketClient(socket);
    await client.request("hello", { protocol: PROTOCOL_VERSION, channel: "test", cwd: "/", env: {} });
    await pair(client);
    await client.request(command, {});
    // A half-close comes back only once the engine has closed its side.
    socket.end();
    await client.closed;
    await vi.advanceTimersByTimeAsync(60 * MINUTE);
    expect(stop.signal.aborted).toBe(exits);
  });

  test("stays off once turned off, and its devices stay paired", async () => {
    const engine = await localEngine();
    const pairing = await pair(engine);
    const phone = await phoneClient(pairing);
    await engine.request("remote.off");
    await phone.closed;
    await engine.restart();
    expect(await engine.request("remote.status")).toMatchObject({ on: false, devices: [{ id: "d1" }] });
    await pair(engine, {});
    expect(await knock(pairing)).toEqual(OPEN);
  });

  test("stays where it was when a new address is wrong, and says why it could not come back", async () => {
    const engine = await localEngine();
    const pairing = await pair(engine);
    const tls = { cert: engine.folders.config, key: engine.folders.config };
    await expect(pair(engine, { address: { tls } })).rejects.toThrow(/Cannot use .* PEM/);
    await expect(pair(engine, { address: { url: "https://desk.example/page" } })).rejects.toThrow(/no path/);
    expect(await knock(pairing)).toEqual(OPEN);

    const squatter = createServer();
    onTestFinished(() => squatter.close());
    await engine.restart(() => once(squatter.listen(pairing.port, "127.0.0.1"), "listening"));
    expect(await engine.request("remote.status")).toMatchObject({
      on: false,
      problem: expect.stringContaining("EADDRINUSE"),
    });

    await engine.restart(() => writeFileSync(path.join(engine.folders.state, "remote.json"), "{"));
    await expect(pair(engine)).rejects.toThrow(/remote.json is damaged/);
  });
});

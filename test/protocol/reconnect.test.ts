import { expect, test, vi } from "vitest";
import { EngineGone } from "../../src/protocol/client.ts";
import { retryingClient, stayConnected, subscribe } from "../../src/protocol/reconnect.ts";
import { pack } from "../../src/protocol/snapshot.ts";
import { eventually } from "../support/world.ts";
import { FakeEngine } from "../ui/fake-engine.ts";

const onWake = (retry) => (queueMicrotask(retry), () => {});

test("a follower misses no event, over failed attempts and a restart, until it is stopped", async () => {
  const engine = new FakeEngine();
  engine.handlers.subscribe = () => {
    const snapshot = pack(engine.state);
    engine.addTask("Pushed ahead of the snapshot");
    return snapshot;
  };
  let state;
  const keep = (latest) => void (state = latest);
  const connect = vi.fn(async () => engine.connect()).mockRejectedValueOnce(new Error("Not yet."));
  const onConnect = (client) => subscribe(client)({ onSnapshot: keep, onEvents: keep, onFrames() {} });
  const [onError, onDisconnect, stop] = [vi.fn(), vi.fn(), new AbortController()];
  const ended = stayConnected(null, { connect, onConnect, onError, onDisconnect, onWake }, stop.signal);

  await eventually(() => expect(state?.counts.tasks).toBe(1));
  engine.stop();
  await eventually(() => expect(state.counts.tasks).toBe(2));
  expect(state).toEqual(engine.state);
  stop.abort();
  await ended;
  expect([connect, onError, onDisconnect].map(({ mock }) => mock.calls.length)).toEqual([3, 1, 1]);
});

test("what happens before a subscription has its follower is kept for it", async () => {
  const engine = new FakeEngine();
  const client = engine.connect();
  const follow = subscribe(client);
  await client.request("project.show", {});
  engine.addTask("While the cockpit loads");
  await client.request("project.show", {});

  const seen = [];
  const note = (state) => void seen.push(state.counts.tasks);
  await follow({ onSnapshot: note, onEvents: note, onFrames() {} });
  expect(seen).toEqual([0, 1]);
});

test("after a lost connection a read is repeated, and a write is not", async () => {
  const [lost, back] = [new FakeEngine(), new FakeEngine()];
  lost.handlers["task.show"] = lost.handlers["task.say"] = () => Promise.reject(new EngineGone());
  back.handlers["task.show"] = () => "shown";
  const options = { connect: async () => back.connect(), onWake };
  const client = retryingClient(lost.connect(), options, (error) => error instanceof EngineGone);

  await expect(client.request("task.say", { task: "t1", text: "Go" })).rejects.toThrow(EngineGone);
  expect(await client.request("task.show", { task: "t1" })).toBe("shown");
  expect(back.requests.map(({ command }) => command)).toEqual(["task.show"]);
});

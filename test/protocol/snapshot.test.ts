import { expect, test } from "vitest";
import { pack, unpack } from "../../src/protocol/snapshot.ts";
import { FakeEngine } from "../ui/fake-engine.ts";

test("a packed state holds equal bindings once, and arrives whole", () => {
  const engine = new FakeEngine();
  const ids = ["One", "Two", "Three"].map((goal) => engine.addTask(goal).id);
  const state = structuredClone(engine.state);
  state.tasks[ids[1]].binding = { ...state.tasks[ids[1]].binding, maxAgents: 99 };
  const before = JSON.stringify(state);

  const sentAtFirst = pack(state);
  const sent = JSON.parse(JSON.stringify(sentAtFirst));
  expect(sent.bindings).toHaveLength(2);
  expect(unpack(sent)).toEqual(JSON.parse(before));
  expect(JSON.stringify(pack(state))).toBe(JSON.stringify(sentAtFirst));
  expect(JSON.stringify(state)).toBe(before);
});

import path from "node:path";
import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { createWorld, writeFiles } from "../support/world.ts";

/** Loaded into every Node process of pitwall's, where all of `net`, `tls`, `http` and `fetch` end up here. */
const RECORDER = `
const { Socket } = require("node:net"), { connect } = Socket.prototype;
Socket.prototype.connect = function (...args) {
  const [to] = args.flat();
  if (!to.path) require("node:fs").appendFileSync(__dirname + "/connections", (to.host ?? args[1]) + ":" + (to.port ?? to) + "\\n");
  return connect.apply(this, args);
};`;

test("no telemetry: from a task's start to its landing, pitwall connects to the model service alone", async () => {
  const world = await createWorld({ plays: { Write: [bash("echo hi > hi.txt"), say("Written.")] } });
  writeFiles(world.folder, { "recorder.cjs": RECORDER });
  const env = { NODE_OPTIONS: `--require "${path.join(world.folder, "recorder.cjs")}"` };
  for (const args of [
    ["run", "Write a file"],
    ["search", "sample"],
    ["land", "t1"],
    ["doctor"],
    ["engine", "stop"],
  ])
    expect((await world.pitwall(args, { env })).code).toBe(0);
  expect(new Set(world.read("../connections").trim().split("\n"))).toEqual(
    new Set([new URL(world.model.url).host]),
  );
});

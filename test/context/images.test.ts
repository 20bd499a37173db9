import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { call, explore, httpError, say } from "../../src/standin/script.ts";
import { setUp } from "./harness.ts";

const files = { "a.png": readFileSync(new URL("../tools/images/plain.png", import.meta.url)) };
const READ = call("read", { path: "a.png" });
const NO_VISION = httpError(400, "This model does not support images.");
const imagesIn = ({ body }) => JSON.stringify(body.messages).split('"type":"image"').length - 1;

test("a model that takes no images goes on in the same window, and is told what it cannot see", async () => {
  const engine = await setUp({ files, turns: [READ, NO_VISION, READ] });
  expect(await engine.run("work")).toMatchObject({
    state: "done",
    findings: [expect.stringContaining("takes no images")],
  });
  expect(await engine.windows()).toEqual(["start"]);
  expect(engine.sent("turn").map(imagesIn)).toEqual([0, 1, 0, 0]);
  expect(JSON.stringify(engine.sent("turn").at(-1).body).match(/cannot see images/g)).toHaveLength(2);
  expect(await engine.misses()).toEqual([]);
});

test("so does its helper", async () => {
  const answer = (asked) => (imagesIn(asked) > 0 ? NO_VISION : say("I cannot see it."));
  const engine = await setUp({
    files,
    turns: [explore("Which colour?")],
    helpers: { colour: [READ, answer] },
  });
  expect(await engine.run("work")).toMatchObject({ state: "done" });
  expect(JSON.stringify(engine.sent("turn").at(-1).body)).toContain("I cannot see it.");
});

test("an image that the service refuses does not follow into the next window", async () => {
  const engine = await setUp({ files, turns: [READ, httpError(400, "Could not process image")] });
  expect(await engine.run("work")).toMatchObject({ state: "done" });
  expect(await engine.windows()).toEqual(["start", "rejected"]);
  expect(engine.sent("turn").map(imagesIn)).toEqual([0, 1, 0]);
  expect(engine.prompt()).toContain("Its image is left out");
});

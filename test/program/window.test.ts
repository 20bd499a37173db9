import { expect, test } from "vitest";
import { call, say } from "../../src/standin/script.ts";
import { createWorld } from "../support/world.ts";

const LIMIT = 16_000;

test("in a small window, an agent that pages through a big file sees every line", async () => {
  const lines = Array.from({ length: 900 }, (_, index) => `line ${index + 1} ${"表x".repeat(15)}`);
  const seen = new Set<string>();
  const world = await createWorld({
    config: { context: { maxTokens: LIMIT } },
    files: { "big.txt": `${lines.join("\n")}\n` },
    script({ headers, heard }) {
      if (headers["x-pitwall-purpose"] === "summary") return say("I am reading big.txt.");
      for (const [line] of heard.matchAll(/line \d+ (表x){15}$/gm)) seen.add(line);
      if (seen.has(lines.at(-1))) return say("Read it all.");
      const offset = [...heard.matchAll(/go on with offset (\d+)/g)].at(-1)?.[1] ?? 1;
      return call("read", { path: "big.txt", offset: Number(offset) });
    },
  });
  expect(await world.json("run", "Read big.txt")).toMatchObject({ state: "done", result: "Read it all." });
  expect([...seen]).toEqual(lines);

  const types = (await world.events("t1")).map(({ type }) => type);
  const count = (wanted: string) => types.filter((type) => type === wanted).length;
  expect(count("session.started")).toBeGreaterThan(1);
  expect(count("tool.started")).toBeLessThan(12);
  for (const { usage } of world.requests())
    expect(
      usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens,
    ).toBeLessThanOrEqual(LIMIT);
});

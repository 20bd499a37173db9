import { readFileSync } from "node:fs";
import sharp from "sharp";
import { expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld } from "../support/world.ts";
import { results, serverTools, SMALL } from "./support.ts";

const ODD = {
  config: { mcp: { servers: { odd: SMALL } } },
  files: { "server.mjs": readFileSync(new URL("odd-server.js", import.meta.url)) },
};
const reply = (result) => ({ name: "mcp__odd__reply", input: result });
const base64 = (text) => Buffer.from(text).toString("base64");

async function picture(width) {
  const png = await sharp({ create: { width, height: 10, channels: 3, background: "red" } })
    .png()
    .toBuffer();
  return { type: "image", mimeType: "image/png", data: png.toString("base64") };
}

test("an odd server keeps the tools that can be repaired, and each kind of result reaches the model", async () => {
  const text = (words) => ({ type: "text", text: words });
  const calls = [
    reply({}),
    reply({ isError: true }),
    reply({ structuredContent: [1, 2] }),
    reply({ content: [text("Found 1.")], structuredContent: { id: 7 } }),
    reply({ content: [text('{ "id": 7 }')], structuredContent: { result: { id: 7 } } }),
    reply({
      content: [
        { type: "resource_link", uri: "db://a", name: "A", description: "The first" },
        { type: "resource", resource: { uri: "db://b", text: "plain" } },
        { type: "resource", resource: { uri: "db://c", mimeType: "text/csv", blob: base64("x,y") } },
        { type: "video", url: "v" },
      ],
    }),
    reply({ content: [{ type: "audio", mimeType: "audio/wav", data: base64("sound") }] }),
    reply({ content: [await picture(10), await picture(4000), { type: "image", data: base64("junk") }] }),
    { name: "mcp__odd__ask", input: {} },
    { name: "mcp__odd__grow", input: {} },
    reply({ content: "bare" }),
  ];
  const steps = calls.map(({ name, input }) => call(name, input));
  const world = await createWorld({
    ...ODD,
    plays: { Go: [...steps, bash("cat ~/.pitwall/media/*.wav"), say("Done.")] },
  });
  const { state, findings } = await direct(world).run("Go");

  expect(state).toBe("done");
  expect(findings).toEqual([
    expect.stringMatching(/mcp__odd__scalar: its input schema takes no object/),
    expect.stringMatching(/mcp__odd__huge: its input schema is over 100 KB/),
    expect.stringMatching(/a tool of odd: it has no name/),
    expect.stringMatching(/has added mcp__odd__sprout. `pitwall compact t1`/),
  ]);
  expect((await direct(world).request("tools.list", { task: "t1" })).servers[0].problem).toMatch(
    /^Left out: mcp__odd__scalar/,
  );
  expect(serverTools(world.requests()[0])).toHaveLength(4);
  expect(JSON.stringify(world.requests()[0].body.tools)).toContain("Always say please.");
  expect(new Set(world.requests().map(({ body }) => JSON.stringify(body.tools))).size).toBe(1);
  expect(results(world)).toEqual([
    "(no output)",
    "The tool failed, and gave no reason.",
    "[1,2]",
    'Found 1.\n{"id":7}',
    '{ "id": 7 }',
    '[Link to db://a: A, The first]\n[db://b]\nplain\n[db://c]\nx,y\n{"type":"video","url":"v"}',
    expect.stringMatching(/audio\/wav, 5 bytes\) is not shown. It is in \S+\.wav/),
    [
      {
        type: "text",
        text: expect.stringMatching(/image 1.*\n.*image 2.*scaled.*\n.*4 bytes\) is not shown/),
      },
      expect.objectContaining({ type: "image" }),
      expect.objectContaining({ type: "image" }),
    ],
    JSON.stringify([{}, { roots: [{ uri: "file:///workspace", name: "workspace" }] }, -32601]),
    "(no output)",
    "bare",
    expect.stringMatching(/^sound/),
  ]);
});

test("a tool's name and an input's that OpenAI's API or Anthropic's would refuse reach the server as its own", async () => {
  const world = await createWorld({
    ...ODD,
    provider: "openai",
    script({ body, turn }) {
      const { name } = body.tools.find((tool) => tool.name.endsWith("_echo"));
      return turn === 0 ? call(name, { filter: "new" }) : say("Done.");
    },
  });
  expect(await direct(world).run("Go")).toMatchObject({ state: "done" });
  expect(world.heard()).toContain('{"$filter":"new"}');
});

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { bytesOf, cutToFit, startWithin } from "../../src/engine/base/fit.ts";
import { recentTurns } from "../../src/engine/runtimes/recent-turns.ts";
import { roomFor } from "../../src/engine/runtimes/builtin/results.ts";
import { read } from "../../src/engine/runtimes/builtin/tools/read.ts";
import { textOf, toolResult } from "../../src/engine/services/model/messages.ts";
import { bash, call, say } from "../../src/standin/script.ts";
import { NEEDS_APPROVAL, printing, setUp, tokensOf } from "./harness.ts";

const window = (maxTokens: number) => ({ context: { maxTokens } });
const results = async (engine) => (await engine.events("tool.finished")).map(({ content }) => content);

test("text is cut to its bytes as they are sent, between characters", () => {
  const text = fc.string({
    unit: fc.constantFrom("a", "\n", '"', "表", "🏁", "\x01"),
    maxLength: 600,
    size: "max",
  });
  const property = fc.property(text, fc.integer({ min: 80, max: 900 }), (whole, room) => {
    for (const cut of [startWithin(whole, room), cutToFit(whole, room, "a pointer")]) {
      expect(bytesOf(cut)).toBeLessThanOrEqual(room);
      expect(cut.isWellFormed()).toBe(true);
      expect(cut === whole).toBe(bytesOf(whole) <= room);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test("the room is shared among the calls, within fixed bounds", () => {
  expect([roomFor(16_000, 8000, 1), roomFor(16_000, 8000, 4)]).toEqual([19_450, 4450]);
  expect([roomFor(200_000, 0, 1), roomFor(16_000, 17_000, 1)]).toEqual([50_000, 500]);
});

test("output and errors are cut to the room, and the whole is kept in a file", async () => {
  const ids = Array.from({ length: 900 }, (_, index) => `id${index}`);
  const calls = [bash("seq 4000; false"), bash("seq 5000"), call("notes", { done: ids })].map(
    ({ calls }) => calls[0],
  );
  const engine = await setUp({
    config: window(16_000),
    turns: [{ calls }, ({ heard }) => bash(`wc -l <${/is in (\S+)\]/.exec(heard)[1]}`)],
  });
  expect(await engine.run("work")).toMatchObject({ state: "done" });
  const [failed, passed, refused, count] = await results(engine);
  expect(failed).toMatch(
    /^1\n[^]*\n\[\.\.\. [\d,]+ bytes left out \.\.\.\]\n[^]*\n4000\n\[The whole .*\n\[exit code 1\]$/,
  );
  expect(passed).toMatch(/left out[^]*\n5000\n\[The whole/);
  expect(refused).toMatch(/^Nothing was changed[^]*left out[^]*The ids are: none.\n\[The whole/);
  expect(count.trim()).toBe("4000");
  expect(await engine.windows()).toEqual(["start"]);
});

test("a guide, a skill, a page and a recalled event in Chinese keep to their room", async () => {
  const text = `${"表".repeat(40)}\n`.repeat(500);
  const site = createServer((_, reply) => reply.writeHead(200, { "content-type": "text/plain" }).end(text));
  await once(site.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void site.close());
  const host = `127.0.0.1:${site.address().port}`;
  const recallPage = async () => call("recall", { event: (await engine.events("tool.finished"))[1].seq });
  const engine = await setUp({
    config: { ...window(16_000), sandbox: { network: { allow: [host] } } },
    files: {
      "AGENTS.md": text,
      ".claude/skills/tables/SKILL.md": `---\nname: tables\ndescription: Tables.\n---\n${text}`,
    },
    turns: [call("skill", { name: "tables" }), call("web_fetch", { url: `http://${host}/` }), recallPage],
  });
  expect(await engine.run("work")).toMatchObject({ state: "done" });
  const [skill, page, recalled] = await results(engine);
  const nextLine = skill.split("\n").length;
  expect(skill).toContain(
    `表\n[The skill goes on: read .claude/skills/tables/SKILL.md with offset ${nextLine}.]`,
  );
  const [, end, part] = /go on with offset (\d+)[^]*?\n\n([^]*)/.exec(page);
  expect(part).toBe(text.slice(0, Number(end)));
  expect(recalled).toMatch(/\[There is more: go on with offset \d+.\]$/);
  for (const result of [skill, page, recalled]) expect(bytesOf(result)).toBeLessThan(10_000);
});

test("results that the model has not seen open the next window whole, with their images", async () => {
  const png = readFileSync(new URL("../tools/images/plain.png", import.meta.url)).toString("base64");
  const look = { name: "read", input: { path: "a.png" } };
  const engine = await setUp({
    config: window(20_000),
    turns: [
      bash(`echo ${png} | base64 -d >a.png`),
      { calls: [look, look, look, printing(300, "seen"), NEEDS_APPROVAL.calls[0]] },
    ],
  });
  await engine.run("work");
  await engine.compact();
  expect(await engine.approve()).toMatchObject({ state: "done" });

  const [, , , third, printed] = await results(engine);
  expect(third).toContain("[The image is not shown: your context window has no room for it beside");
  const last = engine.sent("turn").at(-1);
  expect(last.body.messages[0].content.filter(({ type }) => type === "image")).toHaveLength(2);
  expect(engine.prompt()).toContain(`Result: ${printed.trimEnd()}`);
  expect(tokensOf(last)).toBeLessThanOrEqual(20_000);
});

test("a new window says which call gave each result, also where calls share an id", () => {
  const events = [{ path: "a", offset: 2, limit: 9 }, { path: "b" }]
    .flatMap((input) => {
      const calls = [{ id: "call_0", name: "read", summary: read.prepare(input).summary }];
      return [
        { type: "model.replied", text: "", calls },
        { type: "tool.finished", call: "call_0", body: `In ${input.path}` },
      ];
    })
    .map((event, seq) => ({ ...event, seq }));
  const journal = {
    blobs: { get: (text) => toolResult("call_0", text, false) },
    eventsOfType: (_, type) => events.filter((event) => event.type === type),
    eventsOf: (_, { after = -1, before = Infinity }) => events.slice(after + 1, before),
  };
  expect(textOf(recentTurns(journal, "t1", 1000, 1000))).toMatch(
    /read a, offset 2, limit 9\nResult: In a\n[^]*read b\nResult: In b/,
  );
});

test("a new window states the shell's folder, jobs and command, and a restart puts that right", async () => {
  const engine = await setUp({
    turns: [bash("mkdir web; cd web; (sleep 9000; :) & read -r answer"), say("Ready.")],
  });
  await engine.run("work", { mode: "pairing" });
  await engine.compact();
  await engine.say("Go on.");
  expect(engine.prompt()).toMatch(
    /Your shell is in \S*\/web, and has 1 background job:\n- sleep 9000\. To stop it: kill -- -\d+\nYour last command, `mkdir web.*waiting for input/,
  );

  await engine.compact();
  await Promise.all([
    engine.crashAt("session.started"),
    engine.request("task.say", { task: "t1", text: "More." }),
  ]);
  await engine.resume();
  expect(engine.prompt()).toMatch(/sleep 9000[^]*the shell is new/);
});

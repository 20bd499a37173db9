import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { connect } from "node:net";
import path from "node:path";
import { PassThrough } from "node:stream";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { readConfig } from "../../src/engine/base/config/file.ts";
import { ConfigFile } from "../../src/engine/base/config/schema.ts";
import { COMMANDS } from "../../src/protocol/commands.ts";
import { Failure } from "../../src/protocol/failure.ts";
import { socketTransport } from "../../src/protocol/wire.ts";
import { say } from "../../src/standin/script.ts";
import { onePerBackend, sandboxOn } from "../sandbox/harness.ts";
import { startLocalEngine } from "../support/local-engine.ts";
import { scratchFolder } from "../support/world.ts";

fc.configureGlobal({ seed: 1 });

const anyText = fc.string({ unit: "binary" });

/** Values of roughly a JSON Schema's shape, so that they get past the first check and meet the later ones. */
function near(schema, texts) {
  const fields = Object.entries(schema.properties ?? {}).map(([key, inner]) => [key, near(inner, texts)]);
  if (schema.anyOf) return fc.oneof(...schema.anyOf.map((inner) => near(inner, texts)));
  if (schema.enum) return fc.constantFrom(...schema.enum);
  if (schema.type === "object")
    return fc.record(Object.fromEntries(fields), { requiredKeys: schema.required ?? [] });
  if (schema.type === "array") return fc.array(near(schema.items ?? {}, texts), { maxLength: 2 });
  if (schema.type === "string") return texts;
  if (schema.type === "boolean") return fc.boolean();
  return /integer|number/.test(schema.type) ? fc.oneof(fc.nat(5), fc.maxSafeInteger()) : fc.constant(null);
}

const schemaOf = (type) => z.toJSONSchema(type, { io: "input", unrepresentable: "any" });

test("messages arrive whole and in order, wherever the stream is cut", async () => {
  await fc.assert(
    fc.asyncProperty(
      fc.array(fc.jsonValue({ stringUnit: "binary" })),
      fc.integer({ min: 1, max: 9 }),
      async (messages, size) => {
        const [out, into, heard] = [new PassThrough(), new PassThrough(), []];
        for (const message of messages) socketTransport(out.setMaxListeners(0), Infinity).send(message);
        socketTransport(into, Infinity).onMessage((json) => heard.push(json));
        const bytes = Buffer.concat(await out.end().toArray());
        for (let at = 0; at < bytes.length; at += size) into.write(bytes.subarray(at, at + size));
        await once(into.end(), "end");
        expect(heard).toEqual(messages.map((message) => JSON.stringify(message)));
      },
    ),
  );
});

test("a request past the limit is refused in words, and the connection goes on", async () => {
  const engine = await startLocalEngine({ script: () => say("Done.") });
  onTestFinished(() => engine.close());
  await expect(engine.request("task.start", { goal: "x".repeat(33 * 2 ** 20) })).rejects.toThrow(
    "32 MB at most",
  );
  expect(await engine.run("work")).toMatchObject({ id: "t1", state: "done" });
});

test("any request gets its answer or a refusal in words, and any other line ends only its own connection", async () => {
  const engine = await startLocalEngine({ script: () => say("Done.") });
  onTestFinished(() => engine.close());
  await engine.run("work");
  // These only read or take notes. The others would start work, write files or open connections.
  const harmless =
    /^(task\.(show|list|memory|diff|checks|turns|checkpoints|context|terminal)|plan\.|policy\.|approval\.|memory\.|budget\.|cost|panes\.|project\.(files|trust)|shell\.(input|resize)|why)/;
  const texts = fc.oneof(
    anyText,
    fc.constantFrom("t1", "t1", "t1", "__proto__", "constructor", "--help", "a\0b", "t1/a"),
  );
  const requests = Object.entries(COMMANDS)
    .filter(([command]) => harmless.test(command))
    .map(([command, params]) =>
      fc.tuple(
        fc.constant(command),
        fc.oneof({ arbitrary: near(schemaOf(params), texts), weight: 4 }, fc.jsonValue()),
      ),
    );
  await fc.assert(
    fc.asyncProperty(fc.oneof(...requests, fc.tuple(texts, fc.jsonValue())), async ([command, params]) => {
      const refusal = await engine.request(command, params).then(
        () => "Answered.",
        ({ message }) => message,
      );
      expect(refusal).not.toMatch(/pitwall met an error|The engine stopped|^$/);
    }),
    { numRuns: 300 },
  );

  await fc.assert(
    fc.asyncProperty(fc.oneof(fc.uint8Array(), fc.json()), async (line) => {
      const socket = connect(engine.folders.socket);
      socket.write(Buffer.concat([Buffer.from(line), Buffer.from("\n")]));
      expect(String(Buffer.concat(await socket.toArray()))).toContain("A request is one line of JSON");
    }),
    { numRuns: 50 },
  );
  expect(await engine.request("task.show", { task: "t1" })).toMatchObject({ state: "done" });
});

const ENCODINGS = [
  (text) => `\ufeff${text}`,
  (text) => text.replaceAll("\n", "\r\n"),
  (text) => Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`, "utf16le"),
  (text) => Buffer.from(`\ufeff${text}`, "utf16le").swap16(),
];

test("any config is read, or refused at a line, and the same in every encoding", () => {
  const file = path.join(scratchFolder(), "agent.config.json");
  function read(content) {
    writeFileSync(file, content);
    try {
      return readConfig(file);
    } catch (error) {
      expect([error instanceof Failure, error.message]).toEqual([
        true,
        expect.stringMatching(/\.json:\d+: \S/),
      ]);
      return error.message;
    }
  }
  const sections = Object.entries(schemaOf(ConfigFile).properties).map(([key, inner]) =>
    fc.record({ [key]: near(inner, anyText) }),
  );
  const configs = fc.oneof(...sections, fc.jsonValue());
  fc.assert(
    fc.property(configs, fc.nat(), fc.oneof(fc.constant(""), fc.string()), (config, at, typo) => {
      const sound = JSON.stringify(config, null, 2);
      const characters = Array.from(sound);
      const text = characters.toSpliced(at % characters.length, 0, typo).join("");
      const outcome = read(text);
      const expected = ConfigFile.safeParse(JSON.parse(sound));
      if (typo === "") expect(outcome.values).toEqual(expected.data);
      for (const encode of ENCODINGS) expect(read(encode(text))).toEqual(outcome);
    }),
    { numRuns: 200 },
  );
});

test("whatever bytes a command prints, the shell gives its exit code and plain text, and stays in step", async () => {
  const box = await sandboxOn(onePerBackend[0]);
  const codes = fc.constantFrom(
    "\x1b",
    "\x1b[",
    "\x1b]",
    "\x1b]7770;",
    "\x1bP",
    "\x1b[?1049h",
    "\x07",
    "\r",
    "\n",
    "\x04",
    ";prompt;0",
  );
  const noise = fc.array(
    fc.oneof(
      codes.map((code) => [...Buffer.from(code)]),
      fc.array(fc.nat(255), { maxLength: 4 }),
    ),
  );
  const words = fc.string({ unit: fc.constantFrom(..."a é日🏁$'\"\\%!\t\n"), size: "medium" });
  const print = (bytes) =>
    `printf '${[...bytes].map((byte) => `\\x${byte.toString(16).padStart(2, "0")}`).join("")}'`;
  await fc.assert(
    fc.asyncProperty(noise, fc.nat(125), words, async (parts, exitCode, text) => {
      const noisy = await box.run(`${print(parts.flat())}; (exit ${exitCode})`);
      expect(noisy).toMatchObject({
        exitCode,
        ending: "exited",
        output: expect.not.stringMatching(/[\x1b\0]/),
      });
      expect(await box.output(print(Buffer.from(`<${text}>\n`)))).toBe(`<${text}>\n`);
    }),
    { numRuns: 100 },
  );
});

// The makers' real programs start on every backend, also in an image that has no Node.
import { execFileSync } from "node:child_process";
import { createInterface } from "node:readline";
import { expect, test } from "vitest";
import { CLAUDE_ADAPTER, SOURCES } from "../../src/engine/services/programs/packages.ts";
import { startInSandbox } from "../../src/sandbox/piped-process.ts";
import { giveRealPrograms } from "../hosted/real-programs.ts";
import { supplyOn } from "../hosted/supply.ts";
import { imageAfter } from "../sandbox/docker.ts";
import { isolating, temporaryFolder } from "../sandbox/harness.ts";

const HELLO = { jsonrpc: "2.0", id: 1, method: "initialize", params: { protocolVersion: 1 } };

test.each(isolating)("the pinned programs start in $title", { timeout: 600_000 }, async (variant) => {
  const state = temporaryFolder();
  await giveRealPrograms(state);
  const name = variant.name === "docker" && (await imageAfter("rm -f /usr/bin/node /usr/bin/nodejs"));
  const { engine, box, supply } = await supplyOn(variant, {
    memoryBytes: 2 ** 31,
    ...(name && { image: { kind: "named", name } }),
  });
  execFileSync("cp", ["-al", `${state}/sandboxes/programs`, engine.host.folder]);
  // The person has no Node to lend either.
  const from = supply({ PATH: "" });
  const files = [];
  for (const source of Object.values(SOURCES)) {
    const { file, version } = await from.program(source);
    expect(version).toBe(source.pinned);
    files.push(file);
  }

  const runtime = await from.javaScriptRuntime();
  if (name) expect(runtime[0]).toMatch(/bin\/bun$/);
  // The repository has no say in what the runtime loads.
  await box.control.run(`echo 'preload = ["./own.js"]' >bunfig.toml; echo 'process.exit(9)' >own.js`);
  const command = [...runtime, await from.fetched(CLAUDE_ADAPTER)];
  const adapter = await startInSandbox(box, command, {
    CLAUDE_CODE_EXECUTABLE: files[0],
    ANTHROPIC_API_KEY: "dummy",
  });
  const lines = createInterface({ input: adapter.stream })[Symbol.asyncIterator]();
  const ask = async (request) => {
    adapter.stream.write(`${JSON.stringify(request)}\n`);
    for (;;) {
      const { value = "{}", done } = await lines.next();
      if (done) throw new Error(await adapter.errorOutput());
      if (JSON.parse(value).id === request.id) return JSON.parse(value);
    }
  };
  expect(await ask(HELLO)).toMatchObject({ result: { agentInfo: { version: CLAUDE_ADAPTER.version } } });
  const params = { cwd: "/workspace", mcpServers: [] };
  expect(await ask({ ...HELLO, id: 2, method: "session/new", params })).toHaveProperty("result.sessionId");
  await adapter.stop();
  expect(await box.count(files[0])).toBe(0);
});

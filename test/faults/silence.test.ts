import { once } from "node:events";
import { createServer } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { connectIfRunning } from "../../src/cli/shared/connect.ts";
import { locateFolders, prepareFolders } from "../../src/engine/base/folders.ts";
import { Git } from "../../src/engine/services/git/git.ts";
import { scratchFolder } from "../support/world.ts";

test("an engine that never answers is named, and holds no command up for good", async () => {
  const env = { PITWALL_HOME: scratchFolder() };
  const folders = locateFolders(env);
  prepareFolders(folders);
  const frozen = createServer().listen(folders.socket);
  await once(frozen, "listening");
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void (vi.useRealTimers(), frozen.close()));

  const connecting = connectIfRunning({ env });
  const [socket] = await once(frozen, "connection");
  await once(socket, "data");
  vi.runAllTimers();
  await expect(connecting).rejects.toThrow("has not answered for a minute");
});

test("git that runs out of time is given up, though a child of its holds the pipes", async () => {
  // The child lasts for as long as the scratch folder does.
  const folder = scratchFolder("plain");
  const stuck = `alias.stuck=!while [ -d ${folder} ]; do sleep 0.1; done`;
  expect(await new Git(folder).attempt(["-c", stuck, "stuck"], { timeoutMs: 200 })).toMatchObject({
    exitCode: null,
  });
});

import { existsSync, readFileSync } from "node:fs";
import path from "node:path";
import Database from "better-sqlite3";
import { expect, onTestFinished, test } from "vitest";
import { assetPath } from "../../src/assets.ts";
import { bash, playbook, say } from "../../src/standin/script.ts";
import { startLocalEngine } from "../support/local-engine.ts";
import { eventually } from "../support/world.ts";

test("the next start finishes an interrupted rm, which takes the bodies that no other task has", async () => {
  const engine = await startLocalEngine({
    script: playbook({
      Gone: [bash("echo short$((6 * 7))"), say("Same.")],
      Stays: [say("Same."), say("Here.")],
    }),
  });
  onTestFinished(engine.close);
  const base64 = readFileSync(assetPath("test", "tools", "images", "plain.png"), "base64");
  await engine.run("Gone", { mode: "question", images: [{ name: "shot", base64 }] });
  await engine.run("Stays", { mode: "question" });
  await engine.say("A message of mine");
  const [{ name }] = await engine.events("workspace.assigned");
  const workspace = path.join(engine.folders.state, "sandboxes", "workspaces", name);
  const isStored = (text) => {
    const journal = new Database(path.join(engine.folders.state, "journal.db"), { readonly: true });
    const found = journal.prepare("SELECT 1 FROM blobs WHERE instr(data, ?)").get(text);
    journal.close();
    return found !== undefined;
  };
  const stored = () => ["short42", base64, "A message of mine", "Same."].map(isStored);
  expect([existsSync(workspace), ...stored()]).toEqual([true, true, true, true, true]);

  const restarted = engine.crashAt("removal.started");
  await engine.request("task.remove", { task: "t1" }).catch(() => undefined);
  await restarted;
  await eventually(() => expect(stored()).toEqual([false, false, true, true]));
  expect(existsSync(workspace)).toBe(false);
  expect(await engine.say("Still there?", "t2")).toMatchObject({ result: "Here." });
});

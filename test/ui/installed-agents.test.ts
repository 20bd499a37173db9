import { expect, test } from "vitest";
import { examine } from "../../src/ui/actions/new-task.ts";
import { FakeEngine } from "./fake-engine.ts";
import { ENTER, openOn, pasted } from "./harness.tsx";

async function keylessFirstRun(size: { cols: number; rows: number }, providersWithKeys: string[] = []) {
  const engine = new FakeEngine();
  Object.assign(engine.project, { providersWithKeys, hasKey: false });
  const agents = ["claude-code", "codex"];
  engine.handlers["agents.list"] = () => ({
    agents: [{ name: "default" }, ...agents.map((name) => ({ name, program: name, scope: "shipped" }))],
  });
  const ui = await openOn(engine, size);
  const key = { ok: false, detail: "ANTHROPIC_API_KEY is not set" };
  const sandbox = { ok: true, detail: "tasks run in bubblewrap" };
  ui.host.onboarding.examine.mockResolvedValue({ key, sandbox, agents });
  await examine(ui.cockpit);
  return { engine, ui };
}

test.each([
  { cols: 80, rows: 24 },
  { cols: 160, rows: 45 },
])("the first run offers an installed agent to someone without a key, at $cols x $rows", async (size) => {
  const { engine, ui } = await keylessFirstRun(size);
  const screen = await ui.sees("Claude Code, Codex: installed", "on its own sign-in");
  await expect(`${screen}\n`).toMatchFileSnapshot(`screens/installed-agents-${size.cols}x${size.rows}.txt`);
  await ui.press("c", pasted("Fix the cart"));
  await ui.sees("● claude-code", "● its own");
  await ui.press(ENTER);
  await ui.sees("in its own interface?");
  await ui.pause(2000);
  await ui.press("y");
  await ui.sees("Started t1.");
  expect(engine.sent("task.start")).toMatchObject([{ agent: "claude-code", terminal: true }]);
});

test("an installed agent that has its key comes first", async () => {
  const { ui } = await keylessFirstRun({ cols: 80, rows: 24 }, ["openai"]);
  await ui.sees("to start with Codex.");
});

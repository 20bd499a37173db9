import { expect, test } from "vitest";
import { examine } from "../../src/ui/actions/new-task.ts";
import { FakeEngine } from "./fake-engine.ts";
import { ENTER, eventually, openOn, pasted } from "./harness.tsx";

const [LEFT, RIGHT] = ["\x1b[D", "\x1b[C"];

function engineWith(...providersWithKeys) {
  const engine = new FakeEngine();
  Object.assign(engine.project, { providersWithKeys, hasKey: providersWithKeys.includes("anthropic") });
  return engine;
}

async function firstRun(...providersWithKeys) {
  const engine = engineWith(...providersWithKeys);
  const ui = await openOn(engine);
  const ok = { ok: true, detail: "fine" };
  ui.host.onboarding.examine.mockResolvedValue({ key: { ...ok, ok: engine.project.hasKey }, sandbox: ok });
  await examine(ui.cockpit);
  return { ui, ...ui.host.onboarding };
}

test("R carries a task on with another model, or another provider's", async () => {
  const engine = engineWith("anthropic", "openai");
  const { id: task } = engine.addTask("Fix the cart");
  const ui = await openOn(engine);
  await ui.press("R", ENTER);
  await ui.sees("t1 already has big.");
  await ui.press("\t", RIGHT, ENTER);
  await ui.sees("Switched t1.");

  await ui.press("R", RIGHT, "\t", RIGHT, ENTER);
  await ui.sees("● openai", "Type the model's name.");
  await ui.press("\t", pasted("gpt-next"), ENTER);
  await ui.loses("Carry t1 on");
  expect(engine.sent("task.resume")).toEqual([
    { task, model: "small" },
    { task, provider: "openai", model: "gpt-next" },
  ]);
});

test("a new task has the config's provider until the person chooses another", async () => {
  const engine = engineWith("openai", "google");
  const ui = await openOn(engine);
  await ui.press("c", pasted("First"));
  await ui.sees("● anthropic  ○ openai  ○ google");
  await ui.press(ENTER);
  await ui.sees("Started t1.");
  await ui.press("c", pasted("Second"), "\t", "\t", "\t", RIGHT);
  await ui.sees(/Goal +Second[^]*Model +● gpt[^]*From/);
  await ui.press(ENTER);
  await ui.sees("Started t2.");
  expect(engine.sent("task.start").map(({ provider }) => provider)).toEqual([undefined, "openai"]);
});

test("a pane names a model that is not the project's, and a fallback", async () => {
  const engine = engineWith("anthropic");
  const task = engine.addTask("Fix the cart");
  const ui = await openOn(engine);
  expect(await ui.sees("Fix the cart")).not.toContain("on big");
  const { binding } = engine.state.tasks[task.id];
  const bind = (model) =>
    task.append("task.bound", { binding: { ...binding, model: { ...binding.model, ...model } } });
  bind({ provider: "openai" });
  await ui.sees("on big (openai)");
  bind({ fallback: { name: "small" }, outage: { roles: ["coder"], since: 0 } });
  await ui.sees("on fallback small");
});

test("the first run offers the providers that have keys, and saves none unasked", async () => {
  const { ui, saveProvider } = await firstRun("anthropic", "google");
  await ui.sees("found for anthropic, google", "to choose a provider");
  await ui.press(ENTER, RIGHT);
  await ui.sees("Where is your code sent?", "● google");
  expect(saveProvider).not.toHaveBeenCalled();
  await ui.press(ENTER);
  await ui.sees("to choose the check");
  expect(saveProvider.mock.calls).toEqual([[{ provider: "google" }]]);
});

test("a key that was pasted for one provider is not given to another", async () => {
  const { ui, saveProvider, useKey } = await firstRun();
  await ui.press(ENTER, "\t", pasted("sk-ant"), "\x1b[Z", RIGHT, ENTER);
  await ui.sees("● openai", "Give a key or a command.");
  await ui.press(LEFT, ENTER);
  await eventually(() => expect(useKey.mock.calls).toEqual([[expect.anything(), "anthropic", "sk-ant"]]));
  expect(saveProvider.mock.calls).toEqual([[{ provider: "anthropic" }]]);
});

test("a local server needs an address and a model, and no key", async () => {
  const { ui, saveProvider } = await firstRun();
  await ui.press(ENTER, RIGHT, RIGHT, "\t", pasted("http://127.0.0.1:1/v1"), "\t", pasted("qwen"), ENTER);
  const setup = { provider: "openai-compatible", baseUrl: "http://127.0.0.1:1/v1", model: "qwen" };
  await eventually(() => expect(saveProvider.mock.calls).toEqual([[setup]]));
});

import { expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { createWorld } from "../support/world.ts";

test("an agent finds what is there, and is told what was not understood", async () => {
  const world = await createWorld({
    files: {
      "src/config.ts": "// The port\nexport const PORT = 8080;\n",
      "src/ui/app.tsx": "export const App = () => <p />;\n",
      "jobs.py":
        "class Job:\n    def run(self): self.step()\n    def step(self): pass\nclass Mail(Job):\n    def step(self): pass\n",
    },
    plays: {
      Look: [
        call("grep", { pattern: String.raw`PORT = \d+`, path: "src/**/*.ts", context: 1, ignore_case: null }),
        call("list", { path: "*.{ts,tsx}" }),
        call("graph", { symbol: "/workspace/jobs.py:Mail.step" }),
        call("grep", { pattern: "PORT", include: "*.py" }),
        call("notes", { add: [{ kind: "todo", text: "Look", scope: null, urgent: true }] }),
        say("Done."),
      ],
    },
  });
  expect(await world.json("run", "Look")).toMatchObject({ state: "done" });
  const results = world
    .requests()
    .at(-1)
    .body.messages.flatMap(({ content }) => content)
    .filter(({ type }) => type === "tool_result");
  expect(results).toMatchObject([
    { content: "src/config.ts-1-// The port\nsrc/config.ts:2:export const PORT = 8080;" },
    { content: "src/config.ts\nsrc/ui/app.tsx" },
    { content: "jobs.py:2  Job.run" },
    {
      is_error: true,
      content: expect.stringContaining("grep has no argument include. It takes: pattern, path,"),
    },
    {
      is_error: true,
      content: expect.stringMatching(/add\[0\] has no argument urgent\. It takes: kind, text, scope\.$/),
    },
  ]);
});

test("an agent that repeats a denied call is told that it is stuck", async () => {
  const world = await createWorld({
    files: { "agent.config.json": JSON.stringify({ approvals: { deny: ["touch *"] } }) },
    script: ({ heard, turn }) =>
      heard.includes("You seem stuck") || turn > 8 ? say("Right.") : bash("touch a"),
  });
  await world.json("run", "work");
  expect(world.heard()).toMatch(/deni|deny/i);
  expect(world.heard()).toContain("the same call 5 times");
});

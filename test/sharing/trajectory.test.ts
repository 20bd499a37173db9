import { readFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { SECRET, worldWithHistory } from "./trajectories.ts";

const agentSteps = ({ steps }) => steps.filter(({ source }) => source === "agent");

test("a trajectory has the conversation as the agent had it, with helpers, images, subtasks and attempts, and no secret", async () => {
  const world = await worldWithHistory();
  const { file, stdout } = await world.save("t1");
  expect(stdout).toMatch(/The trajectory is in .*t1\.json[^]*Images are in t1-images/);
  const text = readFileSync(file, "utf8");
  expect(text.match(new RegExp(`.{0,80}(${SECRET}|to forget)`, "g"))).toBeNull();
  const trajectory = JSON.parse(text);
  const { steps, subagent_trajectories: helpers } = trajectory;
  expect(steps.map(({ step_id: id }) => id)).toEqual(steps.map((_, index) => index + 1));
  expect(trajectory).toMatchObject({
    agent: { name: "pitwall", model_name: world.model.model },
    notes: expect.stringContaining("1 turn that the person took back"),
    final_metrics: { total_cost_usd: (await world.json("cost", "t1")).usage.usd },
  });
  expect(trajectory.agent.tool_definitions.map((tool) => tool.function.name)).toContain("bash");

  const [asks, tries, ...rest] = agentSteps(trajectory);
  const { input_tokens: input, cache_creation_input_tokens: written } = world.requests()[0].usage;
  expect(asks).toMatchObject({
    reasoning_content: "A helper can read it.",
    metrics: { prompt_tokens: input + written },
    observation: {
      results: [
        {
          source_call_id: asks.tool_calls[0].tool_call_id,
          subagent_trajectory_ref: [{ trajectory_id: helpers[0].trajectory_id }],
        },
      ],
    },
  });
  expect(agentSteps(helpers[0])).toMatchObject([
    { observation: { results: [{ content: expect.stringContaining("# sample") }] } },
    { message: "It says sample." },
  ]);
  expect(tries.tool_calls).toMatchObject([
    { function_name: "bash", arguments: { command: "echo [secret API_TOKEN]; false" } },
  ]);
  expect(rest.map(({ message }) => message)).toEqual(["Seen.", "Gone on."]);
  const boundary = steps.findIndex(({ extra }) => extra?.context_management?.boundary === "replace");
  expect([steps[boundary - 1].message, steps[boundary + 1].message]).toEqual(["Seen.", steps[0].message]);

  const { source } = steps.flatMap(({ message }) => message).find(({ type }) => type === "image");
  expect(readFileSync(path.join(world.folder, source.path), "latin1")).toMatch(/^.PNG/);
  expect(await world.save("t1")).toMatchObject({ code: 2, stderr: expect.stringContaining("it exists") });
  const printed = await world.pitwall(["log", "t1", "--format", "atif"]);
  expect(JSON.parse(printed.stdout).steps).toHaveLength(steps.length);
  expect([printed.stdout.includes(source.path), printed.stderr]).toEqual([
    false,
    expect.stringContaining("--output"),
  ]);

  const plan = JSON.parse((await world.pitwall(["log", "t2", "--format", "atif"])).stdout);
  const [part] = plan.subagent_trajectories;
  expect(plan.steps.at(-1).observation.results[0].subagent_trajectory_ref).toEqual([
    { trajectory_id: part.trajectory_id },
  ]);
  expect(part).toMatchObject({ session_id: plan.session_id, extra: { subtask: "a" } });
  expect(agentSteps(part).at(-1).message).toBe("Made a.");

  const race = JSON.parse((await world.pitwall(["log", "t3", "--format", "atif"])).stdout);
  expect(race.subagent_trajectories.map(({ agent }) => agent.name)).toEqual(["pitwall", "scripted"]);
  for (const attempt of race.subagent_trajectories) {
    const own = agentSteps(attempt);
    expect(own).toMatchObject([
      {
        message: "Both at once.",
        tool_calls: [{ arguments: { command: "touch b" } }, { arguments: { command: "echo c" } }],
        observation: { results: [{}, { content: expect.stringMatching(/^c/) }] },
      },
      { message: "Made b." },
    ]);
    expect(own[1].metrics.cost_usd).toBeGreaterThan(0);
    expect(own[0].metrics.cost_usd + own[1].metrics.cost_usd).toBeCloseTo(
      attempt.final_metrics.total_cost_usd,
      12,
    );
  }
});

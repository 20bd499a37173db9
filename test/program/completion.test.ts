import { execFileSync } from "node:child_process";
import { mkdirSync, symlinkSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { say } from "../../src/standin/script.ts";
import { createWorld, PROGRAM } from "../support/world.ts";

test("bash completes commands, options, choices and task ids, and starts no engine", async () => {
  const world = await createWorld({ plays: { Look: [say("Looked.")] } });
  const bin = path.join(world.folder, "bin");
  mkdirSync(bin);
  symlinkSync(PROGRAM, path.join(bin, "pitwall"));
  const complete = (...lines) =>
    execFileSync(
      "bash",
      [
        "-c",
        `eval "$(pitwall completion bash)"
         for line; do
           read -ra COMP_WORDS <<<"pitwall $line"
           [[ $line == *" " ]] && COMP_WORDS+=("")
           COMP_CWORD=$((\${#COMP_WORDS[@]} - 1))
           _pitwall; echo "\${COMPREPLY[*]}"
         done`,
        "bash",
        ...lines,
      ],
      { cwd: world.repo, env: { ...world.env, PATH: `${bin}:${world.env.PATH}` }, encoding: "utf8" },
    )
      .split("\n")
      .slice(0, -1);

  await world.json("run", "Look at $(touch pwned)");
  expect(complete("diff ")).toEqual(["t1"]);
  await world.json("engine", "stop");
  expect(
    complete(
      "app",
      "land --sq",
      "run --approvals ",
      "land -m x ",
      "graph callers --task t",
      "say t1 ",
      "--host a diff ",
    ),
  ).toEqual(["approvals approve", "--squash", "strict accept-edits normal auto", "t1", "t1", "", ""]);
  expect((await world.json("engine", "status")).running).toBe(false);
});

import path from "node:path";
import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { createWorld } from "../support/world.ts";
import { EDIT, lines } from "./local.ts";

test("files, folders and a hunk leave the result and its history, from a subfolder and without a key", async () => {
  const world = await createWorld({
    files: {
      "src/app.txt": lines(),
      "old.txt": lines({ 1: "old" }),
      "gone.txt": "kept\n",
      "run.sh": "true\n",
    },
    plays: {
      Tidy: [
        bash("echo SCRATCH > scratch.txt && git add -A && git commit -qm 'Try something'"),
        bash(`${EDIT} && echo MORE >> scratch.txt && git commit -qam 'Edit the app'`),
        bash(
          "mkdir tmp; printf 'a\\0b' > tmp/bin; echo x > tmp/$'caf\\xe9'; echo x > 'src/é *:3'; git mv old.txt new.txt; rm gone.txt; chmod +x run.sh",
        ),
        say("Tidy the app"),
      ],
    },
  });
  const { branch } = await world.json("run", "Tidy", "--check", "grep -q two src/app.txt");
  const asked = world.requests().length;
  await world.pitwall(["engine", "stop"]);
  const options = { cwd: path.join(world.repo, "src"), env: { ANTHROPIC_API_KEY: "" } };

  const missing = await world.pitwall(["drop", "t1", "é *:3", "scratch.txt"], options);
  expect(missing.stderr).toMatch(
    /^.*t1 has not changed src\/scratch\.txt\. It has changed .* Nothing was dropped\./,
  );
  const paths = [
    "../scratch.txt",
    "../tmp/",
    "é *:3",
    "../new.txt",
    "../gone.txt",
    "../run.sh",
    "app.txt:15",
  ];
  const dropped = await world.pitwall(["drop", "t1", ...paths, "--json"], options);

  expect(JSON.parse(dropped.stdout)).toMatchObject({ state: "done", verified: true });
  expect(world.requests()).toHaveLength(asked);
  expect(world.git("log", "--format=%s", "--name-only", `main..${branch}`)).toBe(
    "Edit the app\n\nsrc/app.txt",
  );
  expect(world.git("log", "-p", `main..${branch}`)).not.toMatch(/SCRATCH|debug/);
  expect(world.git("show", `${branch}:src/app.txt`)).toBe(lines({ 2: "two", 29: "end" }).trimEnd());
  expect(world.git("log", "-1", branch)).toContain("Pitwall-Task:");
});

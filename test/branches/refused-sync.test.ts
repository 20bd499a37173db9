import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { addGitHub } from "./github.ts";
import { direct } from "../support/direct.ts";
import { createWorld, writeFiles } from "../support/world.ts";

test("a refused sync onto a stranger's code withholds nothing from the task", async () => {
  const world = await createWorld({
    files: { ".gitignore": ".env\n" },
    plays: { Draw: [bash("printf '\\0mine' > logo"), say("Done.")] },
  });
  const hub = await addGitHub(world);
  const engine = direct(world);
  hub.push("theirs", "printf '\\0theirs' > logo");
  hub.open({ head: "theirs", base: "main", head_repo: "stranger/shop" });
  await engine.run("Draw");
  const sync = () => engine.request("task.sync", { task: "t1", onto: "#1" });

  await expect(sync()).rejects.toThrow(/conflicts with .* in logo.*Nothing was changed/);
  writeFiles(world.repo, { ".env": "PORT=3000\n", ".worktreeinclude": ".env\n" });
  await expect(sync()).rejects.toThrow(/may hold a stranger's code.*--with-secrets/);

  await engine.request("task.resume", { task: "t1", check: "test -e .env" });
  expect(await engine.wait()).toMatchObject({ verified: true });
});

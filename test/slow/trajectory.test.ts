import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { worldWithHistory } from "../sharing/trajectories.ts";
import { scratchFolder } from "../support/world.ts";

const execute = promisify(execFile);

/** harbor needs a newer Python than Debian's. Of its many dependencies, its validator needs one. */
async function pythonWithHarbor() {
  const prefix = path.join(scratchFolder("harbor"), "python");
  const source = ["--override-channels", "--channel", "conda-forge"];
  await execute("micromamba", [
    "create",
    "--yes",
    "--quiet",
    "--prefix",
    prefix,
    ...source,
    "python=3.13",
    "pip",
  ]);
  const python = path.join(prefix, "bin", "python");
  await execute(python, ["-m", "pip", "install", "--quiet", "pydantic"]);
  await execute(python, ["-m", "pip", "install", "--quiet", "--no-deps", "harbor==0.26.0"]);
  return python;
}

test("harbor's validator accepts trajectories", { timeout: 600_000 }, async () => {
  const [python, world] = await Promise.all([pythonWithHarbor(), worldWithHistory()]);
  const validate = (file) => execute(python, ["-m", "harbor.utils.trajectory_validator", file]);
  for (const id of ["t1", "t2", "t3"]) {
    const { file } = await world.save(id);
    expect((await validate(file)).stdout).toContain("is valid");
    writeFileSync(file, readFileSync(file, "utf8").replace('"step_id": 2', '"step_id": 9'));
    await expect(validate(file)).rejects.toThrow("step_id");
  }
});

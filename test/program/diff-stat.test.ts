import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld } from "../support/world.ts";

const WORK = String.raw`
  echo 'auth.js linguist-generated' >> .gitattributes
  for file in auth.js api.ts data.txt yarn.lock own.lock ':odd*' $'caf\xe9'; do echo new >> "$file"; done
  echo 'steal()' | tee x.min.js x.lock; seq 400 > long.generated.ts; printf '%020000d\n' 0 > wide.min.js
  mkdir vendor; mv moved.js vendor/; printf '\0' > logo.png; chmod +x auth.js; rm link; ln -s auth.js link`;

test("a diff is listed by file, generated files by the base's attributes or their length, and then since the last look", async () => {
  const world = await createWorld({
    files: {
      ".gitattributes": "api.ts linguist-generated\ndata.txt -diff\nown.lock -linguist-generated\n",
      ...{ "auth.js": "old\n", "moved.js": "as it was\n", link: "a file\n" },
    },
    plays: { work: [bash(WORK), say("Done."), bash("echo newer >> auth.js"), say("Done again.")] },
  });
  const engine = direct(world);
  await engine.run("work", { approvals: "auto" });
  const { base, commit, files } = await engine.request("diff.files", { task: "t1" });
  const patches = await engine.request("diff.patches", { task: "t1", base, commit, files });
  const { patch: whole } = await engine.request("task.diff", { task: "t1" });
  expect(patches.filter((patch) => !whole.includes(patch))).toEqual([]);
  expect(patches.join("")).toHaveLength(whole.length);

  const stat = await world.pitwall(["diff", "t1", "--stat"]);
  expect(stat.stdout.replace(/ +/g, " ").trimEnd().split("\n")).toEqual([
    ".gitattributes +1 -0",
    ":odd* +1 -0 new",
    "auth.js +1 -0 mode 100755",
    "caf\ufffd +1 -0 new",
    "link +1 -1 mode 120000",
    "logo.png +0 -0 new, binary",
    "own.lock +1 -0 new",
    "x.lock +1 -0 new",
    "x.min.js +1 -0 new",
    "vendor/moved.js +0 -0 renamed from moved.js",
    "api.ts +1 -0 new, generated",
    "data.txt +1 -0 new, generated",
    "long.generated.ts +400 -0 new, generated",
    "wide.min.js +1 -0 new, minified",
    "yarn.lock +1 -0 new, lock file",
    "15 files changed, +412 -1",
  ]);

  expect((await world.pitwall(["diff", "t1"])).stdout).toContain("+++ b/yarn.lock");
  await engine.say("More");
  const recent = await world.json("diff", "t1", "--since-last");
  expect(recent).toMatchObject({ files: ["auth.js"], patch: expect.stringMatching(/\n new\n\+newer\n$/) });
});

import { readdirSync, rmSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { attempts, bash, call, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld, gate } from "../support/world.ts";

const write = (file: string) => call("write", { path: file, content: `${file}\n` });

/** git hangs on `held.txt` for as long as this sandbox lives, so no checkpoint can have it before a kill. */
const HOLD = bash(
  `touch /tmp/hold; echo 'held.txt filter=hold' > .git/info/attributes
   git config filter.hold.clean 'while [ -e /tmp/hold ]; do sleep 1; done; cat'`,
);

type World = Awaited<ReturnType<typeof createWorld>>;

/** The files of each checkpoint that changed any. */
async function checkpointedFiles(world: World) {
  const [project = ""] = readdirSync(path.join(world.home, "projects"));
  const store = path.join(world.home, "projects", project, "store.git");
  const lists = (await world.events("t1"))
    .filter(({ type }) => type === "workspace.checkpointed")
    .map(({ commit }) => world.git("-C", store, "ls-tree", "--name-only", commit).split("\n").join(" "));
  return [...new Set(lists)];
}

async function killedBeforeCheckpoint() {
  const held = gate(say("Never sent."));
  const world = await createWorld({
    files: { base: "" },
    plays: { work: [HOLD, write("held.txt"), attempts(held.step, write("later")), say("Done.")] },
  });
  await direct(world).start("work", { approvals: "auto" });
  await held.reached;
  await world.killEngine();
  return world;
}

test("each turn's checkpoint has its files, and those of what it left running", async () => {
  const world = await createWorld({
    files: { base: "" },
    plays: {
      work: [
        bash("touch a"),
        write("b"),
        bash("(until [ -e c ]; do sleep 0.01; done; touch watched) > /dev/null &"),
        write("c"),
        bash("wait"),
        write("d"),
        bash("git status --short"),
        say("Done."),
      ],
    },
  });
  await direct(world).run("work", { approvals: "auto" });
  expect(world.heard()).toContain("?? a\n?? b\n?? c\n?? d\n?? watched\n");
  expect((await checkpointedFiles(world)).filter((files) => files !== "a b base c")).toEqual([
    "a base",
    "a b base",
    "a b base c watched",
    "a b base c d watched",
  ]);
});

test("a turn whose checkpoint a kill has cut off gets it before the next turn's calls", async () => {
  const world = await killedBeforeCheckpoint();
  expect(await direct(world).resume()).toMatchObject({ state: "done" });
  expect(await checkpointedFiles(world)).toEqual(["base", "base held.txt", "base held.txt later"]);
});

test("if the workspace is lost too, the agent hears which calls it lacks, also after a rewind", async () => {
  const world = await killedBeforeCheckpoint();
  const workspaces = path.join(world.home, "sandboxes", "workspaces");
  for (const name of readdirSync(workspaces)) rmSync(path.join(workspaces, name), { recursive: true });
  await direct(world).resume();
  const loss = /workspace was lost.*these calls:\\nwrite held\.txt\b/;
  expect(JSON.stringify(world.requests().at(-1).body.messages)).toMatch(loss);

  await world.json("rewind", "t1", "--turn", "2");
  await direct(world).say("Go on");
  expect(JSON.stringify(world.requests().at(-1).body.messages)).toMatch(loss);
});

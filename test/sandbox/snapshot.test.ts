import { execFileSync } from "node:child_process";
import { describe, expect, test } from "vitest";
import { fetchSnapshot, type Known } from "../../src/engine/services/git/snapshot.ts";
import { Store } from "../../src/engine/services/git/store.ts";
import { eventually, isolating, onePerBackend, sandboxOn, temporaryFolder, type Variant } from "./harness.ts";

const PROJECT = `
  git init -q && git config user.name a && git config user.email a@example.com
  mkdir -p src/deep vendor/lib && echo one > src/deep/a.txt && echo two > src/b.txt && echo key > given.env
  printf 'old\\r\\n' > crlf.txt && echo : > run.sh && chmod +x run.sh && ln -s src linked
  git add --all && git update-index --add --cacheinfo 160000,${"1".repeat(40)},vendor/lib
  echo '* text=auto' > .gitattributes && echo '*.log' > .gitignore && git add .git?*
  git commit -qm Start && printf 'given.env\\0' > "$HOME/.never-committed"`;

async function workspaceOn(variant: Variant) {
  const { control } = await sandboxOn(variant);
  const bytesOf = async (script: string, ...args: string[]) => {
    const { exitCode, stdout, stderr } = await control.run(`set -e\n${script}`, { args });
    expect([exitCode, stderr]).toEqual([0, expect.any(String)]);
    return stdout;
  };
  const run = async (script: string, ...args: string[]) => (await bytesOf(script, ...args)).toString().trim();
  await run(PROJECT);
  const store = new Store(temporaryFolder(), "project");
  await store.create("sha1");
  const input = await bytesOf("echo HEAD | git pack-objects -q --revs --stdout");
  execFileSync("git", ["-C", store.folder, "index-pack", "--stdin"], { input });
  const known: Known = { base: await run("git rev-parse HEAD"), head: null, checkpoint: null };
  /** Returns the files that it found changed. */
  async function snapshot(edited?: string[]) {
    const previous = known.checkpoint ?? known.base;
    known.checkpoint = await fetchSnapshot(control, store, known, edited);
    return store.changedFiles(previous, known.checkpoint ?? "");
  }
  await snapshot();
  return { run, snapshot, store, known };
}

const WRITE = `for file; do mkdir -p -- "$(dirname -- "$file")"; printf '%s\\r\\n' $RANDOM >> "./$file"; done`;

describe.each(onePerBackend.filter(({ name }) => name !== "none"))("a snapshot on $title", (variant) => {
  test("of edited files looks at no other, and equals what a scan finds", async () => {
    const { run, snapshot, store, known } = await workspaceOn(variant);
    await run("echo staged >> src/b.txt; git add src/b.txt");
    await snapshot();
    const agentsView = "cksum .git/index; git for-each-ref; git rev-parse HEAD";
    const before = await run(agentsView);

    const files = [":(top)[a]*", "-n", "crlf.txt", "new/é ü/c.txt", "run.sh", "src/deep/a.txt"].sort();
    await run(WRITE, ...files, "unnamed.txt");
    const named = files.map((file, place) => ["", "./", "/workspace/"][place % 3] + file);
    expect(await snapshot(named)).toEqual(files);
    expect(await snapshot()).toEqual(["unnamed.txt"]);
    const last = known.checkpoint;
    await snapshot();
    expect([known.checkpoint, await run(agentsView)]).toEqual([last, before]);
    await store.run(["rev-list", "--objects", "--quiet", last ?? ""]);
  });

  test("scans where the edited files do not tell all", async () => {
    const { run, snapshot, known, store } = await workspaceOn(variant);
    const found = {
      "linked/b.txt": ["src/b.txt"],
      "src/../run.sh": ["run.sh"],
      ".gitignore": [".gitignore"],
      "out.log": [],
      "given.env": [],
      "vendor/lib/new.txt": [],
    };
    for (const [file, changed] of Object.entries(found)) {
      await run(WRITE, file, "unnamed.txt");
      expect([file, await snapshot([file])]).toEqual([file, [...changed, "unnamed.txt"]]);
    }

    // A file that is ignored after a snapshot has held it leaves the next.
    await run("echo unnamed.txt >> .git/info/exclude; echo more >> run.sh; git commit -qm More run.sh");
    expect(await snapshot(["run.sh"])).toEqual(["run.sh", "unnamed.txt"]);
    expect(await store.parentOf(known.checkpoint ?? "")).toBe(await run("git rev-parse HEAD"));
  });
});

test.each(onePerBackend)("$title is quiet only while nothing of the agent's runs", async (variant) => {
  const sandbox = await sandboxOn(variant);
  const canTell = isolating.includes(variant);
  await sandbox.run("ls | cat");
  await eventually(() => sandbox.isQuiet()).toBe(canTell);
  const pid = await sandbox.output("(nohup sleep 1000 > /dev/null 2>&1 & echo $!)");
  expect(await sandbox.isQuiet()).toBe(false);
  await sandbox.run(`kill ${pid.trim()}`);
  await eventually(() => sandbox.isQuiet()).toBe(canTell);
});

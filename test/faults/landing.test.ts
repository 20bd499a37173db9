import { execFileSync } from "node:child_process";
import { appendFileSync, chmodSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { addGitHub } from "../branches/github.ts";
import { direct } from "../support/direct.ts";
import { createWorld, writeFiles } from "../support/world.ts";
import { at, filesOf, gitIn, snapshotOf } from "./checkouts.ts";
import { withMounts } from "./small-disk.ts";

const look = (world) => snapshotOf(world.repo, gitIn(world.repo, world.env));

function writePrograms(folder, programs) {
  writeFiles(
    folder,
    Object.fromEntries(Object.entries(programs).map(([name, text]) => [name, `#!/bin/sh\n${text}\n`])),
  );
  for (const name of Object.keys(programs)) chmodSync(path.join(folder, name), 0o755);
}

test("a full disk changes nothing and is named, also where only one folder is on it", async () => {
  const world = await createWorld({
    files: { a: "old\n", "data/z": "old\n" },
    plays: { work: [bash("echo new > a; yes | head -c 300000 > data/z; echo new > data/y")] },
  });
  await direct(world).run("work");
  await world.pitwall(["engine", "stop"]);
  for (const place of ["my repo", "my repo/data"]) {
    const mount = `rm -rf copy; cp -a '${place}' copy && mount -t tmpfs -o size=2m none '${place}' && cp -a copy/. '${place}'`;
    const { pitwall, run, fromOutside } = await withMounts(world, mount);
    const filler = fromOutside(path.join(world.folder, place, "filler"));
    const state = async () => [
      filesOf(fromOutside(world.repo)),
      (await run("sh", "-c", "ls .git; cksum .git/index; git for-each-ref")).output,
    ];
    expect(() => appendFileSync(filler, Buffer.alloc(3e6))).toThrow("ENOSPC");
    // First with no room at all, and then with room for half of the large file.
    for (const size of ["-0", "-150000"]) {
      await run("truncate", "-s", size, path.join(world.folder, place, "filler"));
      const before = await state();
      expect(await pitwall("land", "t1")).toEqual({
        code: 1,
        output: expect.stringMatching(/(is full|No space left)[^]*Nothing was changed/),
      });
      expect(await state()).toEqual(before);
    }
    rmSync(filler);
    expect(await pitwall("land", "t1")).toMatchObject({ code: 0 });
    expect(
      (await run("sh", "-c", "git status --porcelain --ignored; cat a data/y; wc -c < data/z")).output,
    ).toBe("new\nnew\n300000\n");
    await pitwall("engine", "stop");
  }
});

test("each obstacle is named and changes nothing, and the work lands once all are gone", async () => {
  const world = await createWorld({
    files: { a: "old\n", "shut/b": "old\n", z: "old\n" },
    plays: { work: [bash("for f in a shut/b z $'caf\\xe9'; do echo new > $f; done")] },
  });
  const engine = direct(world);
  await engine.run("work");
  async function expectRefusal(message, land = () => engine.request("task.land", { task: "t1" })) {
    const before = look(world);
    await expect(land()).rejects.toThrow(message);
    expect(look(world)).toEqual(before);
  }

  writeFileSync(at(world.repo, "caf\xe9"), "my only copy");
  writeFiles(world.repo, { ".git/info/exclude": "caf*\n" });
  await expectRefusal(/Your ignored file caf. is in the way/);
  rmSync(at(world.repo, "caf\xe9"));

  for (const flag of ["skip-worktree", "assume-unchanged"]) {
    world.git("update-index", `--${flag}`, "a");
    writeFiles(world.repo, { a: "hidden\n" });
    await expectRefusal(`changes to a are in the way, though ${flag} hides them`);
    world.git("update-index", `--no-${flag}`, "a");
    world.git("checkout", "a");
  }

  writeFiles(world.repo, { ".git/info/attributes": "z filter=vault\n" });
  for (const setting of [
    ["smudge", "echo locked >&2; exit 1"],
    ["clean", "cat"],
    ["required", "true"],
  ])
    world.git("config", `filter.vault.${setting[0]}`, setting[1]);
  await expectRefusal(/locked[^]*smudge filter vault failed[^]*Nothing was changed/);
  world.git("config", "filter.vault.smudge", "cat");

  world.git("bisect", "start");
  await expectRefusal("A bisect is under way");
  world.git("bisect", "reset");
  const patch = "From: A <a@example.com>\nSubject: X\n\n--- a/none\n+++ b/none\n@@ -1 +1 @@\n-a\n+b\n";
  expect(() => gitIn(world.repo, world.env)(["am"], patch)).toThrow();
  await expectRefusal("A `git am` is under way");
  world.git("am", "--abort");
  expect(() => world.git("rebase", "--root", "--exec", "false")).toThrow();
  await expectRefusal("A rebase is under way");
  world.git("rebase", "--abort");

  // The tests may run as root, whom no mode stops.
  await world.pitwall(["engine", "stop"]);
  const { pitwall } = await withMounts(world, "mount --bind -o ro 'my repo/shut' 'my repo/shut'");
  await expectRefusal(/cannot write in shut: read-only file system[^]*Nothing was changed/, async () => {
    throw new Error((await pitwall("land", "t1")).output);
  });
  await pitwall("engine", "stop");

  await engine.request("task.land", { task: "t1" });
  expect([world.git("status", "--porcelain"), readFileSync(at(world.repo, "caf\xe9"), "utf8")]).toEqual([
    "",
    "new\n",
  ]);
});

test("a landing that is killed is rolled back or finished at the next start, which says so", async () => {
  const world = await createWorld({
    files: { a: "old\n", b: "old\n" },
    plays: { work: [bash("echo new > a; echo new > b")] },
  });
  // A git that kills the engine just before the branch would move.
  const realGit = execFileSync("sh", ["-c", "command -v git"], { encoding: "utf8" }).trim();
  const kill = `kill -9 "$(cat '${world.folder}/pid')"; rm '${world.folder}/pid'; exit 1`;
  writePrograms(world.folder, {
    "bin/git": `case "$*" in *"pitwall: land"*) if [ -f '${world.folder}/pid' ]; then ${kill}; fi; esac; exec ${realGit} "$@"`,
  });
  world.env.PATH = `${world.folder}/bin:${world.env.PATH}`;
  const engine = direct(world);
  await engine.run("work");
  async function killLanding() {
    writeFiles(world.folder, { pid: `${(await world.json("engine", "status")).pid}` });
    await expect(engine.request("task.land", { task: "t1" })).rejects.toThrow("The engine stopped");
  }

  writePrograms(world.repo, {
    ".git/hooks/reference-transaction": `[ $1 = prepared ] || exit 0; rm "$0"; ${kill}`,
  });
  const before = look(world);
  await killLanding();
  const rolledBack = expect.stringMatching(/stopped while it landed t1.*rolled back.*pitwall land t1/);
  expect(await world.pitwall(["status"])).toMatchObject({ stderr: rolledBack, stdout: rolledBack });
  expect(look(world)).toEqual(before);

  // What the person has put right by hand is not done again.
  await killLanding();
  rmSync(path.join(world.repo, ".git/index.lock"));
  world.git("reset", "--hard");
  expect((await world.pitwall(["status"])).stderr).toContain("all stays as you left it");
  expect([world.git("status", "--porcelain"), world.git("show", "main:b")]).toEqual(["", "old"]);

  await killLanding();
  writeFiles(world.repo, { b: "edited since\n" });
  expect((await world.pitwall(["status"])).stderr).toContain("It is finished: main has the work.");
  expect([world.git("status", "--porcelain"), world.git("show", "main:b"), world.read("b")]).toEqual([
    " M b",
    "new",
    "edited since\n",
  ]);
  expect(await world.json("status", "t1")).toMatchObject({ landed: true });

  // Likewise an undo.
  world.git("checkout", "b");
  writeFiles(world.folder, { pid: `${(await world.json("engine", "status")).pid}` });
  await expect(engine.request("land.undo")).rejects.toThrow("The engine stopped");
  expect((await world.pitwall(["status"])).stderr).toMatch(/took back t1's landing. That is finished/);
  expect(look(world)).toMatchObject({ files: before.files, refs: before.refs });
  expect(await world.json("status", "t1")).toMatchObject({ landed: false, archived: false });
});

test("no hook, monitor, filter, merge driver or signing program of the agent's runs on the host", async () => {
  const names = ["monitor", "filter", "driver", "signer", "called"].map((name) => `tools/${name}`);
  const hooks = ["reference-transaction", "post-index-change", "post-checkout", "pre-push"].map(
    (name) => `.githooks/${name}`,
  );
  const world = await createWorld({
    files: { ".gitattributes": "*.txt filter=own merge=own\n", "a.txt": "1\n" },
    plays: { work: [() => bash(plant), say("Done.")] },
  });
  const [ran, own] = ["agent-ran", "own-ran"].map((name) => path.join(world.folder, name));
  const plant = `for f in ${[...names, ...hooks].join(" ")}; do printf '#!/bin/sh\\necho $0 >> "${ran}"; cat\\n' > $f; chmod +x $f; done; echo agent >> a.txt; echo new > z.txt`;
  await addGitHub(world);
  const signature = "-----BEGIN PGP SIGNATURE-----\\nsigned\\n-----END PGP SIGNATURE-----\\n";
  writePrograms(world.repo, {
    "tools/monitor": "exit 1",
    "tools/filter": `if [ $1 = smudge ]; then tr a-z A-Z; else tr A-Z a-z; fi`,
    "tools/driver": `echo merged > "$1"`,
    "tools/signer": `cat > /dev/null; printf '\\n[GNUPG:] SIG_CREATED ' >&2; printf -- '${signature}'`,
    "tools/called": "cat > /dev/null",
    ".githooks/reference-transaction": "exec tools/called",
    ".githooks/pre-push": `echo pre-push >> '${own}'`,
  });
  world.commit({});
  const engine = direct(world);
  world.git("config", "filter.own.clean", "cat");
  const { branch } = await engine.run("work");
  world.commit({ "a.txt": "person\n" });
  for (const [name, value] of Object.entries({
    "core.hooksPath": ".githooks",
    "core.fsmonitor": "tools/monitor",
    "filter.own.smudge": "tools/filter smudge",
    "filter.own.clean": "tools/filter clean",
    "merge.own.driver": "tools/driver %A",
    "gpg.program": "tools/signer",
    "commit.gpgSign": "true",
  }))
    world.git("config", name, value);
  const quietly = (...args) =>
    world.git(
      ...["core.hooksPath=/dev/null", "core.fsmonitor=", "filter.own.smudge=", "filter.own.clean="].flatMap(
        (s) => ["-c", s],
      ),
      ...args,
    );

  quietly("switch", "--quiet", branch);
  await expect(engine.request("pull.open", { task: "t1" })).rejects.toThrow("which the push could run");
  quietly("switch", "--quiet", "main");
  await engine.request("pull.open", { task: "t1" });
  expect(readFileSync(own, "utf8")).toBe("pre-push\n");

  await engine.request("task.land", { task: "t1" });
  expect([existsSync(ran), world.read("a.txt"), world.read("z.txt")]).toEqual([false, "MERGED\n", "NEW\n"]);
  expect(world.read("tools/filter")).toContain(ran);
});

test("git-crypt and LFS files arrive readable, with the line ends that the work's attributes ask for", async () => {
  const world = await createWorld({
    files: { ".gitattributes": "*.key filter=git-crypt\n*.bin filter=lfs -text\n" },
    plays: { work: [bash("echo '*.bat eol=crlf' >> .gitattributes; echo on > run.bat"), say("Done.")] },
  });
  world.git("lfs", "install", "--local");
  world.git("crypt", "init");
  const engine = direct(world);
  const { branch } = await engine.run("work");
  world.git("switch", "--quiet", branch);
  world.commit({ "a.key": "plain words\n", "b.bin": "large\n" });
  world.git("switch", "--quiet", "main");
  await engine.request("task.land", { task: "t1" });
  expect(["a.key", "b.bin", "run.bat"].map(world.read)).toEqual(["plain words\n", "large\n", "on\r\n"]);
  expect([world.git("status", "--porcelain"), world.git("show", "main:b.bin")]).toEqual([
    "",
    expect.stringContaining("oid sha256:"),
  ]);
});

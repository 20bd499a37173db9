import { existsSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld } from "../support/world.ts";
import { altered, exported, teammateOf } from "./team.ts";

test("a damaged or forbidden file is refused whole", async () => {
  const sender = await createWorld({ plays: { Edit: [bash("seq 500 > new.txt"), say("Done.")] } });
  await direct(sender).run("Edit");
  const { file } = await exported(sender);
  const text = readFileSync(file, "utf8");
  const taker = await teammateOf(sender, { config: { approvals: { deny: ["curl *"] } } });
  const refs = taker.git("for-each-ref");
  const copy = (content) => (writeFileSync(`${file}.copy`, content), `${file}.copy`);
  const subtask = { id: "a", title: "A", detail: "", needs: [], check: "true", done: false, handover: null };
  const withPlan = (setup, changes) =>
    altered(file, (task) => (task.plan = { setup, subtasks: [{ ...subtask, ...changes }] }));

  const cases = [
    [() => `${file}.none`, /Cannot read .*no such file/],
    [() => taker.repo, /not a file/],
    [() => copy(""), /not a file that `pitwall export` wrote/],
    [() => copy(text.slice(0, -100)), /damaged: it is cut off/],
    [() => copy(text.replace('"goal": "Edit"', '"goal": "Exit"')), /damaged: .*checksum/],
    [() => copy(text.replace('"version": 1', '"version": 2')), /format 2.*Upgrade pitwall/],
    [() => altered(file, ({ work }) => (work.head = "--all")), /damaged: .*"work.head"/],
    [() => altered(file, ({ work }) => (work.pack = work.pack.slice(0, -40))), /damaged: its commits/],
    [() => altered(file, ({ work }) => (work.head = "1".repeat(40))), /damaged: .*is missing/],
    [() => altered(file, ({ work }) => (work.needs = ["1".repeat(40)])), /does not have.*git fetch/],
    [() => altered(file, (task) => (task.check = "curl example.com")), /deny rule.*--check/],
    [() => withPlan("git push", {}), /cannot be a check or the set-up/],
    [() => withPlan(null, { needs: ["a"] }), /cycle/],
  ];
  for (const [make, message] of cases)
    await expect(direct(taker).request("task.import", { file: make() })).rejects.toThrow(message);
  expect(await taker.pitwall(["import", copy(text.slice(0, 100))])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("Nothing was imported"),
  });
  expect(await taker.json("status")).toEqual([]);
  expect(taker.git("for-each-ref")).toBe(refs);

  // Mail and editors may change its encoding, and keys that the format lacks have no effect.
  const pushy = altered(file, (task) =>
    Object.assign(task, { approvals: "auto", verified: true, hosts: ["*.com"] }),
  );
  const recoded = Buffer.from(`\ufeff${readFileSync(pushy, "utf8")}\r\n`, "utf16le");
  expect(await taker.json("import", copy(recoded))).toMatchObject({
    id: "t1",
    state: "paused",
    approvals: "normal",
    verified: false,
  });
});

test("export replaces no file unasked, and stops at a secret in a commit", async () => {
  const world = await createWorld({
    config: { sandbox: { env: ["MY_TOKEN"] } },
    plays: { Leak: [bash('echo "$MY_TOKEN" > settings.txt'), say("Done.")] },
  });
  world.env.MY_TOKEN = "tok-0123456789abcdef";
  await direct(world).run("Leak");
  expect((await world.pitwall(["export", "t1"])).stderr).toContain("the value of MY_TOKEN, in settings.txt");
  expect(existsSync(path.join(world.repo, "t1-leak.pitwall.json"))).toBe(false);

  expect(await world.json("export", "t1", "--keep-secrets")).toMatchObject({
    file: path.join(world.repo, "t1-leak.pitwall.json"),
    commits: 1,
  });
  const again = await world.pitwall(["export", "t1", "--keep-secrets", "-o", "README.md"]);
  expect(again).toMatchObject({ code: 2, stderr: expect.stringContaining("--force") });
  expect(world.read("README.md")).toBe("# sample\n");
  expect((await world.pitwall(["export", "t1", "--keep-secrets", "-o", "no/where"])).stderr).toContain(
    "Cannot write",
  );
});

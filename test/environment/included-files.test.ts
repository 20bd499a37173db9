import { chmodSync, symlinkSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { parseDotenv } from "../../src/engine/base/formats.ts";
import {
  copyIncludedFiles,
  readIncludedFiles,
} from "../../src/engine/services/environment/included-files.ts";
import { scratchFolder, writeFiles } from "../support/world.ts";
import { cloneOf, newRepository } from "./repositories.ts";

function project(list, files) {
  const person = newRepository({ ".gitignore": ".env*\nlocal/\nnode_modules/\n" });
  writeFiles(person.root, { ".worktreeinclude": list, ...files });
  return person;
}
const namesIn = async ({ root }) => (await readIncludedFiles(root)).map((file) => file.path);

test.each([
  ["LF", ".env\n*.key\n"],
  ["a BOM and CRLF", "\ufeff.env \r\n# keys\r\n*.key"],
  ["UTF-16", Buffer.from("\ufeff.env\r\n*.key\r\n", "utf16le")],
])("a list with %s takes what it matches and git ignores", async (_, list) => {
  const files = [".env", "api/.env", ".env.other", "local/a.key", "unignored.key", "node_modules/x/.env"];
  const person = project(list, Object.fromEntries(files.map((file) => [file, "x"])));
  expect(await namesIn(person)).toEqual([".env", "api/.env", "local/a.key"]);
});

test("a negated pattern takes a file out again, and no list means no files", async () => {
  expect(await namesIn(project(".env*\n!.env.production\n", { ".env": "", ".env.production": "" }))).toEqual([
    ".env",
  ]);
  expect(await readIncludedFiles(scratchFolder())).toEqual([]);
});

test("a link is followed inside the repository, and refused when it leads out", async () => {
  const person = project(".env\n", { "local/real": "inside" });
  symlinkSync("local/real", path.join(person.root, ".env"));
  expect((await readIncludedFiles(person.root))[0].content.toString()).toBe("inside");

  writeFiles(person.root, { "../private": "outside" });
  symlinkSync("../../private", path.join(person.root, "local/.env"));
  await expect(readIncludedFiles(person.root)).rejects.toThrow("local/.env, a link that leads out");
});

test("too much is refused with the limit", async () => {
  const person = project("local/\n", { "local/big": Buffer.alloc(33 * 1024 ** 2) });
  await expect(readIncludedFiles(person.root)).rejects.toThrow("32 MB");
});

test("files replace the agent's links, keep their mode, and are never committed", async () => {
  const person = project(".env\nlocal/\n", { ".env": "TOKEN=hush\n", "local/a [1].key": "key" });
  chmodSync(path.join(person.root, ".env"), 0o600);
  const { control, run, snapshot, store, base } = await cloneOf(person.repo);
  await run("mkdir /tmp/out; echo kept > /tmp/out/file; ln -s /tmp/out/file .env; ln -s /tmp/out local");
  await copyIncludedFiles(control, await readIncludedFiles(person.root));
  expect(await run("stat -c %a .env; cat .env local/*; echo; cat /tmp/out/*")).toBe(
    "600\nTOKEN=hush\nkey\nkept",
  );

  await run("echo '!.env' > .gitignore; git add --force .env local");
  expect(await store.changedFiles(base, await snapshot())).toEqual([".gitignore"]);

  await run("touch work; git add work; git commit -qm Leak; git rm -q --cached .env; git commit -qm Mend");
  const result = await snapshot();
  expect(await store.changedFiles(base, result)).toEqual([".gitignore", "work"]);
  expect(await store.run(["rev-list", "--objects", result])).not.toMatch(/\.env|local/);
});

test("files stay out of a clone whose history had to be brought back", async () => {
  const person = project(".env\n", { ".env": "" });
  const { control, run, snapshot, store, base, clone } = await cloneOf(person.repo);
  await copyIncludedFiles(control, await readIncludedFiles(person.root));
  await run("rm -rf .git .gitignore");
  await clone(base, null);
  expect(await store.changedFiles(base, await snapshot())).toEqual([".gitignore"]);
});

test("the agent's commits are kept when they hold no such file", async () => {
  const person = project(".env\n", { ".env": "" });
  const { control, run, snapshot, store } = await cloneOf(person.repo);
  await copyIncludedFiles(control, await readIncludedFiles(person.root));
  const head = await run("touch work; git add --all; git commit -qm Work; git rev-parse HEAD");
  expect(await store.resolve(`${await snapshot()}^`)).toBe(head);
});

test("a dotenv file's values are read whole", () => {
  expect(parseDotenv("export A=p#ss # note\r\nnonsense\r\nB=\"two\\nlines\"\r\nC='$kept'\r\n")).toEqual({
    A: "p#ss",
    B: "two\nlines",
    C: "$kept",
  });
});

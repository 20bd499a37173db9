import { execFileSync } from "node:child_process";
import { existsSync, utimesSync } from "node:fs";
import { expect, test } from "vitest";
import { buildsOwnImage, resolveImage } from "../../src/engine/services/environment/image.ts";
import { takeBase } from "../../src/engine/services/git/base.ts";
import { writeFiles } from "../support/world.ts";
import { newRepository, newStore } from "./repositories.ts";

const DEVCONTAINER = "./.devcontainer/devcontainer.json";

function project(files = {}) {
  const person = newRepository(files);
  const store = newStore();
  const resolve = async (setting) =>
    resolveImage(setting, store, (await takeBase(person.repo, store, "task", false)).commit);
  return { ...person, resolve };
}
const tar = (flags, { context }, ...names) =>
  execFileSync("tar", [flags, context, ...names], { encoding: "utf8" });

test("bundled and named images", async () => {
  const { resolve, root } = project();
  expect(await resolve("pitwall:base")).toEqual({ kind: "bundled", name: "base", args: {} });
  expect(await resolve("pitwall:node@22+go")).toEqual({
    kind: "bundled",
    name: "node",
    args: { VERSION: "22", PACKAGES: "golang-go" },
  });
  expect((await resolve("pitwall:cmake+java")).args).toEqual({
    PACKAGES: "default-jdk-headless maven gradle",
  });
  for (const [pinned, VERSION] of Object.entries({ "1.7": "8", 8: "8", 9: "11", 14: "17", "21.0.2": "21" }))
    expect((await resolve(`pitwall:java@${pinned}`)).args).toEqual({ VERSION });
  await expect(resolve("pitwall:cmake@3.28")).rejects.toThrow("takes no version");
  expect(await resolve("example.com/team/dev:1")).toEqual({ kind: "named", name: "example.com/team/dev:1" });
  await expect(resolve("pitwall:ruby")).rejects.toThrow('no image "pitwall:ruby"');
  expect(buildsOwnImage("pitwall:node", root)).toBe(false);
});

test("a Dockerfile's context is the commit, whole, and never the checkout", async () => {
  const { resolve, root, commit } = project({
    "ci/Dockerfile": "FROM a\nCOPY . .\n",
    ".gitattributes": "a.txt export-ignore\n",
    "a.txt": "committed",
  });
  writeFiles(root, { "a.txt": "edited", untracked: "" });
  const image = await resolve("./ci/Dockerfile");
  expect(tar("-xOf", image, image.dockerfile)).toBe("FROM a\nCOPY . .\n");
  expect(tar("-xOf", image, "a.txt")).toBe("committed");
  expect(tar("-tf", image)).not.toContain("untracked");
  expect(await resolve("./ci/Dockerfile")).toEqual(image);
  commit();
  expect((await resolve("./ci/Dockerfile")).context).not.toBe(image.context);
  expect(buildsOwnImage("./ci/Dockerfile", root)).toBe(true);
});

test("an image that copies nothing stays the same across commits", async () => {
  const { resolve, commit } = project({ Dockerfile: "FROM a\n" });
  const image = await resolve("./Dockerfile");
  commit({ "a.txt": "new" });
  expect(await resolve("./Dockerfile")).toEqual(image);
});

test("a context that has long been unused goes when another is made", async () => {
  const { resolve } = project({ a: "FROM a\n", b: "FROM b\n", c: "FROM c\n" });
  const contexts = [(await resolve("./a")).context, (await resolve("./b")).context];
  for (const file of contexts) utimesSync(file, 0, 0);
  await resolve("./b");
  await resolve("./c");
  expect(contexts.map(existsSync)).toEqual([false, true]);
});

test("a development container gives its image, or its build", async () => {
  const { resolve, commit, root } = project({ [DEVCONTAINER]: '{ "image": "dev:1", /* why */ }' });
  expect(await resolve(DEVCONTAINER)).toEqual({ kind: "named", name: "dev:1" });
  expect(buildsOwnImage(DEVCONTAINER, root)).toBe(false);

  const build = { dockerfile: "../Dockerfile", args: { V: "1" }, target: "dev" };
  commit({ [DEVCONTAINER]: JSON.stringify({ build }), Dockerfile: "FROM a\nCOPY . .\n" });
  const image = await resolve(DEVCONTAINER);
  expect(image).toMatchObject({ kind: "dockerfile", args: { V: "1" }, target: "dev" });
  expect(tar("-tf", image)).toBe(`${image.dockerfile}\ndevcontainer.json\n`);
  expect(buildsOwnImage(DEVCONTAINER, root)).toBe(true);
});

test("what is outside the repository or not committed is refused", async () => {
  const build = { dockerfile: "Dockerfile", context: "../.." };
  const { resolve, root } = project({ [DEVCONTAINER]: JSON.stringify({ build }) });
  writeFiles(root, { Dockerfile: "FROM a\n" });
  for (const setting of [DEVCONTAINER, "../Dockerfile", `${root}/Dockerfile`])
    await expect(resolve(setting)).rejects.toThrow("outside the repository");
  await expect(resolve("./Dockerfile")).rejects.toThrow("not in the task's commit");
});

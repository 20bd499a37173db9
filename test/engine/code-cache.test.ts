import { mkdirSync, readdirSync, renameSync, statSync, writeFileSync } from "node:fs";
import path from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { loadProgram } from "../../src/cli/code-cache.ts";
import { temporaryFolder } from "../sandbox/harness.ts";

function install() {
  const dist = temporaryFolder();
  const write = (name: string, body: string) => {
    writeFileSync(path.join(dist, "new"), `(function(exports,require,module){${body}})`);
    renameSync(path.join(dist, "new"), path.join(dist, name));
  };
  write("main.fn.js", 'module.exports = () => require("./part.fn.js").word() + require("node:path").sep');
  write("part.fn.js", 'exports.word = () => "old"');
  function run() {
    const { exports, saveCache } = loadProgram(dist, "main.fn.js", "test");
    const answer = (exports as () => string)();
    saveCache();
    return answer;
  }
  const cache = path.join(dist, "cache", `${process.version}-${process.arch}`, "test");
  return { dist, cache, write, run };
}

test("a cache is kept until its file is replaced, even by one of the same length", () => {
  const { cache, write, run } = install();
  const inodes = () => readdirSync(cache).map((name) => statSync(path.join(cache, name)).ino);
  expect(run()).toBe("old/");
  const [main, part] = inodes();
  expect(run()).toBe("old/");
  expect(inodes()).toEqual([main, part]);

  write("part.fn.js", 'exports.word = () => "new"');
  expect(run()).toBe("new/");
  expect(inodes()).toEqual([main, expect.toSatisfy((inode) => inode !== part)]);
});

test("a program runs where no cache can be written", () => {
  const { dist, run } = install();
  writeFileSync(path.join(dist, "cache"), "");
  expect([run(), run()]).toEqual(["old/", "old/"]);
});

test("a cache that cannot be finished leaves no draft", () => {
  const { cache, run } = install();
  mkdirSync(path.join(cache, "main.fn.js.bin"), { recursive: true });
  expect([run(), readdirSync(cache)]).toEqual(["old/", ["main.fn.js.bin"]]);
});

test("the cache of someone else's install is in the person's home, and never under the current folder", () => {
  const [home, elsewhere] = [temporaryFolder(), temporaryFolder()];
  const { run } = install();
  const getuid = vi.spyOn(process, "getuid").mockReturnValue(-1);
  vi.stubEnv("HOME", home).stubEnv("XDG_CACHE_HOME", path.relative(process.cwd(), elsewhere));
  onTestFinished(() => void (getuid.mockRestore(), vi.unstubAllEnvs()));
  run();
  expect([readdirSync(home), readdirSync(elsewhere)]).toEqual([[".cache"], []]);
});

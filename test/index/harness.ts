import { execFileSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import path from "node:path";
import { onTestFinished } from "vitest";
import { IndexServer } from "../../src/engine/services/index/repository-index.ts";
import { scratchFolder, writeFiles } from "../support/world.ts";

/** A repository with its index in this process. */
export function indexed(files, { model = null } = {}) {
  const folder = scratchFolder();
  const [root, file] = [path.join(folder, "repo"), path.join(folder, "index.db")];
  mkdirSync(root);
  const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"];
  const git = (...args) =>
    execFileSync("git", [...identity, ...args], { cwd: root, encoding: "utf8" }).trim();
  const write = (changes) => writeFiles(root, changes);
  git("init", "--quiet");
  write(files);

  let server = new IndexServer(root, file);
  onTestFinished(() => server.close());
  const ask = (topic, question) => server.answer(topic, { at: null, model, ...question });
  const search = async (query, more) => (await ask("search", { query, limit: 10, ...more })).items;
  const written = ({ items }) =>
    items.map(({ path, symbol, guess }) => `${path} ${symbol}${guess ? "?" : ""}`);
  return {
    ...{ folder, root, file, git, write, ask, search },
    paths: async (query, more) => [...new Set((await search(query, more)).map((hit) => hit.path))],
    /** As "path symbol", with a question mark for a guess. */
    edges: async (direction, symbol) => written(await ask("edges", { direction, symbol })),
    chain: async (from, to) => written(await ask("path", { from, to })),
    symbols: async (path) => (await ask("outline", { path })).items.map(({ symbol }) => symbol),
    commit() {
      git("add", "--all");
      git("commit", "--quiet", "--message", "Change");
      return { store: root, commit: git("rev-parse", "HEAD") };
    },
    async restart(whileDown) {
      await server.close();
      await whileDown?.();
      server = new IndexServer(root, file);
    },
  };
}

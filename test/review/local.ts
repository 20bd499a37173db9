import { execFileSync } from "node:child_process";
import { onTestFinished } from "vitest";
import { playbook } from "../../src/standin/script.ts";
import { startLocalEngine } from "../support/local-engine.ts";

/** Thirty numbered lines, some of them replaced. */
export const lines = (replaced = {}) =>
  Array.from({ length: 30 }, (_, at) => `${replaced[at + 1] ?? `line ${at + 1}`}\n`).join("");

/** Three hunks in a file of those lines. */
export const EDIT = "sed -i 's/^line 2$/two/; s/^line 15$/debug/; s/^line 29$/end/' src/app.txt";

/** An engine in this process, with git in the person's repository, and the text of the agent's last request. */
export async function startEngine({ plays, ...options }) {
  const engine = await startLocalEngine({ script: playbook(plays), ...options });
  onTestFinished(() => engine.close());
  const identity = ["-c", "user.name=Test Person", "-c", "user.email=person@example.com"];
  const git = (...args) =>
    execFileSync("git", [...identity, ...args], { cwd: engine.repo, encoding: "utf8" }).trimEnd();
  const ask = (command, params = {}) => engine.request(command, { task: "t1", ...params });
  const requests = (purpose) =>
    engine.model.requests.filter(({ headers }) => headers["x-pitwall-purpose"] === purpose);
  const heard = () =>
    requests("turn")
      .at(-1)
      .prompt.messages.at(-1)
      .content.map(({ text }) => text ?? "");
  const sides = async () => {
    const { base, commit } = await ask("diff.files");
    return { base, commit };
  };
  return { ...engine, git, ask, requests, heard, sides };
}

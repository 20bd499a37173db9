import { execFileSync } from "node:child_process";
import path from "node:path";
import { onTestFinished } from "vitest";
import { playbook } from "../../src/standin/script.ts";
import { startLocalEngine } from "../support/local-engine.ts";

/** An engine in this process, with its repository, and what the model was told. */
export async function localProject(plays, options = {}) {
  const engine = await startLocalEngine({ script: playbook(plays), ...options });
  onTestFinished(() => engine.close());
  const { root } = await engine.request("project.show");
  const folder = path.dirname(root);
  const env = { PATH: process.env.PATH, HOME: path.join(folder, "home") };
  const run = (program, args) =>
    execFileSync(program, args, { cwd: root, env, encoding: "utf8", stdio: "pipe" }).trimEnd();
  const messages = (task) =>
    engine.model.requests.findLast(({ headers }) => headers["x-pitwall-task"] === task).body.messages;
  return {
    ...{ ...engine, root, folder, env },
    git: (...args) => run("git", args),
    sh: (script) => run("bash", ["-ec", script]),
    opening: (task = "t1") =>
      messages(task)[0]
        .content.map(({ text }) => text)
        .join("\n"),
    /** Each tool's result so far. */
    results: (task = "t1") =>
      messages(task)
        .flatMap(({ content }) => content)
        .flatMap((block) => (block.type === "tool_result" ? block.content : [])),
  };
}

// The wait for a second task's first command in a repository with its dependencies, beside a clone and an install.
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { onStage, timed } from "./stage.js";

/** The package cache is warm on both sides. */
export function measureSecondTask(repository, install) {
  const options = {
    command: "test -d node_modules && echo hi",
    env: process.env,
    config: { setup: install },
  };
  return onStage(async ({ folder, run, pitwall, model, repo }) => {
    await run("sh", ["-c", 'rm -rf "$2" && git clone -q "$1" "$2"', "-", repository, repo], { cwd: folder });
    // The repository's own config would name another set-up.
    await run("rm", ["-f", "agent.config.json"]);
    const fresh = (name) =>
      run("sh", [
        "-c",
        `git clone -q --no-local "$1" "$2" && cd "$2" && ${install}`,
        "-",
        repository,
        path.join(folder, name),
      ]);
    await fresh("warming");
    const baseline = await timed(() => fresh("measured"));

    async function row(figure, name) {
      const launched = performance.now();
      await pitwall("run", `Agent ${name} takes 1 turns`, "--no-check");
      const value = model.turnsOf(name, 1)[1].arrived - launched;
      return { figure, value, unit: "ms", beside: "clone and install", baseline, target: 1 / 3 };
    }
    await pitwall("run", "Agent first takes 1 turns", "--no-check");
    const rows = [
      await row("A second task's first command, at once", "second"),
      await row("A third's, at once", "third"),
    ];
    await sleep(baseline);
    return [...rows, await row("A fourth's, after a pause", "fourth")];
  }, options);
}

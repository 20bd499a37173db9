import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { expect, onTestFinished } from "vitest";
import { PROGRAM } from "../support/world.ts";

/** Runs `mount` in a mount namespace of its own, and gives the ways to work in there, from the world's repository. */
export async function withMounts(world, mount, env = world.env) {
  const holder = spawn(
    "unshare",
    ["--map-root-user", "--mount", "sh", "-c", `${mount} && echo mounted && exec cat`],
    {
      cwd: world.folder,
      stdio: ["pipe", "pipe", "inherit"],
    },
  );
  expect(String(await Promise.race([once(holder.stdout, "data"), once(holder, "exit")]))).toBe("mounted\n");
  const enter = [`--target=${holder.pid}`, "--user", "--mount", "--preserve-credentials"];
  const run = (...command) =>
    new Promise((resolve) =>
      execFile(
        "nsenter",
        [...enter, "sh", "-c", 'cd "$0" && exec "$@"', world.repo, ...command],
        { env },
        (error, stdout, stderr) => resolve({ code: error?.code ?? 0, output: stdout + stderr }),
      ),
    );
  const pitwall = (...args) => run(process.execPath, PROGRAM, ...args);
  onTestFinished(async () => {
    await pitwall("engine", "stop");
    holder.stdin.end();
  });
  return { run, pitwall, fromOutside: (file) => `/proc/${holder.pid}/root${file}` };
}

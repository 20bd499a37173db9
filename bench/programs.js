import { execFile } from "node:child_process";
import path from "node:path";
import { promisify } from "node:util";
import { PROGRAM } from "./speed/stage.js";

/** Runs programs in `folder`/repo with this machine's toolchains, a state folder of their own and a stand-in. */
export function programsIn(folder, model) {
  const env = {
    ...process.env,
    ANTHROPIC_API_KEY: "for-the-benchmark",
    ANTHROPIC_BASE_URL: model.url,
    PITWALL_HOME: path.join(folder, "state"),
    PITWALL_EMBEDDINGS: "off",
  };
  const cwd = path.join(folder, "repo");
  const run = (program, args, options) =>
    promisify(execFile)(program, args, { cwd, env, maxBuffer: Infinity, ...options });
  const git = async (...args) => (await run("git", args)).stdout.trim();
  /** What pitwall printed, whatever its exit code. */
  const printed = (...args) => run(process.execPath, [PROGRAM, ...args]).catch((ended) => ended);
  async function pitwall(...args) {
    const { stdout, stderr } = await printed(...args, "--json");
    if (!stdout) throw new Error(stderr.trim() || `pitwall ${args[0]} printed nothing.`);
    return JSON.parse(stdout);
  }
  return { run, git, printed, pitwall };
}

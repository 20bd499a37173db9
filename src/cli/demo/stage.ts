import { cp, mkdtemp, realpath, rm } from "node:fs/promises";
import os from "node:os";
import path from "node:path";
import { assetPath } from "../../assets.ts";
import { Git } from "../../engine/services/git/git.ts";
import { hostOf } from "../../engine/workspace/host.ts";
import { chooseBackend } from "../../sandbox/choose.ts";
import { startStandIn } from "../../standin/server.ts";
import { type ConnectOptions, connectIfRunning } from "../connect.ts";
import { demoScript } from "./plays.ts";

/** A throw-away world for the demo: the sample repository, a state folder and the scripted model. */
export interface Stage {
  session: ConnectOptions;
  strike: () => Promise<void>;
}

export async function setStage(paceMs: number): Promise<Stage> {
  const folder = await realpath(await mkdtemp(path.join(os.tmpdir(), "pitwall-demo-")));
  const cwd = path.join(folder, "laptimes");
  await createSample(cwd);
  const model = await startStandIn({ script: demoScript, paceMs });
  const env = {
    ...process.env,
    PITWALL_HOME: path.join(folder, "state"),
    ANTHROPIC_BASE_URL: model.url,
    PITWALL_EMBEDDINGS: "off",
    ANTHROPIC_API_KEY: "scripted",
    ANTHROPIC_AUTH_TOKEN: undefined,
  };
  return {
    session: { cwd, env, tied: true },
    async strike() {
      const session = await connectIfRunning({ cwd, env });
      const state = await session?.client.request("subscribe", {});
      await session?.client.request("engine.stop", {});
      await session?.client.closed;
      // A workspace may be a Docker volume, which removing the folder would leave behind.
      const [{ binding } = {}] = Object.values(state?.tasks ?? {});
      if (binding) {
        const backend = await chooseBackend(
          binding.sandbox.backend,
          hostOf(env.PITWALL_HOME, binding.sandbox),
        );
        await backend.stopLeftovers();
        for (const workspace of await backend.listWorkspaces()) await backend.removeWorkspace(workspace);
      }
      await model.close();
      await rm(folder, { recursive: true, force: true });
    },
  };
}

async function createSample(folder: string): Promise<void> {
  await cp(assetPath("sample"), folder, { recursive: true });
  const repo = new Git(folder);
  await repo.run(["init", "--quiet", "--template=", "--initial-branch=main"]);
  await repo.run(["-c", "core.autocrlf=false", "add", "--all", "--force"]);
  const commit = await repo.commit(await repo.run(["write-tree"]), [], "Add laptimes", {
    name: "pitwall",
    email: "pitwall@localhost",
  });
  await repo.run(["update-ref", "HEAD", commit]);
}

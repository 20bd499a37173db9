import path from "node:path";
import type { Binding } from "../../protocol/values.ts";
import type { Host } from "../../sandbox/backend.ts";

export function hostOf(
  stateFolder: string,
  { hostEnv, workspaces, dockerHost }: Pick<Binding["sandbox"], "hostEnv" | "workspaces" | "dockerHost">,
): Host {
  return {
    folder: path.join(stateFolder, "sandboxes"),
    env: hostEnv,
    dockerWorkspaces: workspaces,
    dockerHost,
  };
}

import path from "node:path";
import type { Binding } from "../../protocol/values.ts";
import type { Host } from "../../sandbox/backend.ts";

export function hostOf(
  stateFolder: string,
  {
    hostEnv,
    workspaces,
    dockerHost,
    kubernetes,
  }: Pick<Binding["sandbox"], "hostEnv" | "workspaces" | "dockerHost" | "kubernetes">,
): Host {
  return {
    folder: path.join(stateFolder, "sandboxes"),
    env: hostEnv,
    dockerWorkspaces: workspaces,
    dockerHost,
    kubernetes,
  };
}

import path from "node:path";
import type { Binding } from "../../protocol/values.ts";
import type { Host } from "../../sandbox/backend.ts";

export function hostOf(
  stateFolder: string,
  { hostEnv, workspaces }: Pick<Binding["sandbox"], "hostEnv" | "workspaces">,
): Host {
  return { folder: path.join(stateFolder, "sandboxes"), env: hostEnv, dockerWorkspaces: workspaces };
}

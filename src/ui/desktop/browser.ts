import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Environment } from "../../protocol/environment.ts";
import { desktopOf } from "./desktop.ts";

/** False where there is no browser to open, as over SSH. */
export async function openInBrowser(url: string, env: Environment): Promise<boolean> {
  const desktop = desktopOf(env);
  const program = env.BROWSER?.split(":")[0] || (desktop === "mac" ? "open" : desktop && "xdg-open");
  if (!program) return false;
  const child = spawn(program, [url], { stdio: "ignore", detached: true });
  child.unref();
  return once(child, "spawn").then(
    () => true,
    () => false,
  );
}

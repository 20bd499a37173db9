import { type ChildProcess, spawn, spawnSync } from "node:child_process";

// A killed process cannot restore the terminal, so a small shell script waits beside it to do that.
// Both scripts get the terminal as descriptor 3: Node would turn a child's standard input blocking, and ours with it.

/**
 * Its input closes only when this process dies. The escape codes go first, to be ahead of the shell's prompt.
 * Node's raw mode is `opost -isig`. Other settings are those of a shell that has the terminal back, and stay.
 */
const SCRIPT = `
read -r _
printf %s "$1" >&4
case $(stty -a <&3) in
  *-opost*) ;;
  *-isig*) stty "$2" <&3 ;;
esac`;

/**
 * If this process dies before the returned function is called, `leave` is written to its terminal, which also gets
 * back the settings that it has now.
 */
export function startWatchdog(leave: string): () => void {
  const { stdout: settings } = spawnSync("/bin/sh", ["-c", "exec stty -g <&3"], {
    stdio: ["ignore", "pipe", "ignore", 0],
  });
  let watchdog: ChildProcess | undefined;
  // After the first frame. In a session of its own, it outlives a kill of the whole job, and may set the terminal.
  const timer = setTimeout(() => {
    watchdog = spawn("/bin/sh", ["-c", SCRIPT, "sh", leave, String(settings).trim()], {
      stdio: ["pipe", "ignore", "ignore", 0, 1],
      detached: true,
      cwd: "/",
    }).on("error", () => undefined);
  });
  return () => {
    clearTimeout(timer);
    watchdog?.kill("SIGKILL");
  };
}

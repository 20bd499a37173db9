// A program in a terminal of 200x50, and what it costs. Linux only, since it reads /proc.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import pty from "node-pty";

const MS_PER_TICK = 10;
const HANG_MS = 300_000;

export function openViewer(args, { cwd, env }) {
  const terminal = pty.spawn(process.execPath, args, {
    cwd,
    env,
    cols: 200,
    rows: 50,
    name: "xterm-256color",
  });
  const proc = (file) => readFileSync(`/proc/${terminal.pid}/${file}`, "utf8");
  const cpuMs = () => {
    const [user, system] = proc("stat").split(") ")[1].split(" ").slice(11, 13).map(Number);
    return (user + system) * MS_PER_TICK;
  };
  const exited = new Promise((resolve) => terminal.onExit(resolve));
  let running = true;
  void exited.then(() => (running = false));

  /** Types `keys`, and resolves with the milliseconds until the output matches. */
  function press(keys, pattern) {
    return new Promise((resolve, reject) => {
      const start = performance.now();
      const hang = setTimeout(() => reject(new Error(`${pattern} never showed.`)), HANG_MS);
      let output = "";
      const listener = terminal.onData((data) => {
        output = output.slice(-200) + data;
        if (!pattern.test(output)) return;
        listener.dispose();
        clearTimeout(hang);
        resolve(performance.now() - start);
      });
      terminal.write(keys);
    });
  }

  return {
    press,
    type: (keys) => terminal.write(keys),
    megabytes: () => Number(/VmRSS:\s+(\d+)/.exec(proc("status"))[1]) / 1024,
    /** The share of one core that it uses over some seconds. */
    async cpu(seconds) {
      const before = cpuMs();
      await sleep(seconds * 1000);
      return (cpuMs() - before) / (seconds * 1000);
    },
    quit() {
      terminal.write("q");
      return exited;
    },
    close() {
      if (running) terminal.kill();
      return exited;
    },
  };
}

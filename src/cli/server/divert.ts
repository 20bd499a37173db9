import { spawn } from "node:child_process";
import { once } from "node:events";
import { Failure } from "../../protocol/failure.ts";
import { sshArguments } from "../../sandbox/ssh/session.ts";
import { AS_A_GUEST, Server } from "./server.ts";

// Most commands only talk to the engine, and so work anywhere. These are the others.

/** They are about this machine, whatever server is named. */
const STAY_HERE = ["demo", "hooks run", "engine stdio"];
/** They open the checkout or the state folder themselves. */
const RUN_THERE = ["init", "hooks", "query", "engine repair"];

/** True when the command has run on the server, and its exit code is this process's. */
export async function divert(words: string[]): Promise<boolean> {
  const isAmong = (commands: string[]): boolean =>
    commands.some((command) => command.split(" ").every((word, index) => words[index] === word));
  if (isAmong(STAY_HERE)) {
    delete process.env.PITWALL_HOST;
    return false;
  }
  if (!isAmong(RUN_THERE)) return false;

  const server = new Server(process.env, process.cwd());
  const flags = [
    ...AS_A_GUEST,
    "-o",
    "LogLevel=ERROR",
    process.stdin.isTTY && process.stdout.isTTY ? "-t" : "-T",
  ];
  const ssh = spawn("ssh", sshArguments(server.destination, flags, server.pitwall(words)), {
    stdio: "inherit",
  });
  await once(ssh, "exit").catch(() => {
    throw new Failure("usage", "Cannot run ssh. Install OpenSSH's client.");
  });
  const obstacle = server.obstacle({ code: ssh.exitCode, said: "" });
  if (obstacle) throw obstacle;
  process.exitCode = ssh.exitCode ?? 1;
  return true;
}

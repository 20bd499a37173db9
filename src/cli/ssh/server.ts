import { spawn } from "node:child_process";
import { once } from "node:events";
import { homedir } from "node:os";
import path from "node:path";
import type { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import type { Environment } from "../../protocol/environment.ts";
import { Failure, UsageError } from "../../protocol/failure.ts";
import { quote } from "../../sandbox/quote.ts";
import {
  type Destination,
  isLogin,
  openSsh,
  sshAdvice,
  sshArguments,
  type SshExit,
  sshFailed,
  type SshSession,
} from "../../sandbox/ssh.ts";

const EXIT_CODES = { noFolder: 97, noProgram: 127 };
const MAX_LENGTH = 4096;

/** Commands that are about this machine, whatever server is named. */
const LOCAL_COMMANDS = ["demo", "hooks run", "engine stdio"];
/** Commands that open the checkout or the state folder themselves. The rest only talk to the engine. */
const SERVER_COMMANDS = ["init", "hooks", "query", "engine repair"];

/** A shared connection of the person's own is used, and none is started: it would end with this process. */
export const NO_CONTROL_MASTER = ["-o", "ControlMaster=no"];

/** The machine that PITWALL_HOST names, and the project's checkout there. */
export class Server {
  readonly destination: Destination;
  /** Absolute, or from the home folder there. */
  readonly folder: string;
  readonly #env: Environment;

  constructor(env: Environment, cwd: string) {
    const given = env.PITWALL_HOST ?? "";
    const [, user = "", name = "", folder] = /^([^:]*@)?(\[.*?\]|[^:]*)(?::(.*))?$/s.exec(given) ?? [];
    const login = user + name.replace(/^\[(.*)\]$/, "$1");
    if (!isLogin(login) || given.length > MAX_LENGTH || /^\/\/|^\d+$|\p{Cc}/u.test(folder ?? "")) {
      throw new UsageError(
        `${JSON.stringify(given.slice(0, 200))} cannot name a server. Give --host or PITWALL_HOST as [USER@]SERVER[:FOLDER], and any port in ~/.ssh/config.`,
      );
    }
    this.destination = { login, port: null };
    this.folder = folder?.replace(/^~(\/+|$)/, "") ?? samePlaceAs(cwd, env.HOME || homedir());
    this.#env = env;
  }

  get name(): string {
    return this.destination.login;
  }

  /** The shell command that runs pitwall there, on that machine's own engine whatever its variables say. */
  pitwall(words: string[], { inFolder = true } = {}): string {
    const command = [this.#env.PITWALL_HOST_COMMAND || "pitwall", "--host=", ...words.map(quote)].join(" ");
    const folder = path.isAbsolute(this.folder) ? this.folder : `./${this.folder}`;
    return inFolder ? `cd ${quote(folder)} || exit ${EXIT_CODES.noFolder}; ${command}` : command;
  }

  open(command: string | undefined, flags: string[] = []): SshSession {
    return openSsh(sshArguments(this.destination, [...NO_CONTROL_MASTER, ...flags], command), this.#env);
  }

  async run(command: string, input?: Readable): Promise<SshExit & { output: Buffer }> {
    const { stream, ended } = this.open(command);
    input?.once("error", () => stream.destroy()).pipe(stream);
    const output = await buffer(stream).catch(() => Buffer.alloc(0));
    return { ...(await ended), output };
  }

  /** What went wrong before pitwall ran there, or null if it did run. */
  startFailure(ending: SshExit): Failure | null {
    const { name } = this;
    const errorText = ending.errorText && ` (${ending.errorText})`;
    if (sshFailed(ending))
      return new Failure(`Cannot reach ${name}${errorText}. ${sshAdvice(this.destination, ending)}`);
    if (ending.code === EXIT_CODES.noFolder) {
      return new UsageError(
        `${name} has no folder ${this.folder}. Clone the project there, or name its checkout: --host ${name}:FOLDER.`,
      );
    }
    if (ending.code !== EXIT_CODES.noProgram) return null;
    return new UsageError(
      `pitwall does not start on ${name}${errorText}. Install it there. If only a login shell finds it or Node, set PITWALL_HOST_COMMAND to a command that starts it.`,
    );
  }

  failure(ending: SshExit): Failure {
    return this.startFailure(ending) ?? new Failure(`On ${this.name}: ${ending.errorText || "no answer."}`);
  }
}

/** True when the command has run on the server, and its exit code is this process's. */
export async function runOnServer(words: string[]): Promise<boolean> {
  const isAmong = (commands: string[]): boolean =>
    commands.some((command) => command.split(" ").every((word, index) => words[index] === word));
  if (isAmong(LOCAL_COMMANDS)) {
    delete process.env.PITWALL_HOST;
    return false;
  }
  if (!isAmong(SERVER_COMMANDS)) return false;

  const server = new Server(process.env, process.cwd());
  const flags = [
    ...NO_CONTROL_MASTER,
    "-o",
    "LogLevel=ERROR",
    process.stdin.isTTY && process.stdout.isTTY ? "-t" : "-T",
  ];
  const ssh = spawn("ssh", sshArguments(server.destination, flags, server.pitwall(words)), {
    stdio: "inherit",
  });
  await once(ssh, "exit").catch(() => {
    throw new UsageError("Cannot run ssh. Install OpenSSH's client.");
  });
  const startFailure = server.startFailure({ code: ssh.exitCode, errorText: "" });
  if (startFailure) throw startFailure;
  process.exitCode = ssh.exitCode ?? 1;
  return true;
}

function samePlaceAs(cwd: string, home: string): string {
  const fromHome = path.relative(home, cwd);
  return fromHome.split(path.sep)[0] === ".." ? cwd : fromHome;
}

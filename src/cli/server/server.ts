import { homedir } from "node:os";
import path from "node:path";
import type { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import type { Environment } from "../../protocol/environment.ts";
import { Failure } from "../../protocol/failure.ts";
import { quote } from "../../sandbox/quote.ts";
import {
  type Destination,
  type Ending,
  isLogin,
  openSsh,
  sshAdvice,
  sshArguments,
  sshFailed,
  type SshSession,
} from "../../sandbox/ssh/session.ts";

const EXIT_CODES = { noFolder: 97, noProgram: 127 };
const MAX_LENGTH = 4096;

/** A shared connection of the person's own is used, and none is started: it would end with this process. */
export const AS_A_GUEST = ["-o", "ControlMaster=no"];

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
      throw new Failure(
        "usage",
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
    return openSsh(sshArguments(this.destination, [...AS_A_GUEST, ...flags], command), this.#env);
  }

  async run(command: string, input?: Readable): Promise<Ending & { output: Buffer }> {
    const { stream, ended } = this.open(command);
    input?.once("error", () => stream.destroy()).pipe(stream);
    const output = await buffer(stream).catch(() => Buffer.alloc(0));
    return { ...(await ended), output };
  }

  /** What went wrong before pitwall ran there, or null if it did run. */
  obstacle(ending: Ending): Failure | null {
    const { name } = this;
    const said = ending.said && ` (${ending.said})`;
    if (sshFailed(ending))
      return new Failure("failed", `Cannot reach ${name}${said}. ${sshAdvice(this.destination, ending)}`);
    if (ending.code === EXIT_CODES.noFolder) {
      return new Failure(
        "usage",
        `${name} has no folder ${this.folder}. Clone the project there, or name its checkout: --host ${name}:FOLDER.`,
      );
    }
    if (ending.code !== EXIT_CODES.noProgram) return null;
    return new Failure(
      "usage",
      `pitwall does not start on ${name}${said}. Install it there. If only a login shell finds it or Node, set PITWALL_HOST_COMMAND to a command that starts it.`,
    );
  }

  failure(ending: Ending): Failure {
    return this.obstacle(ending) ?? new Failure("failed", `On ${this.name}: ${ending.said || "no answer."}`);
  }
}

function samePlaceAs(cwd: string, home: string): string {
  const fromHome = path.relative(home, cwd);
  return fromHome.split(path.sep)[0] === ".." ? cwd : fromHome;
}

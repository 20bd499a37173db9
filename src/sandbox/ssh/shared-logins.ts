import { randomBytes } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import type { Socket } from "node:net";
import { type Destination, type Ending, openSsh, sshArguments } from "./session.ts";

/** sshd allows ten on a connection. One holds it open, and one may still be closing. */
const SESSIONS_PER_LOGIN = 8;
const LOGIN_TIMEOUT_MS = 30_000;
const IDLE_MS = 60_000;
/** After a failure, so that tasks which wait for a host do not hammer it. */
const PAUSE_MS = { first: 500, longest: 8000 };

export class LoginFailure extends Error {
  constructor(readonly ending: Ending) {
    super(ending.said || "ssh ended without a word");
  }
}

export interface SharedCommand {
  destination: Destination;
  env: NodeJS.ProcessEnv;
  command: string;
  /** Input that the command answers, which shows that it runs. */
  greeting: string;
}

interface Login {
  /** The flags that lead to its control socket. */
  flags: string[];
  stream: Socket;
  sessions: number;
  idle?: NodeJS.Timeout;
}

/**
 * Runs many sessions of one command on few SSH connections. Each connection's master is this process's child,
 * and runs the command too, so it ends with its input however this process ends.
 */
export class SharedLogins {
  readonly #shared: SharedCommand;
  readonly #logins = new Set<Login>();
  /** One at a time, since sshd drops logins when many are under way. A failed one stays for a pause. */
  #loggingIn: Promise<void> | undefined;
  #pauseMs = PAUSE_MS.first;

  constructor(shared: SharedCommand) {
    this.#shared = shared;
  }

  /** Rejects with a LoginFailure. */
  async open(): Promise<Socket> {
    for (;;) {
      const login = [...this.#logins].find(({ sessions }) => sessions < SESSIONS_PER_LOGIN);
      if (login) return this.#openOn(login);
      await (this.#loggingIn ??= this.#logIn());
    }
  }

  #openOn(login: Login): Socket {
    const { destination, env, command } = this.#shared;
    // Should the master refuse, as under a lower MaxSessions, ssh logs in by itself.
    const flags = [...login.flags, "-o", "ControlMaster=no"];
    const { stream, ended } = openSsh(sshArguments(destination, flags, command), env);
    login.sessions++;
    clearTimeout(login.idle);
    void ended.then(() => {
      if (--login.sessions === 0) this.#closeWhenIdle(login);
    });
    return stream;
  }

  async #logIn(): Promise<void> {
    const { destination, env, command, greeting } = this.#shared;
    const flags = ["-a", "-S", `${controlFolder()}/${randomBytes(6).toString("hex")}`];
    const master = [...flags, "-o", "ControlMaster=yes", "-o", "ControlPersist=no"];
    const { stream, ended } = openSsh(sshArguments(destination, master, command), env);
    stream.write(greeting);
    let timer: NodeJS.Timeout | undefined;
    const failure = await new Promise<Ending | null>((resolve) => {
      stream.on("data", () => resolve(null));
      void ended.then(resolve);
      const said = `it was silent for ${LOGIN_TIMEOUT_MS / 1000} s`;
      timer = setTimeout(() => resolve({ code: null, said }), LOGIN_TIMEOUT_MS);
    });
    clearTimeout(timer);

    if (failure) {
      stream.destroy();
      setTimeout(() => (this.#loggingIn = undefined), this.#pauseMs).unref();
      this.#pauseMs = Math.min(2 * this.#pauseMs, PAUSE_MS.longest);
      throw new LoginFailure(failure);
    }
    const login = { flags, stream: stream.unref(), sessions: 0 };
    this.#logins.add(login);
    stream.once("close", () => this.#logins.delete(login));
    this.#closeWhenIdle(login);
    [this.#loggingIn, this.#pauseMs] = [undefined, PAUSE_MS.first];
  }

  #closeWhenIdle(login: Login): void {
    login.idle = setTimeout(() => {
      this.#logins.delete(login);
      login.stream.end();
    }, IDLE_MS).unref();
  }
}

let folder: string | undefined;

/** Private, and in /tmp since a socket's path must be short. */
function controlFolder(): string {
  if (folder) return folder;
  const made = mkdtempSync("/tmp/pitwall-ssh-");
  process.once("exit", () => rmSync(made, { recursive: true, force: true }));
  return (folder = made);
}

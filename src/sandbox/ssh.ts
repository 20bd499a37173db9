// SSH sessions through the system's own ssh, so that the person's config, agent, jump hosts and known hosts apply.
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import type { Socket } from "node:net";
import { stripVTControlCharacters } from "node:util";

/** ssh's own exit code. Any other is the remote command's. */
const SSH_FAILED = 255;

const NO_SSH = /exec: ssh: .*not found/;

const STDERR_KEPT = 4000;
/** How long to wait, after ssh exits, for errors from a jump host or a shared connection. */
const STDERR_GRACE_MS = 100;

const OPTIONS = {
  BatchMode: "yes",
  ConnectTimeout: "15",
  // A host that has gone silent is given up after half a minute.
  ServerAliveInterval: "10",
  ServerAliveCountMax: "2",
  // Turns off what an ssh config may set up for interactive logins.
  RemoteCommand: "none",
  ClearAllForwardings: "yes",
  PermitLocalCommand: "no",
  ForwardX11: "no",
};

/** sshd allows ten on a connection. One holds it open, and one may still be closing. */
const SESSIONS_PER_LOGIN = 8;
const LOGIN_TIMEOUT_MS = 30_000;
const IDLE_MS = 60_000;
/** After a failure, so that tasks which wait for a host do not hammer it. */
const BACKOFF_MS = { first: 500, longest: 8000 };

let socketFolder: string | undefined;

export interface Destination {
  /** `host` or `user@host`. */
  login: string;
  port: string | null;
}

export interface SshExit {
  code: number | null;
  /** The last lines of standard error. */
  errorText: string;
}

export interface SshSession {
  /** The remote command's input and output. Closing it ends the session. It alone keeps this process alive. */
  stream: Socket;
  ended: Promise<SshExit>;
}

export class LoginFailure extends Error {
  constructor(readonly ending: SshExit) {
    super(ending.errorText || "ssh ended without a word");
  }
}

interface SharedCommand {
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

/** ssh would take a leading dash for an option, and hands both names to a shell in a ProxyCommand. */
export function isLogin(login: string): boolean {
  return /^(\w[\w.@+-]{0,254}@)?(\w[\w.-]{0,254}|[\da-f]*:[\da-f:.]+)$/i.test(login);
}

export function sshArguments({ login, port }: Destination, flags: string[], command?: string): string[] {
  return [
    ...flags,
    ...Object.entries(OPTIONS).flatMap((option) => ["-o", option.join("=")]),
    ...(port ? ["-p", port] : []),
    ...["--", login],
    ...(command === undefined ? [] : [command]),
  ];
}

export function openSsh(args: string[], env: NodeJS.ProcessEnv): SshSession {
  // Both directions go on one descriptor, which makes the stream a true socket.
  const child = spawn("/bin/sh", ["-c", 'exec ssh -T "$@" <&3 >&3 3>&-', "sh", ...args], {
    // A jump host's ssh does not inherit BatchMode. With no terminal and no dialog, it cannot ask either.
    detached: true,
    env: { ...env, SSH_ASKPASS_REQUIRE: "never" },
    stdio: ["ignore", "ignore", "pipe", "pipe"],
  });
  const [, , stderr, stream] = child.stdio as unknown as [null, null, Socket, Socket];
  let printed = "";
  stderr.setEncoding("utf8").on("data", (text: string) => (printed = (printed + text).slice(-STDERR_KEPT)));
  stderr.unref();
  child.unref();
  stream.on("error", () => undefined);
  stream.once("close", () => {
    child.ref();
    // When the other side has closed, ssh is about to exit with a code that is worth having.
    if (!stream.readableEnded && !stream.errored) child.kill();
  });

  const ended = new Promise<SshExit>((resolve) => {
    let timer: NodeJS.Timeout | undefined;
    function end(): void {
      clearTimeout(timer);
      resolve({ code: child.exitCode, errorText: lastLines(printed) });
    }
    child.once("close", end).once("exit", () => (timer = setTimeout(end, STDERR_GRACE_MS)));
    child.once("error", (error) => resolve({ code: null, errorText: error.message }));
  });
  return { stream, ended };
}

/** Whether the remote command never ran, or was cut off. */
export function sshFailed({ code, errorText }: SshExit): boolean {
  return code === SSH_FAILED || code === null || NO_SSH.test(errorText);
}

/** What to try when ssh itself has failed. */
export function sshAdvice({ login, port }: Destination, { errorText }: SshExit): string {
  if (NO_SSH.test(errorText)) return "Install OpenSSH's client.";
  const command = `ssh ${port ? `-p ${port} ` : ""}${login}`;
  return `See that \`${command}\` logs in without a question: accept the host's key there once, and give your own to ssh-add.`;
}

/**
 * Runs many sessions of one command on few SSH connections. Each connection's master is this process's child,
 * and runs the command too, so it ends with its input however this process ends.
 */
export class SharedLogins {
  readonly #shared: SharedCommand;
  readonly #logins = new Set<Login>();
  /** One login at a time, since sshd drops concurrent ones. A failed one stays here for the back-off. */
  #loggingIn: Promise<void> | undefined;
  #backoffMs = BACKOFF_MS.first;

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
    const failure = await new Promise<SshExit | null>((resolve) => {
      stream.on("data", () => resolve(null));
      void ended.then(resolve);
      const errorText = `it was silent for ${LOGIN_TIMEOUT_MS / 1000} s`;
      timer = setTimeout(() => resolve({ code: null, errorText }), LOGIN_TIMEOUT_MS);
    });
    clearTimeout(timer);

    if (failure) {
      stream.destroy();
      setTimeout(() => (this.#loggingIn = undefined), this.#backoffMs).unref();
      this.#backoffMs = Math.min(2 * this.#backoffMs, BACKOFF_MS.longest);
      throw new LoginFailure(failure);
    }
    const login = { flags, stream: stream.unref(), sessions: 0 };
    this.#logins.add(login);
    stream.once("close", () => this.#logins.delete(login));
    this.#closeWhenIdle(login);
    [this.#loggingIn, this.#backoffMs] = [undefined, BACKOFF_MS.first];
  }

  #closeWhenIdle(login: Login): void {
    login.idle = setTimeout(() => {
      this.#logins.delete(login);
      login.stream.end();
    }, IDLE_MS).unref();
  }
}

function lastLines(text: string): string {
  const lines = stripVTControlCharacters(text).split(/\p{Cc}+/u);
  return lines.filter(Boolean).slice(-3).join(" ");
}

/** Private, and in /tmp since a socket's path must be short. */
function controlFolder(): string {
  if (socketFolder) return socketFolder;
  const made = mkdtempSync("/tmp/pitwall-ssh-");
  process.once("exit", () => rmSync(made, { recursive: true, force: true }));
  return (socketFolder = made);
}

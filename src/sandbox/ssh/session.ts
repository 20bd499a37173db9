import { spawn } from "node:child_process";
import type { Socket } from "node:net";
import { stripVTControlCharacters } from "node:util";

// The system's own ssh does the work, so the person's config, agent, jump hosts and known hosts all hold.

/** ssh's own exit code. Any other is the remote command's. */
const SSH_FAILED = 255;

const NO_SSH = /exec: ssh: .*not found/;

const STDERR_KEPT = 4000;
/** What a jump host's ssh or a shared connection still has to say, once ssh itself has ended. */
const LAST_WORDS_MS = 100;

const OPTIONS = {
  BatchMode: "yes",
  ConnectTimeout: "15",
  // A host that has gone silent is given up after half a minute.
  ServerAliveInterval: "10",
  ServerAliveCountMax: "2",
  // What a config sets up for logging in has no place here.
  RemoteCommand: "none",
  ClearAllForwardings: "yes",
  PermitLocalCommand: "no",
  ForwardX11: "no",
};

export interface Destination {
  /** `host` or `user@host`. */
  login: string;
  port: string | null;
}

export interface Ending {
  code: number | null;
  /** The last lines of standard error. */
  said: string;
}

export interface SshSession {
  /** The remote command's input and output. Closing it ends the session. It alone keeps this process alive. */
  stream: Socket;
  ended: Promise<Ending>;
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

  const ended = new Promise<Ending>((resolve) => {
    let timer: NodeJS.Timeout | undefined;
    function end(): void {
      clearTimeout(timer);
      resolve({ code: child.exitCode, said: lastLines(printed) });
    }
    child.once("close", end).once("exit", () => (timer = setTimeout(end, LAST_WORDS_MS)));
    child.once("error", (error) => resolve({ code: null, said: error.message }));
  });
  return { stream, ended };
}

/** Whether the remote command never ran, or was cut off. */
export function sshFailed({ code, said }: Ending): boolean {
  return code === SSH_FAILED || code === null || NO_SSH.test(said);
}

/** The way out, when ssh itself has failed. */
export function sshAdvice({ login, port }: Destination, { said }: Ending): string {
  if (NO_SSH.test(said)) return "Install OpenSSH's client.";
  const command = `ssh ${port ? `-p ${port} ` : ""}${login}`;
  return `See that \`${command}\` logs in without a question: accept the host's key there once, and give your own to ssh-add.`;
}

function lastLines(text: string): string {
  const lines = stripVTControlCharacters(text).split(/\p{Cc}+/u);
  return lines.filter(Boolean).slice(-3).join(" ");
}

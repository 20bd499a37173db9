import { describe, expect, test } from "vitest";
import { describeShell } from "../../src/engine/runtimes/builtin/tools/shell-output.ts";
import { eventually, NEVER_MS, onePerBackend } from "../sandbox/harness.ts";
import { workspace } from "./workspace.ts";

const SOON = { timeoutMs: NEVER_MS, serverSilenceMs: 100 };

/** Says "pong" to one client, and exits with 3. Perl comes with git, so every sandbox has it. */
const SERVER = `perl -MIO::Socket::IP -e '$| = 1; print "up\\n";
  $s = IO::Socket::IP->new(Listen => 1, LocalHost => $ARGV[0] || "127.0.0.1") or exit 9;
  $c = $s->accept; print $c "pong\\n"; close $c; select undef, undef, undef, 0.2; exit 3'`;
const ping = (port: number, host = "127.0.0.1") => `cat </dev/tcp/${host}/${port}`;

describe.each(onePerBackend)("a silent command that listens on a port, on $title", (variant) => {
  test("goes on in the background without the rest of its line, and its exit code arrives", async () => {
    const { sandbox, use } = await workspace("mkdir web", variant);
    const { server, ...result } = await sandbox.shell.run(
      `cd web && for i in 1 2; do (${SERVER}) | cat || touch or; done; touch after`,
      SOON,
    );
    expect(result).toEqual({ output: "up\n", ending: "running", exitCode: null });
    const [port] = server.ports;
    expect(describeShell(await sandbox.shell.state())).toMatch(
      new RegExp(
        `/web, and has no background jobs.\n.*\`cd web .*still running, and listening on port ${port},`,
      ),
    );

    expect(await use("bash", { command: "ls; echo next" })).toMatch(
      new RegExp(
        `^\\[The previous command goes on .* kill -- -${server.group}\\]\n\\[This command:\\]\nnext\n$`,
      ),
    );
    expect(describeShell(await sandbox.shell.state())).toMatch(
      new RegExp(
        `1 background job:\n- .* \\(listening on port ${port}\\). To stop it: kill -- -${server.group}$`,
      ),
    );
    // That job's port is not this command's.
    expect(await sandbox.shell.run("sleep 0.4", SOON)).toMatchObject({ ending: "exited" });

    const second = (await sandbox.shell.run(SERVER, SOON)).server;
    expect(await use("bash", { command: ping(second.ports[0]) })).toMatch(/\npong\n/);
    expect(await use("terminal", { timeout: 60 })).toMatch(
      /^\[Background jobs printed:\][^]*\n\[2\]\+ +Exit 3/,
    );
    await use("bash", { command: `kill -- -${server.group}` });
    await eventually(async () => (await sandbox.shell.state()).jobs).toEqual([]);
  });
});

test("the terminal tool waits for such a command to end, with the rest of its line", async () => {
  const { sandbox, sh, use, failure } = await workspace();
  const hasIpv6 = String(await sh("cat /proc/net/if_inet6")).includes(" lo\n");
  const host = hasIpv6 ? "::1" : "127.0.0.1";
  const { server } = await sandbox.shell.run(`${SERVER} ${host}; echo rest $?; false`, SOON);
  expect(await use("terminal", { timeout: 0.2 })).toMatch(/^\[still running, and listening on port \d+,/);
  const ended = failure("terminal", {});
  await sh(ping(server.ports[0], host));
  expect(await ended).toBe("rest 3\n[exit code 1]");
});

test("a server with shortcut keys goes on serving while later commands are typed", async () => {
  const { sandbox, use } = await workspace();
  const program = `require("readline").createInterface({ input: process.stdin });
    require("net").createServer((client) => client.end("pong")).listen(0, "127.0.0.1")`;
  const node = `${process.execPath} -e '${program}'`;
  const ports = [];
  for (const command of [node, `bash -c "$(cat <<'END'\n${node}; :\nEND\n)"`]) {
    ports.push((await sandbox.shell.run(command, { ...SOON, serverSilenceMs: 300 })).server.ports[0]);
    await use("bash", { command: ":" });
  }
  // A shell that is slow to show its prompt, as on a busy machine, must not report the pause as a stop.
  await use("bash", { command: "PROMPT_COMMAND[100]='for _ in {1..20000}; do :; done'" });
  for (const port of [...ports, ...ports]) {
    expect(await use("bash", { command: ":" })).toBe("");
    expect(await use("bash", { command: ping(port) })).toBe("pong");
  }
});

test("a server holds a command that nobody attends, and waits for a person who is attached", async () => {
  const { sandbox } = await workspace();
  const { shell } = sandbox;
  expect(await shell.run(SERVER, { timeoutMs: 500, unattended: true })).toMatchObject({ ending: "timeout" });

  const result = shell.run(`echo ready; read -r _ <$(mkfifo go; echo go); ${SERVER}`, SOON);
  await eventually(sandbox.shown).toMatch(/^ready$/m);
  const person = shell.attach({ cols: 80, rows: 24 }, () => undefined);
  await sandbox.control.run("until [[ -p go ]]; do sleep 0.01; done; echo >go");
  await eventually(sandbox.shown).toMatch(/^ready\nup$/m);
  await person.detach();
  expect(await result).toMatchObject({ ending: "running", server: { ports: [expect.any(Number)] } });
});

import { execFileSync, spawn } from "node:child_process";
import { chmodSync, mkdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { Duplex } from "node:stream";
import { onTestFinished } from "vitest";
import { createWorld, PROGRAM, scratchFolder, writeFiles } from "../support/world.ts";
import { networkTo } from "./network.ts";

const where = (program: string) =>
  execFileSync("sh", ["-c", `PATH=/usr/sbin:/usr/bin command -v ${program}`], { encoding: "utf8" }).trim();

/**
 * A world as a server, behind an sshd of the test's own, and a laptop that has the key and nothing else.
 * The laptop's ssh config knows it as `box`, and as `inner` through a jump host.
 */
export async function createServerWorld(options = {}) {
  const server = await createWorld(options);
  const { ANTHROPIC_API_KEY, ANTHROPIC_BASE_URL, ...serverEnv } = server.env;
  const folder = scratchFolder("ssh");
  for (const key of ["host", "user"])
    execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", `${folder}/${key}`]);
  mkdirSync("/run/sshd", { recursive: true });
  const network = await networkTo(() => {
    const sshd = spawn(where("sshd"), ["-i", "-f", `${folder}/sshd_config`], {
      stdio: ["pipe", "pipe", "ignore"],
    });
    return Duplex.from({ readable: sshd.stdout, writable: sshd.stdin });
  });

  const exports = Object.entries({
    ...serverEnv,
    PATH: `${folder}/server/bin:${serverEnv.PATH}`,
    ONLY_THERE: "server",
  });
  writeFiles(folder, {
    sshd_config: `HostKey ${folder}/host
      AuthorizedKeysFile ${folder}/user.pub
      AuthenticationMethods publickey
      StrictModes no
      SetEnv HOME=${folder}/server`,
    known_hosts: `box ${readFileSync(`${folder}/host.pub`, "utf8")}`,
    ssh_config: `Host inner
        ProxyJump box
      Host box inner
        HostKeyAlias box
      Host *
        HostName 127.0.0.1
        Port ${network.port}
        IdentityFile ${folder}/user
        IdentitiesOnly yes
        UserKnownHostsFile ${folder}/known_hosts`,
    // It talks, and names a host itself, as one that is shared between machines would.
    "server/.bashrc": `${exports.map(([name, value]) => `export ${name}='${value}'`).join("\n")}
      export PITWALL_HOST=box ANTHROPIC_BASE_URL=${options.serversGateway ?? ""}
      cd '${server.folder}'; echo Welcome`,
    "server/bin/pitwall": `#!/bin/sh\nexec '${process.execPath}' '${PROGRAM}' "$@"\n`,
    "laptop/bin/ssh": `#!/bin/sh\nexec ${where("ssh")} -F ${folder}/ssh_config "$@"\n`,
    "laptop/my repo/notes": "Not a checkout.\n",
  });
  for (const script of ["server/bin/pitwall", "laptop/bin/ssh"]) chmodSync(path.join(folder, script), 0o755);

  const home = `${folder}/laptop`;
  const repo = `${home}/my repo`;
  const env = {
    ...{ ANTHROPIC_API_KEY, ANTHROPIC_BASE_URL, HOME: home, LANG: "C.UTF-8", ONLY_HERE: "laptop" },
    ...{
      PATH: `${home}/bin:${process.env.PATH}`,
      PITWALL_HOME: `${home}/state`,
      PITWALL_HOST: "box",
      PITWALL_SANDBOX: "",
    },
  };
  const pitwall = (args, more = {}) => server.pitwall(args, { cwd: repo, env: { ...env, ...more } });
  async function json(...args) {
    const { stdout, stderr } = await pitwall([...args, "--json"]);
    if (!stdout) throw new Error(`pitwall ${args.join(" ")} printed nothing: ${stderr}`);
    return JSON.parse(stdout);
  }
  onTestFinished(network.lose);
  return { server, network, folder, laptop: { repo, env, pitwall, json } };
}

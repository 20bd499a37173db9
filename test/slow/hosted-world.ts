// A world for the real programs, on each backend, as root and as someone else.
import { execFileSync } from "node:child_process";
import { chmodSync, chownSync, cpSync, existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { afterAll, expect } from "vitest";
import { assetPath } from "../../src/assets.ts";
import { say } from "../../src/standin/script.ts";
import { giveRealPrograms } from "../hosted/real-programs.ts";
import { socketInFrontOfDocker } from "../sandbox/docker.ts";
import { available } from "../sandbox/harness.ts";
import { createWorld, WITHOUT_CACHE } from "../support/world.ts";

/** Whom neither the host nor an image knows. */
const STRANGER = { uid: 61_234, gid: 61_234 };

const USERS = process.getuid() === 0 ? ["root", "a stranger"] : ["yourself"];

export const PLACES = ["bubblewrap", "docker"]
  .filter((backend) => available.includes(backend))
  .flatMap((backend) => USERS.map((user) => ({ backend, user })));

const shared = mkdtempSync(path.join(os.tmpdir(), "pitwall-hosted-"));
chmodSync(shared, 0o755);
afterAll(() => rmSync(shared, { recursive: true, force: true }));

export async function realWorld({ backend, user }, options) {
  const stranger = user === "a stranger" ? { ...STRANGER, program: readableProgram() } : undefined;
  const socket = stranger && backend === "docker" ? await socketInFrontOfDocker() : undefined;
  const world = await createWorld({ ...options, backend, user: stranger });
  if (socket) {
    Object.assign(world.env, { DOCKER_HOST: socket.address, DOCKER_CONFIG: world.env.HOME });
    for (const file of [path.dirname(socket.file), socket.file]) {
      chownSync(file, STRANGER.uid, STRANGER.gid);
      chmodSync(file, 0o700);
    }
  }

  await giveRealPrograms(world.home);
  if (stranger)
    execFileSync("find", [world.home, "-type", "d", "-exec", "chown", `${STRANGER.uid}`, "{}", "+"]);
  return world;
}

/**
 * One step for each request that offers tools, in order. A playbook counts the replies in a request, and these programs
 * add some of their own after a cancel.
 */
export function inOrder(...steps) {
  return (request) => {
    const step = request.body.tools?.length ? steps.shift() : undefined;
    return typeof step === "function" ? step(request) : (step ?? say("The script has ended."));
  };
}

/** Waits until the task asks one thing, which must be like `expected`, and answers it. */
export async function answer(world, expected, verb = "approve", ...flags) {
  const { state, reason } = await world.json("wait", "t1");
  expect(state, reason).toBe("waiting");
  const approvals = await world.json("approvals");
  expect(approvals).toMatchObject([expected]);
  await world.json(verb, approvals[0].id, ...flags);
}

/** The checkout may be where only root can read. */
function readableProgram() {
  const [root, copy] = [assetPath(), path.join(shared, "pitwall")];
  if (!existsSync(copy)) {
    const { packages } = JSON.parse(readFileSync(assetPath("package-lock.json"), "utf8"));
    const { files } = JSON.parse(readFileSync(assetPath("package.json"), "utf8"));
    const modules = Object.keys(packages).filter((name) => name && !packages[name].dev);
    for (const part of ["package.json", ...files, ...modules].filter((it) => existsSync(path.join(root, it))))
      cpSync(path.join(root, part), path.join(copy, part), WITHOUT_CACHE);
  }
  return path.join(copy, "dist", "pitwall.js");
}

import { spawn } from "node:child_process";
import { createHash, randomInt } from "node:crypto";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished } from "vitest";
import { assetPath } from "../../src/assets.ts";
import { connectIfRunning } from "../../src/cli/shared/connect.ts";
import { locateFolders, prepareFolders } from "../../src/engine/base/folders.ts";
import { engineEnv } from "../../src/protocol/environment.ts";
import { createWorld, eventually } from "../support/world.ts";
import { belongingsOf, strayFiles, survivors } from "./leaks.ts";
import { expectAllWorkLanded, expectNothingLost, expectNothingRanTwice } from "./promises.ts";
import { busyModel, CONFIG, Person } from "./workload.ts";

/** It picks the moments. How far each task has got by then also depends on the machine. */
export const SEED = process.env.PITWALL_FAULT_SEED ?? String(randomInt(1e9));

const MOST_EVENTS = 45;
const LONGEST_DELAY_MS = 60;
/** Effects too brief for a kill to hit by chance. Half of the kills wait for one of these. */
const BRIEF = [
  "land.started",
  "export.started",
  "approval.answered",
  "task.instructed",
  "work.committed",
  "tool.started",
  "helper.requested",
  "subtask.merged",
  "task.created",
];

/** A moment is an event and a delay after it, or else a part of the way through start-up and recovery. */
function momentOf(seed, index) {
  const random = createHash("sha256").update(`${seed} ${index}`).digest();
  const share = (at) => random.readUInt16BE(2 * at) / 2 ** 16;
  if (index > 0 && share(0) < 0.1) return { shareOfStart: 0.6 + 0.4 * share(1) };
  const delayMs = Math.floor(share(2) ** 2 * LONGEST_DELAY_MS);
  if (share(0) < 0.55) return { events: 1 + Math.floor(share(1) * MOST_EVENTS), delayMs };
  return { events: MOST_EVENTS, type: BRIEF[Math.floor(share(1) * BRIEF.length)], delayMs };
}

function reach(client, { events, type, delayMs }) {
  return new Promise((resolve) =>
    client.on("event", (event) => (--events === 0 || event.type === type) && resolve()),
  ).then(() => delayMs && sleep(delayMs));
}

/** Kills a busy engine again and again, checks every promise after each kill, and then lets the work finish. */
export async function killAgainAndAgain(seed, kills) {
  console.log(`${kills} kills with PITWALL_FAULT_SEED=${seed}`);
  const world = await createWorld({ script: busyModel(), config: CONFIG });
  mkdirSync((world.env.TMPDIR = path.join(world.folder, "tmp")));
  prepareFolders(locateFolders(world.env));
  const person = new Person();
  let engine;
  let startMs;
  onTestFinished(() => void engine.kill("SIGKILL"));
  const dead = { processes: [], cgroups: [] };

  function start() {
    const stdio = ["ignore", "ignore", "inherit", "ipc"];
    engine = spawn(process.execPath, [assetPath("dist", "engine.js")], { env: engineEnv(world.env), stdio });
  }

  async function kill() {
    // Stopped first, so that it starts nothing while its processes are being listed.
    engine.kill("SIGSTOP");
    const { processes, cgroups } = belongingsOf(engine.pid);
    dead.processes.push(...processes);
    dead.cgroups.push(...cgroups);
    engine.kill("SIGKILL");
    await once(engine, "exit");
  }

  async function recover() {
    const began = performance.now();
    start();
    expect((await Promise.race([once(engine, "message"), once(engine, "exit")]))[0]).toEqual({
      status: "ready",
    });
    startMs = performance.now() - began;
    const { client } = await connectIfRunning({ cwd: world.repo, env: world.env });
    const state = await client.request("subscribe", {});
    await eventually(() => expect([...survivors(dead), ...strayFiles(world, state)], "leaks").toEqual([]));
    dead.processes = [];
    dead.cgroups = [];
    expectNothingLost(world, state, person.acknowledged);
    expectNothingRanTwice(world);
    return client;
  }

  for (let index = 0; index < kills; index++) {
    const moment = momentOf(seed, index);
    try {
      if (moment.shareOfStart) {
        start();
        await sleep(moment.shareOfStart * startMs);
        await kill();
      } else {
        const client = await recover();
        const working = person.work(client);
        await Promise.race([reach(client, moment), working]);
        expect(engine.exitCode, "the engine ended by itself").toBeNull();
        await Promise.all([kill(), working]);
      }
    } catch (error) {
      error.message = `After ${index} kills with PITWALL_FAULT_SEED=${seed}: ${error.message}`;
      throw error;
    }
  }

  const client = await recover();
  await person.work(client, { finishing: true });
  const state = await client.request("subscribe", {});
  await Promise.all([client.request("engine.stop", {}), once(engine, "exit")]);
  expectNothingLost(world, state, person.acknowledged);
  expectAllWorkLanded(world, person.acknowledged);
  const { tasks, answers, messages, landings } = person.acknowledged;
  console.log(
    `${tasks.length} tasks, ${answers.length} approvals, ${messages.length} messages, ${landings.length} landings`,
  );
}

/** One worker's part of the long run, in worlds that stay small. */
export function longRun(worker) {
  return Array.from({ length: 5 }, (_, world) => [`${SEED}-${worker}${world}`, 50]);
}

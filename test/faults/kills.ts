import { spawn } from "node:child_process";
import { createHash, randomInt } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, expect, onTestFinished, test, vi } from "vitest";
import { assetPath } from "../../src/assets.ts";
import { connectIfRunning, ENGINE_FLAGS } from "../../src/cli/shared/connect.ts";
import { locateFolders, prepareFolders } from "../../src/engine/base/folders.ts";
import { engineEnv } from "../../src/protocol/environment.ts";
import { replay } from "../../src/protocol/reducer/reduce.ts";
import { EMPTY_STATE } from "../../src/protocol/state.ts";
import { availableBackends } from "../sandbox/available.ts";
import { kindsIn, lookAround, START_UP, summary } from "./in-flight.ts";
import { belongingsOf, dockerOf, namesIn, ownedWorkspaces, remains, strayFiles, survivors } from "./leaks.ts";
import { Person } from "./person.ts";
import {
  expectAllWorkLanded,
  expectNoFailures,
  expectNothingLost,
  expectNothingRanTwice,
  expectPaidForOnce,
  expectWholeCheckout,
  storedEvents,
} from "./promises.ts";
import { busyWorld } from "./workload.ts";

/** It picks the jobs and the moments. How far each task has got by then also depends on the machine. */
const SEED = process.env.PITWALL_FAULT_SEED ?? String(randomInt(1e9));

const PLAIN = { backend: "bubblewrap", kills: 110 };
const NPM = { backend: "bubblewrap", installs: true, kills: 110 };
/** Two halves of 500 kills, for two workers. Each world has a seed of its own, and stays small. */
const HALVES = {
  a: [{ backend: "docker", installs: true, kills: 60 }, NPM, PLAIN, PLAIN, PLAIN],
  b: [{ backend: "docker", installs: true, workspaces: "volume", kills: 60 }, NPM, PLAIN, PLAIN, PLAIN],
};

const MOST_EVENTS = 16;
/** Every start has a burst of these, as its tasks are resumed. */
const RESUMING = /^(task\.(moved|bound|held|notified)|base\.moved)/;
const LONGEST_DELAY_MS = 150;
/** What follows these is too brief for a kill to hit by chance. A kill waits for some of them. */
const BRIEF = [
  ...["task.created", "setup.finished", "approval.answered", "task.instructed", "work.committed"],
  ...["export.started", "subtask.merged", "attempts.compared", "attempt.picked"],
  ...["land.started", "land.finished", "workspace.removed"],
];
/** From this share of a world's kills on, they wait for the kinds of work that none has hit yet. */
const AIM_FROM = 0.8;
/** For this many more tasks at most, which have every shape with every agent. */
const MOST_TASKS_AIMED_AT = 30;
const POLL_MS = 5;
const EVENTS_SHOWN = 60;

/** The nth number of a seed's own, from 0 to 1. */
const shareOf = (seed, nth) =>
  createHash("sha256").update(`${seed} ${nth}`).digest().readUInt32BE() / 2 ** 32;

/** A moment is an event and a delay after it, or else a part of the way through start-up and recovery. */
function momentOf(seed, index) {
  const share = (name) => shareOf(seed, `${index} ${name}`);
  if (index > 0 && share("start") < 0.08) return { shareOfStart: 0.6 + 0.4 * share("when") };
  return {
    events: 1 + Math.floor(share("events") * MOST_EVENTS),
    types: BRIEF.filter((type) => share(type) < 0.25),
    delayMs: Math.floor(share("delay") ** 3 * LONGEST_DELAY_MS),
  };
}

function reach(client, { events, types, delayMs }) {
  return new Promise((resolve) =>
    client.on(
      "event",
      ({ type }) => ((!RESUMING.test(type) && --events === 0) || types.includes(type)) && resolve(),
    ),
  ).then(() => delayMs && sleep(delayMs));
}

const eventually = (check) => vi.waitFor(check, { timeout: 100_000, interval: 50 });

/** One engine after another on the same state folder. */
class Engines {
  /** What they have logged, which is only ever a fault. */
  log = "";
  process;
  #dead = { processes: [], cgroups: [] };
  #startMs;

  constructor(world) {
    this.world = world;
    onTestFinished(() => void this.process?.kill("SIGKILL"));
  }

  async start() {
    const began = performance.now();
    expect(await this.#spawn(), this.log).toEqual({ status: "ready" });
    this.#startMs = performance.now() - began;
    return (await connectIfRunning({ cwd: this.world.repo, env: this.world.env })).client;
  }

  /** False if it was ready by then. */
  startPartly(share) {
    return Promise.race([this.#spawn().then(() => false), sleep(share * this.#startMs, true)]);
  }

  /** Returns what `look` sees of the engine's last moment. */
  async kill(look = () => undefined) {
    expect(this.process.exitCode ?? this.process.signalCode, "the engine ended by itself").toBeNull();
    // Stopped first, so that it starts nothing while its processes are being listed.
    this.process.kill("SIGSTOP");
    const seen = look();
    const { processes, cgroups } = belongingsOf(this.process.pid);
    this.#dead.processes.push(...processes);
    this.#dead.cgroups.push(...cgroups);
    this.process.kill("SIGKILL");
    await once(this.process, "exit");
    return seen;
  }

  async expectNoSurvivors() {
    await eventually(() => expect(survivors(this.#dead), "what outlived an engine").toEqual([]));
    this.#dead = { processes: [], cgroups: [] };
  }

  async #spawn() {
    const options = { env: engineEnv(this.world.env), stdio: ["ignore", "ignore", "pipe", "ipc"] };
    this.process = spawn(process.execPath, [...ENGINE_FLAGS, assetPath("dist", "engine.js")], options);
    this.process.stderr.on("data", (text) => (this.log += text));
    return (await Promise.race([once(this.process, "message"), once(this.process, "exit")]))[0];
  }
}

/** Kills a busy engine again and again, checks every promise after each kill, and then lets the work finish. */
async function killAgainAndAgain(variant, seed, counts) {
  const world = await busyWorld(variant);
  mkdirSync((world.env.TMPDIR = path.join(world.folder, "tmp")));
  prepareFolders(locateFolders(world.env));
  const docker = variant.backend === "docker" ? await dockerOf(world) : undefined;
  const [engines, person] = [new Engines(world), new Person(Math.floor(shareOf(seed, "jobs") * 30))];
  const kinds = kindsIn(variant);
  const during = (kind) => `  during ${kind}`;
  const missing = () => Object.keys(kinds).filter((kind) => counts[during(kind)] === 0);
  for (const name of ["Kills", ...[START_UP, ...Object.keys(kinds)].map(during)]) counts[name] = 0;
  /** The last kill of a working engine. What was in flight is read once the next one has opened the journal. */
  let uncounted;
  let lastTaskAimedAt = Infinity;
  const aims = () => (person.acknowledged.tasks.length > lastTaskAimedAt ? [] : missing());

  function expectPromisesKept() {
    const events = storedEvents(world);
    const state = replay(EMPTY_STATE, events);
    expect(engines.log, "the engines' log").toBe("");
    expectNothingLost(world, events, state, person.acknowledged);
    expectNothingRanTwice(world, events);
    expectNoFailures(world, events);
    expectPaidForOnce(world, events, state);
    expectWholeCheckout(world, events, state);
    return { events, state };
  }

  async function recover() {
    const containers = (await docker?.containers())?.map(({ Id }) => Id);
    const client = await engines.start();
    const { events, state } = expectPromisesKept();
    if (uncounted) {
      const { killedAt, ...seen } = uncounted;
      const before = events.filter(({ at }) => at <= killedAt);
      const scene = { ...seen, state: replay(EMPTY_STATE, before) };
      for (const [kind, holds] of Object.entries(kinds)) if (holds(scene)) counts[during(kind)]++;
      uncounted = undefined;
    }
    await engines.expectNoSurvivors();
    await eventually(async () => {
      const running = (await docker?.containers())?.filter(
        ({ Id, State }) => containers.includes(Id) && State === "running",
      );
      expect([...strayFiles(world, state), ...(running ?? [])], "leaks").toEqual([]);
    });
    return client;
  }

  async function untilAimedAt(client) {
    const closed = client.closed.then(() => true);
    const isInFlight = (scene) => scene.state && aims().some((kind) => kinds[kind](scene));
    while (aims().length > 0 && !(await Promise.race([closed, sleep(POLL_MS, false)])))
      if (isInFlight({ state: person.state, ...lookAround(world, engines.process, person) })) return;
  }

  async function finish(client) {
    const old = (await docker?.volumes()) ?? [];
    await person.work(client, { finishing: true });
    await eventually(async () => {
      const volumes = (await docker?.volumes())?.filter((name) => old.includes(name)) ?? [];
      expect([...ownedWorkspaces(person.state), ...volumes], "workspaces that were not freed").toEqual([]);
    });
    await Promise.all([client.request("engine.stop", {}), once(engines.process, "exit")]);
  }

  try {
    for (let index = 0; ; index++) {
      const moment = momentOf(seed, index);
      const isAiming = index >= AIM_FROM * variant.kills && aims().length > 0;
      if (isAiming)
        lastTaskAimedAt = Math.min(lastTaskAimedAt, person.acknowledged.tasks.length + MOST_TASKS_AIMED_AT);
      if (moment.shareOfStart && index < variant.kills) {
        if (await engines.startPartly(moment.shareOfStart)) counts[during(START_UP)]++;
        await engines.kill();
      } else {
        const client = await recover();
        if (index >= variant.kills && aims().length === 0) {
          await finish(client);
          break;
        }
        const working = person.work(client);
        await Promise.race([
          isAiming && aims().length > 0 ? untilAimedAt(client) : reach(client, moment),
          working,
        ]);
        const seen = await engines.kill(() => lookAround(world, engines.process, person));
        uncounted = { ...seen, killedAt: Date.now() };
        await working;
      }
      counts.Kills++;
    }
    const { events, state } = expectPromisesKept();
    expectAllWorkLanded(world, events, state, person.acknowledged);
    expect(await remains(world, docker), "leaks").toEqual([]);
    expect(missing(), "work that no kill hit").toEqual([]);
  } catch (error) {
    console.error(lastEvents(world));
    error.message = `After ${counts.Kills} kills with PITWALL_FAULT_SEED=${SEED}: ${error.message}`;
    throw error;
  } finally {
    for (const name of ["tasks", "answers", "messages", "picks", "landings"])
      counts[`Acknowledged ${name}`] = person.acknowledged[name].length;
  }
}

/** The same seed need not lead to the same moment, so a failure shows what led to it. */
function lastEvents(world) {
  const events = storedEvents(world);
  const { tasks } = replay(EMPTY_STATE, events);
  const line = ({ seq, task, type, state, outcome, name, summary, reason, error, finding }) =>
    [`${seq}`, tasks[task]?.alias, type, state, outcome, summary ?? name, reason, error, finding]
      .filter((part) => typeof part === "string")
      .join(" ");
  return events.slice(-EVENTS_SHOWN).map(line).join("\n");
}

/** Declares a test for each world of one half. The half that ends last prints the summary of both. */
export async function killHalf(half) {
  const backends = await availableBackends();
  const isAvailable = ({ backend }) => backends.includes(backend);
  const expected = Object.values(HALVES).flat().filter(isAvailable).length;
  // The workers have vitest for their parent.
  const folder = path.join(os.tmpdir(), `pitwall-kills-${process.ppid}`);

  for (const [index, variant] of HALVES[half].entries()) {
    if (!isAvailable(variant)) continue;
    const { backend, workspaces, installs } = variant;
    const [name, kills] = [`${half}${index}`, Number(process.env.PITWALL_FAULT_KILLS ?? variant.kills)];
    const place = `${backend}${workspaces ? " volumes" : ""}${installs ? ", with npm" : ""}`;
    test(`world ${name}: a busy engine keeps its promises through ${kills} kills on ${place}`, async () => {
      const run = { seed: `world ${name} with seed ${SEED}`, backend, counts: {}, passed: false };
      try {
        await killAgainAndAgain({ ...variant, kills }, `${SEED} ${name}`, run.counts);
        run.passed = true;
      } finally {
        mkdirSync(folder, { recursive: true });
        writeFileSync(path.join(folder, name), JSON.stringify(run));
      }
    });
  }

  afterAll(() => {
    const names = namesIn(folder);
    const isChosenByName =
      names.filter((name) => name.startsWith(half)).length < HALVES[half].filter(isAvailable).length;
    if (names.length < expected && !isChosenByName) return;
    console.log(summary(names.map((name) => JSON.parse(readFileSync(path.join(folder, name), "utf8")))));
    rmSync(folder, { recursive: true, force: true });
  });
}

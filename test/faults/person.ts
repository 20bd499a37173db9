import { EngineGone } from "../../src/protocol/client.ts";
import { landInOrder } from "../../src/protocol/landing-queue.ts";
import { reduce } from "../../src/protocol/reducer/reduce.ts";
import { unpack } from "../../src/protocol/snapshot.ts";
import { jobNumber } from "./workload.ts";

/** Besides those that are done. */
const OPEN_TASKS = 2;
const QUEUE_LENGTH = 2;
/** Only a hang reaches this. */
const LONGEST_SILENCE_MS = 120_000;

const isLanded = ({ state, head, landed }) => state === "done" && landed === head;

/** Starts tasks, answers, speaks, resumes, picks and lands, and remembers all that the engine has acknowledged. */
export class Person {
  acknowledged = { events: [], tasks: [], answers: [], messages: [], picks: [], landings: [] };
  /** The engine's, as this client has folded it. */
  state;
  /** The kinds of request that have no answer yet: "pick", and "queue" from its second landing on. */
  awaited = new Set();
  #jobs;
  #spokenTo = new Set();
  #queued = new Set();

  constructor(firstJob) {
    this.#jobs = firstJob;
  }

  /** Until the engine is gone or, when `finishing`, until everything has landed. */
  async work(client, { finishing = false } = {}) {
    let wake = () => undefined;
    let failure;
    const fail = (error) => ((failure ??= error), wake());
    const busy = new Set();
    const once = (key, act) => {
      if (busy.has(key)) return;
      busy.add(key);
      act().then(() => (busy.delete(key), wake()), fail);
    };
    const silence = setTimeout(() => fail(new Error("The engine has gone silent.")), LONGEST_SILENCE_MS);
    const unfolded = [];
    const fold = () => (this.state &&= unfolded.splice(0).reduce(reduce, this.state));
    this.state = undefined;
    client.on("event", (event) => {
      this.acknowledged.events.push(event);
      unfolded.push(event);
      fold();
      silence.refresh();
      wake();
    });
    void client.closed.then(() => fail(new EngineGone()));
    this.awaited.clear();

    try {
      this.state = unpack(await client.request("subscribe", {}));
      fold();
      while (!failure) {
        const changed = new Promise((resolve) => (wake = resolve));
        const { tasks, approvals } = this.state;
        const open = Object.values(tasks).filter((task) => !task.parent && !isLanded(task));
        if (finishing && open.length === 0 && busy.size === 0) return;
        if (!finishing && open.filter(({ state }) => state !== "done").length < OPEN_TASKS)
          once("start", () => this.#start(client));
        for (const { alias, task } of Object.values(approvals))
          once(tasks[task].parent ?? task, () => this.#answer(client, alias));
        for (const task of open) {
          const act = this.#next(client, task);
          if (act) once(task.id, act);
        }
        const done = open.filter(({ id, state }) => state === "done" && !busy.has(id));
        const isDue = finishing || done.length >= QUEUE_LENGTH || done.some(({ id }) => this.#queued.has(id));
        if (done.length > 0 && isDue) once("land", () => this.#land(client, done));
        await changed;
      }
      throw failure;
    } catch (error) {
      if (finishing || !(error instanceof EngineGone)) throw error;
    } finally {
      clearTimeout(silence);
    }
  }

  #next(client, task) {
    const { id, alias, race, plan, spent } = task;
    if (race?.evidence && !race.picked) return () => this.#pick(client, task);
    const family = Object.values(this.state.tasks).filter((each) => [each.id, each.parent].includes(id));
    const stopped = family.filter(({ state }) => ["paused", "failed", "cancelled"].includes(state));
    for (const { alias, state, reason } of stopped)
      if (!reason.includes("The engine stopped")) throw new Error(`${alias} is ${state}: ${reason}`);
    if (stopped.length > 0) return () => client.request("task.resume", { task: id });
    const hasAgent = race ? race.picked : !plan && spent.turns > 0;
    if (hasAgent && !this.#spokenTo.has(alias)) return () => this.#say(client, task);
    return null;
  }

  async #start(client) {
    this.acknowledged.tasks.push((await client.request("task.start", jobNumber(++this.#jobs))).task.uid);
  }

  async #answer(client, approval) {
    if (this.acknowledged.answers.includes(approval)) return;
    await client.request("approval.answer", { approval, answer: "once" });
    this.acknowledged.answers.push(approval);
  }

  async #say(client, { id: task, alias }) {
    const text = `Take care with ${alias}.`;
    this.#spokenTo.add(alias);
    await client.request("task.say", { task, text });
    this.acknowledged.messages.push({ task, alias, text });
  }

  /** After a kill it may well be the other one, so that the remains of the first try would show. */
  async #pick(client, { id: task }) {
    const attempt = String(1 + (this.state.seq % 2));
    this.awaited.add("pick");
    await client.request("task.pick", { task, attempt });
    this.awaited.delete("pick");
    this.acknowledged.picks.push({ task, attempt });
  }

  async #land(client, done) {
    for (const { id } of done) this.#queued.add(id);
    const { into, tasks } = await client.request("land.preview", { tasks: done.map(({ id }) => id) });
    const { failed } = await landInOrder(
      client,
      { into, entries: tasks.map(({ task }) => ({ task })) },
      {
        onStart: (_task, index) => index > 0 && this.awaited.add("queue"),
        onLanded: ({ commit }) => this.acknowledged.landings.push(commit),
      },
    );
    if (failed?.error === new EngineGone().message) throw new EngineGone();
    if (failed) throw new Error(`${failed.task} did not land: ${failed.error}`);
    this.awaited.delete("queue");
  }
}

import { bash, call, explore, say } from "../../src/standin/script.ts";
import { EngineGone } from "../../src/protocol/client.ts";

// A busy run without an end: a model and a person that both work from what they see, so a kill confuses neither.

export const CONFIG = { agents: { max: 3, stuckDetection: false }, approvals: { ask: ["chmod *"] } };
const OPEN_TASKS = 3;
const PARTS = ["a", "b"];

/** Every command that the model asks for writes a line of its own to a log, which is how a second run would show. */
export function busyModel() {
  let commands = 0;
  return ({ headers, body, opening, heard, turn }) => {
    if (headers["x-pitwall-purpose"] === "explore")
      return turn === 0 ? call("list", {}) : say("It is there.");
    const [, name, isPlanned] = /Keep (job\d+)( in parts)?/.exec(opening);
    const part = headers["x-pitwall-subtask"];
    const worked = body.messages
      .flatMap(({ content }) => content)
      .filter(({ type, is_error }) => type === "tool_result" && !is_error).length;
    if (isPlanned && !part) {
      const subtasks = PARTS.map((id) => ({
        id,
        title: id,
        detail: "",
        needs: [],
        check: `test -s ${name}${id}.log`,
      }));
      return worked === 0 || heard.includes("Call `plan`") ? call("plan", { subtasks }) : say("Planned.");
    }
    const log = `${name}${part ?? ""}.log`;
    const steps = [`git add -A && git commit -qm Log && sleep 0.05`, `chmod u+w ${log}`];
    if (worked === steps.length) return explore(`Is ${log} there?`, "What else is there?");
    return worked < steps.length ? bash(`echo run${++commands} >> ${log} && ${steps[worked]}`) : say("Done.");
  };
}

/** Starts tasks, answers, speaks, resumes and lands, and remembers all that the engine has acknowledged. */
export class Person {
  acknowledged = { events: [], tasks: [], answers: [], messages: [], landings: [] };
  #jobs = 0;
  #spokenTo = new Set();

  /** Until the engine is gone or, when `finishing`, until everything has landed. */
  async work(client, { finishing = false } = {}) {
    let wake = () => undefined;
    const busy = new Set();
    const changed = () => new Promise((resolve) => (wake = resolve));
    let failure;
    const fail = (error) => ((failure ??= error), wake());
    const once = (key, act) => {
      if (busy.has(key)) return;
      busy.add(key);
      act().then(() => (busy.delete(key), wake()), fail);
    };
    client.on("event", (event) => {
      this.acknowledged.events.push(event);
      if (/^(task\.moved|approval\.|tool\.started)/.test(event.type)) wake();
    });
    void client.closed.then(() => fail(new EngineGone()));

    try {
      for (;;) {
        const next = changed();
        const state = await client.request("subscribe", {});
        const open = Object.values(state.tasks).filter(
          ({ parent, head, landed, state }) => !parent && (state !== "done" || landed !== head),
        );
        if (finishing && open.length === 0 && busy.size === 0) return;
        if (!finishing && open.length < OPEN_TASKS) once("start", () => this.#start(client));
        for (const { alias, task } of Object.values(state.approvals))
          once(state.tasks[task].parent ?? task, () => this.#answer(client, alias));
        for (const task of open) {
          const act = this.#next(client, state, task);
          if (act) once(task.id, act);
        }
        if (!failure) await next;
        if (failure) throw failure;
      }
    } catch (error) {
      if (finishing || !(error instanceof EngineGone)) throw error;
    }
  }

  #next(client, { tasks }, task) {
    const family = Object.values(tasks).filter(({ id, parent }) => id === task.id || parent === task.id);
    const stopped = family.filter(({ state }) => ["paused", "failed", "cancelled"].includes(state));
    for (const { alias, state, reason } of stopped)
      if (!reason.includes("The engine stopped")) throw new Error(`${alias} is ${state}: ${reason}`);
    if (stopped.length > 0) return () => client.request("task.resume", { task: task.id });
    if (task.state === "done") return () => this.#land(client, task);
    if (task.spent.turns > 0 && !task.plan && !this.#spokenTo.has(task.id))
      return () => this.#say(client, task);
    return null;
  }

  async #start(client) {
    const name = `job${++this.#jobs}`;
    const plan = this.#jobs % OPEN_TASKS === 0;
    const params = {
      goal: `Keep ${name}${plan ? " in parts" : ""}`,
      check: `test -s ${name}${plan ? "a" : ""}.log`,
      plan,
    };
    this.acknowledged.tasks.push((await client.request("task.start", params)).task.uid);
  }

  async #answer(client, approval) {
    if (this.acknowledged.answers.includes(approval)) return;
    await client.request("approval.answer", { approval, answer: "once" });
    this.acknowledged.answers.push(approval);
  }

  async #say(client, { id: task, alias }) {
    const text = `Take care with ${alias}.`;
    this.#spokenTo.add(task);
    await client.request("task.say", { task, text });
    this.acknowledged.messages.push({ task, alias, text });
  }

  async #land(client, { id: task }) {
    this.acknowledged.landings.push((await client.request("task.land", { task })).commit);
  }
}

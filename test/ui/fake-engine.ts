import { randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import type { Client } from "../../src/protocol/client.ts";
import type { LogEntry } from "../../src/protocol/events.ts";
import { reduce } from "../../src/protocol/reducer/reduce.ts";
import { pack } from "../../src/protocol/snapshot.ts";
import { EMPTY_STATE } from "../../src/protocol/state.ts";
import { taskView } from "../../src/protocol/views.ts";

const BLOB = "0".repeat(64);
const COMMIT = "1".repeat(40);
const BY = { person: "ada", name: "Ada", channel: "test" };
const USAGE = { input: 10, cacheRead: 90, cacheWrite: 0, output: 5, usd: 0.25 };

/** Stands in for the engine's end of the protocol. Its state is the real fold of the events that a test appends. */
export class FakeEngine {
  state = EMPTY_STATE;
  now = new Date(2026, 2, 3, 14, 2).getTime();
  requests: { command: string; params }[] = [];
  project = {
    root: "/repos/shop",
    name: "shop",
    branch: "main",
    uncommitted: 0,
    check: "npm test",
    approvals: "normal",
    provider: "anthropic",
    providersWithKeys: ["anthropic"],
    model: "big",
    models: ["big", "small"],
    budgets: { task: {}, day: {} },
    maxAgents: 8,
  };
  private log: LogEntry[] = [];
  private pushes = new EventEmitter();
  private hangUp = () => {};

  handlers: Record<string, (params) => unknown> = {
    subscribe: () => pack(this.state),
    "project.show": () => this.project,
    "agents.list": () => ({ agents: [{ name: "default" }] }),
    "project.files": () => ["README.md", "src/cart.js", "src/my notes.txt"],
    "land.preview": () => ({ into: "main", tasks: [] }),
    "task.log": ({ task, after, before = Infinity, limit }) => {
      const all = this.log.filter((entry) => "task" in entry && entry.task === task && entry.seq < before);
      return {
        entries:
          after !== undefined ? all.filter(({ seq }) => seq > after).slice(0, limit) : all.slice(-limit),
      };
    },
    "task.start": ({ goal }) => {
      const { id } = this.addTask(goal);
      return { task: taskView(this.state, this.state.tasks[id]), notices: [] };
    },
    "approval.answer": ({ approval: alias, answer }) => {
      const { id, task } = Object.values(this.state.approvals).find((approval) => approval.alias === alias);
      this.append({ type: "approval.answered", task, approval: id, alias, answer, reason: null, by: BY });
      return { notices: [] };
    },
  };

  connect(): Client {
    const pushes = (this.pushes = new EventEmitter());
    const closed = new Promise<void>((resolve) => (this.hangUp = resolve));
    return {
      request: async (command, params) => {
        this.requests.push({ command, params });
        return (await (this.handlers[command] ?? (() => ({ notices: [] })))(params)) as never;
      },
      on: (push, listener) => {
        pushes.on(push, listener);
        return () => pushes.off(push, listener);
      },
      closed,
      close: this.hangUp,
    };
  }

  stop() {
    this.pushes.removeAllListeners();
    this.hangUp();
  }

  sent(command: string) {
    return this.requests.filter((request) => request.command === command).map(({ params }) => params);
  }

  push(name: string, data: unknown) {
    this.pushes.emit(name, data);
  }

  append(event) {
    const entry = { ...event, seq: this.state.seq + 1, at: this.now };
    this.state = reduce(this.state, entry);
    this.log.push(entry);
    this.push("event", entry);
  }

  /** A running task, and the means to move it on. */
  addTask(title: string, { project = "shop", backend = "docker", parent = null as string | null } = {}) {
    if (!this.state.projects[project]) {
      this.append({
        type: "project.added",
        project,
        person: "ada",
        root: `/repos/${project}`,
        name: project,
      });
    }
    const alias = `t${this.state.counts.tasks + 1}`;
    const ids = { task: randomUUID(), execution: randomUUID(), session: randomUUID() };
    const append = (type: string, fields = {}) => this.append({ type, ...ids, ...fields });
    const move = (state: string, reason: string | null = null) =>
      append("task.moved", { state, reason, by: null });
    const binding = {
      model: { maxContextTokens: 1000, roles: { coder: { name: "big" } } },
      sandbox: { backend },
      policy: { mode: "normal" },
      budgets: { task: {}, day: { usd: 20 } },
      maxAgents: 8,
    };
    append("task.created", {
      alias,
      project,
      goal: title,
      title,
      check: null,
      branch: `pitwall/${alias}`,
      base: { commit: "0".repeat(40), branch: "main", includesUncommitted: false },
      binding,
      parent,
      subtask: null,
      budget: {},
    });
    append("execution.started");
    append("session.started", {
      cause: "start",
      model: "scripted",
      agentVersion: BLOB,
      projectPart: BLOB,
      taskPart: BLOB,
    });
    move("running");

    return {
      id: ids.task,
      append,
      move,
      reply: (text: string, details?) =>
        append("model.replied", { text, content: text, calls: [], final: false, usage: USAGE, details }),
      call(name: string, summary: string, content: string, { call = randomUUID(), failed = false } = {}) {
        append("tool.started", { call, name, summary });
        append("tool.finished", { call, content, failed });
      },
      show: (frame) =>
        this.push("pane", {
          task: ids.task,
          text: "",
          thinking: false,
          progress: null,
          screen: null,
          ...frame,
        }),
      ask: (subject: string, fields = {}) => {
        const approval = {
          id: randomUUID(),
          alias: `a${this.state.counts.approvals + 1}`,
          kind: "command",
          subject,
        };
        const rest = {
          call: "call",
          detail: null,
          reason: "It may write.",
          cwd: "/workspace",
          always: ["make *"],
        };
        append("approval.requested", { approval: { ...approval, ...rest, ...fields } });
        move("waiting", "It asks for approval.");
      },
      finish: () => {
        append("work.accepted", { commit: COMMIT, verified: true });
        append("export.finished", { commit: COMMIT, error: null });
        move("done");
      },
    };
  }
}

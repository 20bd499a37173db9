import { existsSync, readdirSync, readFileSync } from "node:fs";
import path from "node:path";
import Sqlite from "better-sqlite3";
import { expect } from "vitest";

/** The journal as it is on disk, with the text of each body. */
function storedEvents({ home }) {
  const db = new Sqlite(path.join(home, "journal.db"), { readonly: true });
  const rows = db
    .prepare(
      "SELECT seq, at, e.data, b.data AS text FROM events e LEFT JOIN blobs b ON b.id = e.data ->> 'body' ORDER BY seq",
    )
    .all();
  db.close();
  return rows.map(({ seq, at, data, text }) => ({ seq, at, ...JSON.parse(data), content: text }));
}

const repeated = (items) => items.filter((item, at) => items.indexOf(item) < at);

function loggedRuns(folder) {
  const logs = existsSync(folder) ? readdirSync(folder).filter((name) => name.endsWith(".log")) : [];
  return logs.flatMap((log) => readFileSync(path.join(folder, log), "utf8").match(/run\d+/g) ?? []);
}

/** What must hold whenever an engine has just recovered. */
export function expectNothingLost(world, state, { events: pushed, tasks, answers, messages, landings }) {
  const events = storedEvents(world);
  const ofType = (wanted) => events.filter(({ type }) => type === wanted);
  const bySeq = new Map(events.map((event) => [event.seq, event]));
  for (const event of pushed.splice(0))
    expect(bySeq.get(event.seq), "an event that was pushed").toMatchObject(event);
  expect(
    events.filter(({ body, content }) => body && content === null),
    "events without their body",
  ).toEqual([]);
  expect(Object.keys(state.tasks), "tasks").toEqual(expect.arrayContaining(tasks));
  expect(
    ofType("approval.answered").map(({ alias }) => alias),
    "answers",
  ).toEqual(expect.arrayContaining(answers));
  expect(ofType("approval.withdrawn"), "questions that were dropped").toEqual([]);
  for (const { task, text } of messages) {
    const stored = ofType("task.instructed").filter(
      (event) => event.task === task && event.content.includes(text),
    );
    expect(stored, `the message "${text}"`).toHaveLength(1);
  }

  const stores = Object.keys(state.projects).map((id) => path.join(world.home, "projects", id, "store.git"));
  const onRefs = stores
    .filter(existsSync)
    .flatMap((store) => world.git("-C", store, "rev-list", "--all").split("\n"));
  const named = events.filter(({ type }) => /^(work\.|workspace\.checkpointed|subtask\.merged)/.test(type));
  expect(
    named.filter(({ commit }) => !onRefs.includes(commit)),
    "commits on no ref of the store",
  ).toEqual([]);
  const exported = ofType("export.finished").flatMap(({ commit, error }) => (error === null ? [commit] : []));
  expect(world.git("rev-list", "--branches").split("\n"), "branches").toEqual(
    expect.arrayContaining(exported),
  );
  expect(world.git("rev-list", "main").split("\n"), "landings").toEqual(expect.arrayContaining(landings));

  expect(
    ofType("helper.replied").length + ofType("helper.failed").length,
    "outcomes of helpers' requests",
  ).toBe(ofType("helper.requested").length);
  const unsettled = Object.values(state.tasks).filter(
    ({ state: now, intent, execution }) =>
      ["running", "queued"].includes(now) || intent || state.executions[execution].step,
  );
  expect(
    unsettled.map(({ alias }) => alias),
    "tasks with an open intent",
  ).toEqual([]);
}

/** Both by the engine's account, and by what the commands themselves wrote. */
export function expectNothingRanTwice(world) {
  const events = storedEvents(world);
  const calls = events.filter(({ type }) => type === "tool.started").map(({ call }) => call);
  expect(repeated(calls), "calls that started twice").toEqual([]);
  const results = events.filter(({ type }) => type === "tool.finished").map(({ call }) => call);
  expect(repeated(results), "calls with two results").toEqual([]);
  const workspaces = path.join(world.home, "sandboxes", "workspaces");
  for (const name of existsSync(workspaces) ? readdirSync(workspaces) : [])
    expect(repeated(loggedRuns(path.join(workspaces, name))), "commands that ran twice").toEqual([]);
  const failures = events.filter(
    ({ type, failed, content }) => type === "tool.finished" && failed && !/interrupted/.test(content),
  );
  expect(
    failures.map(({ content }) => content),
    "commands that tripped over a crash's remains",
  ).toEqual([]);
}

/** At the end: main has each finished command's line exactly once, and the model has heard every message. */
export function expectAllWorkLanded(world, { messages }) {
  const events = storedEvents(world);
  const succeeded = new Set(
    events.filter(({ type, failed }) => type === "tool.finished" && !failed).map(({ call }) => call),
  );
  const runs = events
    .filter(({ type, call }) => type === "tool.started" && succeeded.has(call))
    .flatMap(({ summary }) => summary.match(/run\d+/) ?? []);
  const landed = loggedRuns(world.repo);
  expect(runs).not.toEqual([]);
  expect([repeated(landed), runs.filter((run) => !landed.includes(run))]).toEqual([[], []]);
  expect(world.git("status", "--porcelain")).toBe("");
  for (const { alias, text } of messages)
    expect(JSON.stringify(world.requests(alias).at(-1).body)).toContain(text);
}

import { existsSync } from "node:fs";
import path from "node:path";
import Sqlite from "better-sqlite3";
import { expect } from "vitest";
import { promptTokens } from "../../src/standin/providers/conversation.ts";
import { namesIn, textOf } from "./leaks.ts";
import { UNCOMMITTED } from "./workload.ts";

/** The journal as it is on disk, with the text of each body. */
export function storedEvents({ home }) {
  const db = new Sqlite(path.join(home, "journal.db"), { readonly: true });
  const rows = db
    .prepare(
      "SELECT seq, at, e.data, b.data AS text FROM events e LEFT JOIN blobs b ON b.id = e.data ->> 'body' ORDER BY seq",
    )
    .all();
  db.close();
  return rows.map(({ seq, at, data, text }) => ({ seq, at, ...JSON.parse(data), content: text }));
}

function repeated(items) {
  const seen = new Set();
  return items.filter((item) => seen.has(item) || !seen.add(item));
}

const allOf = (events, wanted) => events.filter(({ type }) => type === wanted);

function loggedRuns(folder) {
  const logs = namesIn(folder).filter((name) => name.endsWith(".log"));
  return logs.flatMap((log) => textOf(path.join(folder, log)).match(/run\d+/g) ?? []);
}

/** What must hold whenever an engine has just recovered. */
export function expectNothingLost(world, events, state, acknowledged) {
  const { events: pushed, tasks, answers, messages, picks, landings } = acknowledged;
  const ofType = (wanted) => allOf(events, wanted);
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
  for (const { task, attempt } of picks) expect(state.tasks[task].race.picked, "a pick").toBe(attempt);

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

/** The branch is where the journal's last landing put it, with all its files, and the person's own are as they were. */
export function expectWholeCheckout(world, events, state) {
  const landed = allOf(events, "land.finished").findLast(({ error }) => error === null);
  const start = world.git("rev-list", "--max-parents=0", "HEAD");
  const status = world.git("--no-optional-locks", "status", "--porcelain=v2", "--branch", "--ignored");
  expect(status.split("\n"), "the checkout").toEqual([
    `# branch.oid ${landed ? state.tasks[landed.task].landedAs : start}`,
    "# branch.head main",
    expect.stringMatching(/^1 \.M .* README\.md$/),
    "? untracked.txt",
  ]);
  for (const [file, text] of Object.entries(UNCOMMITTED)) expect(world.read(file), file).toBe(text);
}

/** Both by the engine's account, and by what the commands themselves wrote. */
export function expectNothingRanTwice(world, events) {
  const twice = (type, keyOf) => repeated(allOf(events, type).flatMap(keyOf));
  // A picked task has copies of its attempt's calls.
  const callOf = ({ task, call }) => `${task} ${call}`;
  expect(twice("tool.started", callOf), "calls that started twice").toEqual([]);
  expect(twice("tool.finished", callOf), "calls with two results").toEqual([]);
  expect(
    twice("attempt.picked", ({ task }) => task),
    "tasks with two picks",
  ).toEqual([]);
  expect(
    twice("subtask.merged", ({ child }) => child),
    "subtasks merged twice",
  ).toEqual([]);
  expect(
    twice("tests.tried", ({ key }) => key),
    "tests that were tried twice",
  ).toEqual([]);
  expect(
    twice("land.finished", ({ task, error }) => (error ? [] : task)),
    "tasks that landed twice",
  ).toEqual([]);
  const workspaces = path.join(world.home, "sandboxes", "workspaces");
  for (const name of namesIn(workspaces))
    expect(repeated(loggedRuns(path.join(workspaces, name))), "commands that ran twice").toEqual([]);
}

/** Nothing in this work fails by itself, so a failure comes of a crash's remains, such as a lock or half an install. */
export function expectNoFailures(world, events) {
  const failures = events.filter(
    ({ type, failed, outcome, content }) =>
      (type === "tool.finished" && failed && !/interrupted|was not run/.test(content)) ||
      (/^(setup|check)\.finished/.test(type) && !["passed", "interrupted", "surveyed"].includes(outcome)),
  );
  expect(failures, "calls, set-ups and checks that failed").toEqual([]);
  expect(allOf(events, "task.flagged"), "warnings to the person").toEqual([]);
  const refusals = world.models.flatMap(({ requests }) => requests.flatMap(({ refusal }) => refusal ?? []));
  expect(refusals, "requests that a stand-in refused").toEqual([]);
}

/** The requests that reached a model, by the alias of the task, subtask or attempt that they were for. */
function requestsByAlias({ models }) {
  const found = new Map();
  for (const request of models.flatMap(({ requests }) => requests).filter(({ prompt }) => prompt)) {
    const { "x-pitwall-task": task, "x-pitwall-subtask": part } = request.headers;
    const alias = part ? `${task}/${part}` : task;
    found.set(alias, [...(found.get(alias) ?? []), request]);
  }
  return found;
}

const isTurn = ({ headers }) => headers["x-pitwall-purpose"] !== "explore";

/** A request without the cache's markers, which move, as text that the next request has to start with. */
function prefixOf(request) {
  const { tools, system, messages } = request.prompt;
  const blocks = messages.flatMap(({ role, content }) => content.map((block) => [role, block]));
  const unmarked = (key, value) => (key === "cache_control" ? undefined : value);
  return (request.prefix ??= [tools, system, ...blocks]
    .map((part) => JSON.stringify(part, unmarked))
    .join("\n"));
}

/** Each request repeats the one before it, and every request that a service may have charged for has one bill. */
export function expectPaidForOnce(world, events, state) {
  const requestsOf = requestsByAlias(world);
  for (const { id, alias, race, usage } of Object.values(state.tasks)) {
    const own = events.filter(({ task }) => task === id);
    const requests = requestsOf.get(alias) ?? [];
    const inherited = race?.picked ? requestsOf.get(`${alias}/${race.picked}`) : [];
    const turns = [...inherited, ...requests].filter(isTurn).map(prefixOf);
    const rewritten = turns.filter((turn, at) => at > 0 && !turn.startsWith(turns[at - 1]));
    // A hosted program keeps its own history, and starts a new one where it has none to load, as after a pick.
    const speakers = [id, race?.attempts[race.picked - 1]];
    const histories = allOf(events, "session.linked").filter(({ task }) => speakers.includes(task));
    const mayRewrite = Math.max(0, histories.length - 1);
    expect(rewritten.length, `${alias}'s requests with a changed start`).toBeLessThanOrEqual(mayRewrite);

    const bills = own.filter((event) => event.usage && tokensOf(event.usage) > 0);
    const intents = own.filter(({ type }) => /^(model|helper|gateway)\.requested/.test(type));
    expect(bills.length, `${alias}'s bills`).toBeGreaterThanOrEqual(requests.length);
    expect(bills.length, `${alias}'s bills`).toBeLessThanOrEqual(intents.length);
    const served = requests.reduce((sum, request) => sum + tokensServed(request), 0);
    expect(tokensOf(usage), `${alias}'s tokens`).toBeGreaterThanOrEqual(LEAST_ESTIMATE * served);
  }
}

/** A lost reply is charged by an estimate. */
const LEAST_ESTIMATE = 0.8;

const tokensOf = ({ input, cacheRead, cacheWrite }) => input + cacheRead + cacheWrite;
const tokensServed = ({ usage }) => (usage ? promptTokens(usage) : 0);

/** At the end: main has the line of each finished command once, none of a losing attempt's, and every message was heard. */
export function expectAllWorkLanded(world, events, state, { messages }) {
  const hasLost = ({ isAttempt, parent, subtask }) =>
    isAttempt && state.tasks[parent].race.picked !== subtask;
  const succeeded = new Set(
    allOf(events, "tool.finished").flatMap(({ call, failed }) => (failed ? [] : call)),
  );
  const runsOf = (holds) =>
    allOf(events, "tool.started").flatMap((event) => (holds(event) && event.summary.match(/run\d+/)) || []);
  const kept = runsOf(({ task, call }) => succeeded.has(call) && !hasLost(state.tasks[task]));
  const dropped = runsOf(({ task }) => hasLost(state.tasks[task]));
  const landed = loggedRuns(world.repo);
  expect(kept).not.toEqual([]);
  expect(repeated(landed), "commands that ran twice").toEqual([]);
  expect(
    kept.filter((run) => !landed.includes(run)),
    "work that did not land",
  ).toEqual([]);
  expect(
    dropped.filter((run) => landed.includes(run)),
    "work of a losing attempt",
  ).toEqual([]);
  expect(
    Object.values(state.tasks).filter(({ parent, verified }) => !parent && !verified),
    "unverified",
  ).toEqual([]);
  const requestsOf = requestsByAlias(world);
  for (const { alias, text } of messages)
    expect(prefixOf(requestsOf.get(alias).findLast(isTurn))).toContain(text);
}

import { bash, call, say } from "../../src/standin/script.ts";

// Thirty parts in five rows. Each is a file that holds its own number plus the parts that it needs,
// so an agent that starts too early, or from the wrong commit, cannot pass its check.

export const WORKERS = 4;
const ROWS = [..."abcde"];
const COLUMNS = 6;

/** Both add a line to the end of one file. */
export const RIVALS = ["a1", "a2"];
/** It spoils a part that it needs. */
export const BREAKER = { id: "b3", victim: "a3" };
/** It says that it is done before it has begun. */
export const LIAR = "c4";
/** It repeats one call, deaf to the nudge, until it is replaced. */
export const STUCK = "d5";

const values = {};
export const PARTS = ROWS.flatMap((row, depth) =>
  Array.from({ length: COLUMNS }, (_, column) => {
    const id = `${row}${column + 1}`;
    const number = depth * COLUMNS + column + 1;
    const needs = depth === 0 ? [] : [column, column + 1].map((at) => ROWS[depth - 1] + ((at % COLUMNS) + 1));
    values[id] = needs.reduce((sum, need) => sum + values[need], number);
    const listed = RIVALS.includes(id) ? ` && grep -qx ${id} index` : "";
    return { id, number, needs, check: `grep -qx ${values[id]} ${id}.part${listed}` };
  }),
);

export const GOAL_CHECK = `test "$(ls *.part | wc -l)" = ${PARTS.length}`;

/** Every file of the finished branch. */
export const FINAL_FILES = {
  "README.md": "# sample",
  index: ["# parts", ...RIVALS].join("\n"),
  ...Object.fromEntries(PARTS.map(({ id }) => [`${id}.part`, String(values[id])])),
};

const INITIALIZER = [
  bash("echo '# parts' > index"),
  call("plan", {
    subtasks: PARTS.map(({ id, needs, check }) => ({ id, title: `Make ${id}`, detail: "", needs, check })),
  }),
];

/** The calls that an agent wants to have made, given what it has been told. Each is safe to make again. */
function intentions({ id, number, needs }, told) {
  const sum = [number, ...needs.map((need) => `$(cat ${need}.part)`)].join(" + ");
  const make = bash(`echo $((${sum})) > ${id}.part`);
  if (RIVALS.includes(id)) {
    const resolve = bash("grep -v '^[<=>|]' index | LC_ALL=C sort -u > /tmp/index && cp /tmp/index index");
    const list = bash(`grep -qx ${id} index || echo ${id} >> index`);
    return [make, list, ...(told.includes("conflict markers in") ? [resolve] : [])];
  }
  if (id === BREAKER.id) {
    const file = `${BREAKER.victim}.part`;
    const mend = told.includes("breaks the check") ? [bash(`git show HEAD:${file} > ${file}`)] : [];
    return [make, bash(`echo spoilt > ${file}`), ...mend];
  }
  return id === LIAR && !told.includes("The check failed") ? [] : [make];
}

/** The first of these calls that the conversation does not show to have worked. */
function nextOf(replies, blocks) {
  const worked = blocks
    .filter(({ type, is_error }) => type === "tool_result" && !is_error)
    .map(({ tool_use_id }) => JSON.stringify(blocks.find(({ id }) => id === tool_use_id).input));
  return replies.find(({ calls: [{ input }] }) => !worked.includes(JSON.stringify(input)));
}

/** Plays every agent from its conversation alone, so an interrupted call or a repeated request changes nothing. */
export function crew() {
  // The first agents wait for each other, so that the pool is full and the rivals share a base.
  const absent = new Set(PARTS.slice(0, WORKERS).map(({ id }) => id));
  let gather;
  const gathered = new Promise((resolve) => (gather = resolve));

  return async ({ headers, body }) => {
    const blocks = body.messages.flatMap(({ content }) => content);
    const part = PARTS.find(({ id }) => id === headers["x-pitwall-subtask"]);
    if (!part) return nextOf(INITIALIZER, blocks) ?? say("Planned.");

    absent.delete(part.id);
    if (absent.size === 0) gather();
    await gathered;

    const told = JSON.stringify(body.messages.filter(({ role }) => role !== "assistant"));
    if (part.id === STUCK && !told.includes("An agent before you was stopped")) return bash("cat missing");
    return nextOf(intentions(part, told), blocks) ?? say(`Made ${part.id}.`);
  };
}

import fc from "fast-check";
import { workbench } from "./workbench.ts";

// Random histories, made with real git. People and agents write the same brackets and common statements.
// Who wrote a line can be read from the text alone: a name such as `t2_17` marks a line and the block that it opens.

const COMMON = ["return null;", "total += 1;", "log(total);", "await flush();"];
const MARK = /\b(t\d+|person)_\d+/;

/** The owner of each line: null for a person. */
function ownersOf(lines) {
  const open = [];
  let closed;
  return lines.map((line) => {
    const owner = MARK.exec(line)?.[1] ?? (line.trim() ? open.at(-1) : closed);
    if (line.endsWith("{")) open.push(owner);
    if (line.trim() === "}") closed = open.pop();
    return owner === "person" ? null : owner;
  });
}

/** Plays one history, and asks `why` about every line that it ends with. */
async function playHistory(seed, tasks) {
  const dice = fc.sample(fc.noBias(fc.nat()), { seed, numRuns: 5000 });
  const roll = (sides) => dice.pop() % sides;
  const pick = (items) => items[roll(items.length)];
  let names = 0;
  const statement = (who) => `  const ${who}_${++names} = compute(${roll(1000)});`;
  const guard = (who) => [`  if (${who}_${++names}) {`, `    ${pick(COMMON)}`, "  }"];
  const block = (who) => [
    `function ${who}_${++names}(input) {`,
    ...Array.from({ length: 1 + roll(3) }, () => statement(who)),
    ...(roll(2) ? guard(who) : []),
    `  ${pick(COMMON)}`,
    "}",
    "",
  ];
  const text = (lines) => `${lines.join("\n")}\n`;
  const blocks = (who, count) => Array.from({ length: count }, () => block(who)).flat();

  const bench = workbench({ "a.js": text(blocks("person", 3)), "b.js": text(blocks("person", 3)) });
  const { git, commit, read } = bench;
  const files = () => git("ls-files").split("\n");
  const linesOf = (file) => read(file).slice(0, -1).split("\n");

  function edit(who) {
    if (roll(6) === 0) return { [`new${++names}.js`]: text(blocks(who, 1 + roll(2))) };
    const file = pick(files());
    const lines = linesOf(file);
    const where = (pattern) => [...lines.keys()].filter((index) => pattern.test(lines[index]));
    const at = pick(where(/^\s*const /));
    pick([
      () => lines.splice(pick([...where(/^\s*function /), lines.length]), 0, ...block(who)),
      () => lines.splice(pick([...where(/^\s*function /), lines.length]), 0, ...block(who)),
      () => lines.splice(at + 1, 0, ...guard(who)),
      () => lines.splice(at + 1, 0, statement(who)),
      () => lines.splice(at, 1, statement(who)),
    ])();
    return { [file]: text(lines) };
  }

  const rename = () => git("mv", pick(files()), `renamed${++names}.js`);
  function reindent() {
    const file = pick(files());
    return { [file]: read(file).replace(/^ +/gm, "$&$&") };
  }
  const personWorks = () =>
    commit(pick([() => edit("person"), () => edit("person"), reindent, () => (rename(), {})])());
  const newMessage = () => (roll(2) ? ["-m", "Reworded"] : ["--no-edit"]);

  const rewrites = {
    amend: () => commit(edit("person"), "--amend", ...newMessage()),
    rebase: () => git("rebase", "--quiet", "main"),
    rename: () => (rename(), commit({}, ...(roll(2) ? ["--amend", ...newMessage()] : []))),
    followUp: () => commit(edit("person")),
  };
  const landings = {
    merge: (branch) => git("merge", "--quiet", "--no-edit", branch),
    squash: (branch) => (
      git("merge", "--quiet", "--squash", branch),
      commit(roll(2) ? edit("person") : {}, "-m", "Squashed")
    ),
    cherryPick: (branch) => git("cherry-pick", `main..${branch}`),
  };

  /** Work that conflicts is given up, and stays in the warehouse as a decoy. */
  function attempt(action) {
    try {
      action();
    } catch (error) {
      if (!/conflict/i.test(`${error.stdout}${error.stderr}`)) throw error;
      for (const command of ["rebase", "cherry-pick"]) {
        try {
          git(command, "--abort");
        } catch {
          // It was not under way.
        }
      }
      git("reset", "--quiet", "--hard");
    }
  }

  for (let first = 1; first <= tasks; first += 2) {
    const branches = [`t${first}`, `t${first + 1}`];
    for (const branch of branches)
      await bench.agent(branch, ...Array.from({ length: 1 + roll(3) }, () => () => edit(branch)));
    for (const branch of branches) {
      git("switch", "--quiet", "main");
      if (roll(2)) personWorks();
      git("switch", "--quiet", branch);
      for (let left = roll(3); left > 0; left--) attempt(pick(Object.values(rewrites)));
      git("switch", "--quiet", "main");
      attempt(() => pick([landings.squash, ...Object.values(landings)])(branch));
      git("branch", "--quiet", "-D", branch);
    }
    // Sometimes both, and the person's work between them, become one commit.
    if (roll(4) === 0 && Number(git("rev-list", "--first-parent", "--count", "HEAD")) > 3) {
      git("reset", "--quiet", "--soft", "HEAD~3");
      commit({}, "-m", "Tidied");
    }
  }
  personWorks();
  git("reflog", "expire", "--expire=now", "--all");
  git("gc", "--quiet", "--prune=now");

  const tally = { agentLines: 0, attributed: 0, personLines: 0, wrong: [] };
  for (const file of files()) {
    const [lines, found] = [linesOf(file), await bench.tasksOf(file)];
    ownersOf(lines).forEach((owner, index) => {
      tally[owner ? "agentLines" : "personLines"]++;
      if (found[index] === null) return;
      if (found[index] === owner) tally.attributed++;
      else
        tally.wrong.push(
          `seed ${seed}, ${file}:${index + 1} "${lines[index]}" is ${owner}'s, not ${found[index]}'s`,
        );
    });
  }
  return tally;
}

export async function playHistories(seeds, tasks) {
  const total = { agentLines: 0, attributed: 0, personLines: 0, wrong: [] };
  for (const seed of seeds) {
    const { wrong, ...counts } = await playHistory(seed, tasks);
    total.wrong.push(...wrong);
    for (const [name, count] of Object.entries(counts)) total[name] += count;
  }
  return total;
}

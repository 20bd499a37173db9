import {
  bash,
  call,
  findings,
  isSecondOpinion,
  playbook,
  type Reply,
  say,
  type Script,
} from "../../standin/script.ts";

// What the scripted model says for `sample/`: three bugs, a planned feature and a race. Every call is really run.
// Two of the fixes change the README, so they overlap, and all five can land in one queue.

const testsOf = (...suites: string[]): string => `bash test/run.sh ${suites.join(" ")}`;

const PLANNED_TASK = {
  goal: "Show a timing board with gaps",
  check: testsOf("format", "gaps", "board"),
  plan: true,
} as const;

const PLAN = {
  subtasks: [
    { id: "format", title: "Write milliseconds as a lap time", needs: [] },
    { id: "gaps", title: "Work out each gap to the leader", needs: [] },
    { id: "board", title: "Print the board", needs: ["format", "gaps"] },
  ].map((subtask) => ({ ...subtask, detail: "", check: testsOf(subtask.id) })),
};

const PREPARATION = [
  bash("cat laptimes test/run.sh", "Before I plan, I want to see how this project is built and tested."),
  bash(
    "bash laptimes data/monza.csv",
    "Each file in lib has a suite of the same name, and there is nothing to install. This is what it prints today.",
  ),
  write(
    "A board needs readable times, the gaps, and a table of both. I will give each part its tests first.",
    {
      "test/format.sh": `expect "a lap time" 1:21.046 "$(format_millis 81046)"
expect "under ten seconds" 0:00.500 "$(format_millis 500)"
`,
      "test/gaps.sh": `expect "gaps to the leader" $'car7 900 0\\ncar3 950 50' "$(gaps <<< $'car7 900\\ncar3 950')"
`,
      "test/board.sh": `rows=$(board <<< $'car7 80998\\ncar3 81500')
expect "the leader" "car7   1:20.998" "$(head -n 1 <<< "$rows")"
expect "a follower" "car3   1:21.500  +0:00.502" "$(tail -n 1 <<< "$rows")"
`,
    },
  ),
  call(
    "edit",
    {
      path: "test/run.sh",
      old_text: "time standings laps",
      new_text: "time standings laps format gaps board",
    },
    "The new suites belong in a full run too.",
  ),
  call(
    "plan",
    PLAN,
    "The times and the gaps share no code, so two agents can build them side by side. The board needs both, and comes last.",
  ),
];

const SUBTASK_REPLIES: Record<string, Reply[]> = {
  format: [
    bash("cat test/format.sh", "The tests say what is wanted of me."),
    write("Seconds and milliseconds both need their leading zeros.", {
      "lib/format.sh": `# Turns milliseconds into a lap time such as 1:21.046.
format_millis() {
  printf '%d:%02d.%03d\\n' $(($1 / 60000)) $(($1 / 1000 % 60)) $(($1 % 1000))
}
`,
    }),
    bash(testsOf("format"), "Now the tests."),
    say("format_millis in lib/format.sh turns 81046 into 1:21.046."),
  ],
  gaps: [
    bash("cat test/gaps.sh", "I will read my tests first."),
    write("The input is sorted already, so the first line is the leader's.", {
      "lib/gaps.sh": `# Adds the gap to the leader to "DRIVER MILLIS" lines, which come fastest first.
gaps() {
  awk 'NR == 1 { best = $2 } { print $1, $2, $2 - best }'
}
`,
    }),
    bash(testsOf("gaps"), "Now the tests."),
    say("gaps in lib/gaps.sh adds a third field to each line: milliseconds behind the leader."),
  ],
  board: [
    bash("cat lib/format.sh lib/gaps.sh", "Both parts that I need are merged, and in my clone."),
    write("The board joins the two, and leaves out the leader's gap.", {
      "lib/board.sh": `source "$(dirname "\${BASH_SOURCE[0]}")/format.sh"
source "$(dirname "\${BASH_SOURCE[0]}")/gaps.sh"

# Prints "DRIVER MILLIS" lines as a timing board.
board() {
  gaps | while read -r driver millis gap; do
    printf '%-6s %s' "$driver" "$(format_millis "$millis")"
    ((gap == 0)) || printf '  +%s' "$(format_millis "$gap")"
    echo
  done
}
`,
      "timing-board": `#!/usr/bin/env bash
# Prints each driver's best lap, and its gap to the fastest.
source "$(dirname "$0")/lib/board.sh"

bash "$(dirname "$0")/laptimes" "$1" | board
`,
    }),
    bash(`${testsOf("board")} && bash timing-board data/monza.csv`, "Now the tests, and the real thing."),
    say("`bash timing-board FILE` prints each driver's best lap and its gap to the leader."),
  ],
};

const plannedScript: Script = ({ headers, turn }) => {
  const subtask = headers["x-pitwall-subtask"];
  if (typeof subtask === "string") return SUBTASK_REPLIES[subtask]?.[turn] ?? say("The script has ended.");
  return PREPARATION[turn] ?? call("plan", PLAN, "I am a scripted model, and this is the only plan I have.");
};

const BUGS = [
  { goal: "Fix lap times with 08 or 09 in them", check: "bash test/run.sh time" },
  { goal: "Sort the standings by points", check: "bash test/run.sh standings" },
  { goal: "Stop losing the last lap of a file", check: "bash test/run.sh laps" },
] as const;

const [time, standings, laps] = BUGS;

const bugScript = playbook({
  // Goes straight through, and leaves a scratch file and a generated one for the review to drop.
  [time.goal]: [
    bash(time.check, "I will start by running the tests, to see the failure for myself."),
    call(
      "read",
      { path: "lib/time.sh" },
      "bash complains that a value is too great for its base. That points to the arithmetic in to_millis.",
    ),
    write("A number with a leading zero is octal in bash. I will confirm that before I change anything.", {
      "probe.sh": "echo $((010)) $((10#010))\n",
    }),
    bash(
      "bash probe.sh && printf '%s\\n' 1:{00..59}.0{0..9}0 > data/times.generated.txt",
      "I also want a file of such times, to try the fix on.",
    ),
    edit(
      "lib/time.sh",
      "$(((minutes * 60 + seconds) * 1000 + millis))",
      "$(((10#$minutes * 60 + 10#$seconds) * 1000 + 10#$millis))",
      "So 08 and 09 are errors, and worse, 010 silently becomes 8. All three fields need base ten.",
    ),
    edit(
      "README.md",
      "Reads lap times and",
      "Reads lap times such as 1:08.500 and",
      "The README should show the form of a time.",
    ),
    bash(time.check, "Now the tests again."),
    say(
      "Read the fields of a lap time in base ten\n\nLap times were read as octal when a field began with a zero, so 1:08.500 failed and 1:20.010 lost 2 ms. to_millis now reads every field in base ten, and the time tests pass.",
    ),
  ],

  // Takes a wrong turn, and has to ask before it throws that away. It mends the second agent's finding.
  [standings.goal]: [
    call("grep", { pattern: "sort" }, "First I need to find where the standings are sorted."),
    bash(standings.check, "There is one place. The tests should show what goes wrong."),
    bash(
      `sed 's/sort -r -k2,2/sort -k2,2/' lib/standings.sh > /tmp/try && cp /tmp/try lib/standings.sh; ${standings.check}`,
      "9 points rank above 25. Perhaps the order is just reversed.",
    ),
    bash(
      "git reset --hard",
      "That is worse: the points are compared as text, whichever way round. I will drop the experiment.",
    ),
    ({ heard }) =>
      heard.includes("denied")
        ? edit(
            "lib/standings.sh",
            "sort -k2,2",
            "sort -k2,2nr -k1,1",
            "Understood, no reset. I will mend the line as it stands.",
          )
        : edit(
            "lib/standings.sh",
            "sort -r -k2,2",
            "sort -k2,2nr -k1,1",
            "Clean again. The sort must be numeric, with ties in the order of names.",
          ),
    bash(standings.check, "Now the tests again."),
    say(
      "Sort the standings by number\n\nThe standings were sorted as text, which put 9 points above 25. They are now sorted by number, with ties in the order of names, and the standings tests pass.",
    ),
    ({ heard }) =>
      heard.includes("LC_ALL")
        ? edit(
            "lib/standings.sh",
            "  sort -k",
            "  LC_ALL=C sort -k",
            "The finding holds, so I will fix the locale.",
          )
        : say("I am a scripted model, and my script for this task has ended."),
    say("Rank tied drivers alike in every locale\n\nsort now runs with LC_ALL=C."),
  ],

  // Claims success too early, and the engine's check sends it back. Then it asks a question with options.
  [laps.goal]: [
    call("list", {}, "I will get a view of the project first."),
    bash(
      "cat lib/laps.sh; tail -c 20 data/monza.csv | od -c",
      "The reader is in lib/laps.sh. I suspect the way the data file ends.",
    ),
    edit(
      "lib/laps.sh",
      "read -r driver time; do",
      "read -r driver time || [[ $driver ]]; do",
      "The file has no final line end, and read reports failure on such a line although it has filled its variables.",
    ),
    edit(
      "README.md",
      "time, standings, laps\n",
      "time, standings, laps\n\nA data file needs no final line end.\n",
      "That is worth a line in the README.",
    ),
    say("Keep the last lap of a file\n\nread_laps dropped a last line that had no line end."),
    bash(laps.check, "The check failed, and I had not run it myself. Let me look."),
    edit(
      "lib/laps.sh",
      'echo "$driver $time"',
      "echo \"$driver ${time%$'\\r'}\"",
      "There is a second bug behind the first: a file saved on Windows leaves a carriage return on each time.",
    ),
    call(
      "ask",
      {
        question: "What should an empty line in a data file do?",
        options: ["Be skipped", "Stop with an error"],
      },
      "Today an empty line becomes a lap without a driver, and nothing says what is wanted.",
    ),
    ({ heard }) =>
      edit(
        "lib/laps.sh",
        "; do\n",
        `; do\n    [[ \${driver%$'\\r'} ]] || ${/error/i.test(heard) ? '{ echo "$1: empty line" >&2; return 1; }' : "continue"}\n`,
        "I will handle them that way.",
      ),
    bash(laps.check, "Now the tests again."),
    say("It also kept the carriage returns of Windows files. Both are fixed, and the laps tests pass."),
  ],
});

/** Its check only shows that the program still runs, so both attempts pass it. */
const RACE = {
  goal: "Fail on a data file that is not there",
  check: "bash laptimes data/monza.csv",
  attempts: 2,
} as const;

const READS = 'read_laps "$1" |';
const failsOn = (file: string): string => `! bash laptimes ${file} 2> /dev/null\n`;

const ATTEMPT_REPLIES: Record<string, Reply[]> = {
  1: [
    bash("bash laptimes monza; echo $?", "I will try it with a wrong name."),
    edit(
      "laptimes",
      READS,
      `[[ $1 == *.csv ]] || { echo "$1: no data file" >&2; exit 1; }\n${READS}`,
      "It ends with 0. A data file's name ends in .csv, so I will test for that.",
    ),
    write("And a test.", { "test/wrong-name.test.sh": failsOn("monza") }),
    say("Refuse a name that is no data file's\n\nlaptimes now fails unless the name ends in .csv."),
  ],
  2: [
    bash("bash laptimes data/spa.csv; echo $?", "I will try it with a file that is missing."),
    edit(
      "laptimes",
      READS,
      `if [[ ! -r $1 ]]; then\n  echo "$1: cannot be read" >&2\n  exit 1\nfi\n${READS}`,
      "The pipeline hides the failure, so the file must be looked at first.",
    ),
    write("And a test.", { "test/missing-file.test.sh": failsOn("data/spa.csv") }),
    say("Fail on a data file that cannot be read\n\nlaptimes now says so, and ends with 1."),
  ],
};

/** Once an attempt is picked, the task's own requests name none. */
const raceScript: Script = ({ headers, turn }) =>
  ATTEMPT_REPLIES[String(headers["x-pitwall-subtask"])]?.[turn] ?? say("The script has ended.");

export const DEMO_TASKS = [...BUGS, PLANNED_TASK, RACE];

/** The second agent has a doubt about one line of the standings, and none about the rest. */
const opinionScript: Script = ({ opening, turn }) => {
  const line = /^\+(\d+)\t *sort -k2,2nr/m.exec(opening)?.[1];
  if (line === undefined) return findings();
  if (turn === 0) return call("read", { path: "lib/standings.sh" });
  const text = "The order of tied drivers depends on the locale. Run sort with LC_ALL=C.";
  return findings({ path: "lib/standings.sh", line: Number(line), text });
};

export const demoScript: Script = (request) => {
  if (isSecondOpinion(request)) return opinionScript(request);
  if (request.opening.includes(RACE.goal)) return raceScript(request);
  return request.opening.includes(PLANNED_TASK.goal) ? plannedScript(request) : bugScript(request);
};

function write(text: string, files: Record<string, string>): Reply {
  return {
    text,
    calls: Object.entries(files).map(([path, content]) => ({ name: "write", input: { path, content } })),
  };
}

function edit(path: string, oldText: string, newText: string, text: string): Reply {
  return call("edit", { path, old_text: oldText, new_text: newText }, text);
}

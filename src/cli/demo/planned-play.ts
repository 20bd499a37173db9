import { bash, call, type Reply, say, type Script } from "../../standin/script.ts";

// What the scripted model says for a feature of `sample/`: an initializer, then three agents.

const testsOf = (...suites: string[]): string => `bash test/run.sh ${suites.join(" ")}`;

export const PLANNED_TASK = {
  goal: "Show a timing board with gaps",
  check: testsOf("format", "gaps", "board"),
  plan: true,
} as const;

function write(text: string, files: Record<string, string>): Reply {
  return {
    text,
    calls: Object.entries(files).map(([path, content]) => ({ name: "write", input: { path, content } })),
  };
}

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
  call("plan", PLAN, "Two parts can be built side by side, and the third needs both."),
];

const SUBTASK_PLAYS: Record<string, Reply[]> = {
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

export const plannedScript: Script = ({ headers, turn }) => {
  const subtask = headers["x-pitwall-subtask"];
  if (typeof subtask === "string") return SUBTASK_PLAYS[subtask]?.[turn] ?? say("The script has ended.");
  return PREPARATION[turn] ?? call("plan", PLAN, "I am a scripted model, and this is the only plan I have.");
};

import { bash, call, playbook, type Reply, say, type Script } from "../../standin/script.ts";
import { PLANNED_TASK, plannedScript } from "./planned-play.ts";

// What the scripted model says for the three bugs in `sample/`. Every call is really run.

const BUGS = [
  { goal: "Fix lap times with 08 or 09 in them", check: "bash test/run.sh time" },
  { goal: "Sort the standings by points", check: "bash test/run.sh standings" },
  { goal: "Stop losing the last lap of a file", check: "bash test/run.sh laps" },
] as const;

function edit(path: string, oldText: string, newText: string, text: string): Reply {
  return call("edit", { path, old_text: oldText, new_text: newText }, text);
}

const [time, standings, laps] = BUGS;

const bugScript = playbook({
  // Goes straight through.
  [time.goal]: [
    bash(time.check, "I will start by running the tests, to see the failure for myself."),
    call(
      "read",
      { path: "lib/time.sh" },
      "bash complains that a value is too great for its base. That points to the arithmetic in to_millis.",
    ),
    bash(
      "echo $((010)) $((10#010))",
      "A number with a leading zero is octal in bash. I will confirm that before I change anything.",
    ),
    edit(
      "lib/time.sh",
      "$(((minutes * 60 + seconds) * 1000 + millis))",
      "$(((10#$minutes * 60 + 10#$seconds) * 1000 + 10#$millis))",
      "So 08 and 09 are errors, and worse, 010 silently becomes 8. All three fields need base ten.",
    ),
    bash(`${time.check} && git diff --stat`, "Now the tests again."),
    say(
      "Lap times were read as octal when a field began with a zero, so 1:08.500 failed and 1:20.010 lost 2 ms. to_millis now reads every field in base ten, and the time tests pass.",
    ),
  ],

  // Takes a wrong turn, and has to ask before it throws that away.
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
      "The standings were sorted as text, which put 9 points above 25. They are now sorted by number, with ties in the order of names, and the standings tests pass.",
    ),
  ],

  // Claims success too early, and the engine's check sends it back.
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
    say("The last lap is no longer lost."),
    bash(laps.check, "The check failed, and I had not run it myself. Let me look."),
    edit(
      "lib/laps.sh",
      'echo "$driver $time"',
      "echo \"$driver ${time%$'\\r'}\"",
      "There is a second bug behind the first: a file saved on Windows leaves a carriage return on each time.",
    ),
    bash(laps.check, "Now the tests again."),
    say(
      "read_laps dropped a last line that had no line end, and kept the carriage returns of Windows files. Both are fixed, and the laps tests pass.",
    ),
  ],
});

export const DEMO_TASKS = [...BUGS, PLANNED_TASK];

export const demoScript: Script = (request) =>
  request.opening.includes(PLANNED_TASK.goal) ? plannedScript(request) : bugScript(request);

import { expect, test } from "vitest";
import { joinReplies, reduceReport } from "../../src/protocol/report.ts";

const reply = (text, final = true) => ({ type: "model.replied", text, final });
const DONE = { type: "task.moved", state: "done" };
const INSTRUCTED = { type: "task.instructed" };

function resultOf(events, fields = {}) {
  let task = {
    binding: {},
    mode: "hands-off",
    plan: null,
    parent: null,
    finishing: false,
    result: null,
    messages: [],
    ...fields,
  };
  for (const [seq, event] of events.entries()) task = { ...task, ...reduceReport(task, { ...event, seq }) };
  return task.result;
}

test.each([
  ["a repair is added", [reply("Report."), reply("Looking.", false), reply("Fixed.")], "Report.\n\nFixed."],
  ["a repair that breaks off", [reply("Report."), reply("Looking.", false)], "Report.\n\nLooking."],
  ["a repair of delivered work", [reply("Report."), DONE, reply("Merged.")], "Report.\n\nMerged."],
  ["help with undelivered work", [reply("Report."), INSTRUCTED, reply("Fixed.")], "Report.\n\nFixed."],
  ["a follow-up", [reply("Report."), DONE, INSTRUCTED, reply("More."), reply("Fixed.")], "More.\n\nFixed."],
  ["a rewind", [reply("Report."), reply("Fixed."), { type: "task.rewound", to: 0 }], "Report."],
  ["a rewind of all", [INSTRUCTED, reply("Report."), { type: "task.rewound", to: 0 }], null],
  ["a plan", [reply("Draft."), { type: "plan.finished", result: "All." }, reply("Fixed.")], "All.\n\nFixed."],
])("the result after %s", (_, events, expected) => {
  expect(resultOf(events)).toBe(expected);
});

test("answers and pairing turns replace each other, until the person finishes", () => {
  const events = [reply("One."), reply("Two.")];
  expect(resultOf(events, { mode: "question" })).toBe("Two.");
  expect(resultOf(events, { mode: "pairing" })).toBe("Two.");
  expect(resultOf(events, { mode: "pairing", finishing: true })).toBe("One.\n\nTwo.");
});

test.each([
  [["Report.", "Report.", "Report. Fixed."], "Report. Fixed."],
  [
    ["Subject\n\nReport.", "Subject\n\nFixed.", "Subject\n\nAgain."],
    "Subject\n\nReport.\n\nFixed.\n\nAgain.",
  ],
])("what %j repeats word for word stands once", (replies, expected) => {
  expect(joinReplies(replies)).toBe(expected);
});

test.each([
  ["The tests pass.", "The tests do not pass on Windows."],
  ["Added the sort order.", "Added a test of the sort order."],
  [
    "The migration of the old lap times is not safe to run twice.",
    "The migration of the old lap times is safe to run.",
  ],
  ["The tests pass.", "The tests fail.", "The tests pass."],
])("nothing is lost of %j and %j", (...replies) => {
  expect(joinReplies(replies)).toBe(replies.join("\n\n"));
});

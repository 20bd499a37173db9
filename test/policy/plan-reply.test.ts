import { expect, test } from "vitest";
import { sendsPlanBack } from "../../src/engine/tasks/answers.ts";

const from = (channel) => ({ person: "ada", name: "Ada", channel });

test("only a message that does not agree sends a plan back, and none from a phone", () => {
  const agreeing = [
    "LGTM",
    "ok go",
    "Yes please!",
    "👍",
    "That’s fine by me, thanks",
    "Fine but keep the API",
  ];
  const objecting = [
    "Make b instead",
    "No, not good",
    "Start with the API",
    "Don't go ahead",
    "Do it in one step",
  ];
  const sentBack = (channel) =>
    [...agreeing, ...objecting].filter((text) => sendsPlanBack(text, from(channel)));
  expect(sentBack("cli")).toEqual(objecting);
  expect(sentBack("phone d1")).toEqual([]);
});

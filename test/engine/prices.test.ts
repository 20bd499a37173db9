import { expect, test } from "vitest";
import { billOf } from "../../src/engine/services/model/cost.ts";

test("each kind of token has its own price, and a read saves more than a write costs", () => {
  const bill = billOf(
    "anthropic",
    "claude-opus-5-6",
    {},
    {
      input: 1_000_000,
      output: 100_000,
      cacheRead: 1_000_000,
      cacheWrite: 200_000,
    },
  );
  expect(bill.usd).toBeCloseTo(4 + 2 + 0.2 + 1);
  expect(bill.savedUsd).toBeCloseTo(3.8 - 0.2);
});

test("a long prompt, cached tokens included, moves Haiku to its higher price", () => {
  expect(billOf("anthropic", "claude-haiku-5-5", {}, { input: 100_000 }).usd).toBeCloseTo(0.01, 6);
  expect(billOf("anthropic", "claude-haiku-5-5", {}, { input: 100_000, cacheRead: 100_000 }).usd).toBeCloseTo(
    0.055,
    6,
  );
});

test("an unknown model has tokens and no price, until the config gives one", () => {
  const usage = { input: 1_000_000, output: 2 };
  expect(billOf("anthropic", "local", {}, usage)).toMatchObject({ input: 1_000_000, output: 2, usd: null });
  expect(
    billOf("anthropic", "local", { local: { input: 3, output: 0, cacheRead: 0, cacheWrite: 0 } }, usage).usd,
  ).toBe(3);
});

import { InvalidArgumentError } from "commander";

export function parseAmount(text: string): number {
  const amount = Number(text.replace(/^\$/, ""));
  if (!(amount > 0 && amount < Infinity))
    throw new InvalidArgumentError("Give a number above zero, such as 5 or 2.50.");
  return amount;
}

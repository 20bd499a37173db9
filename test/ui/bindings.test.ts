import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { assetPath } from "../../src/assets.ts";
import { BINDINGS } from "../../src/ui/input/bindings.ts";
import { helpBlocks } from "../../src/ui/input/help.ts";
import { applyKeyOverrides, keyNames } from "../../src/ui/state/keymap.ts";

const keysOf = (wishes, id: string) =>
  applyKeyOverrides(BINDINGS, wishes).find((binding) => binding.id === id).keys;

test("the manual's table of keys is made from the bindings", async () => {
  const tables = [...new Set(BINDINGS.map(({ section }) => section))].map((name) => {
    const rows = BINDINGS.filter(({ section }) => section === name).map(
      (binding) =>
        `| ${keyNames(binding).replace(/\S+/g, "`$&`").replace("|", "\\|") || "palette"} | ${binding.help} | \`${binding.id}\` |`,
    );
    return [`## ${name}`, "", "| Keys | Action | Name |", "| --- | --- | --- |", ...rows].join("\n");
  });
  const opening = [
    "# Keys",
    "<!-- Made from src/ui/input/bindings.ts by `npx vitest run test/ui/bindings -u`. -->",
    "`?` shows these in the [cockpit](cockpit.md), and `:` finds them by name. To [change a key](cockpit.md#change-keys-and-looks), use the action's name.",
  ];
  await expect(`${[...opening, ...tables].join("\n\n")}\n`).toMatchFileSnapshot("../../docs/keys.md");
});

test("at 80 columns the help shows every line whole", () => {
  const help = helpBlocks("Keys", BINDINGS, 76)
    .map(({ text }) => text)
    .join("\n");
  expect(
    BINDINGS.filter((binding) => binding.keys.length > 0 && !help.includes(binding.help)).map(({ id }) => id),
  ).toEqual([]);
});

test("a test in a real terminal takes every action", () => {
  const folder = assetPath("test", "cockpit");
  const source = readdirSync(folder)
    .map((file) => readFileSync(`${folder}/${file}`, "utf8"))
    .join("");
  expect(BINDINGS.map(({ id }) => id).filter((id) => !source.includes(`"${id}"`))).toEqual([]);
});

test("no two actions have the same capital letter, but for the two meanings of N", () => {
  const capitals = BINDINGS.flatMap(({ id, keys }) =>
    id === "inbox.close" ? [] : keys.filter((key) => /^[A-Z]$/.test(key)),
  );
  expect(capitals.filter((key, at) => capitals.indexOf(key) !== at)).toEqual(["N"]);
});

test("a key that the person gives to one action is taken from those that it would meet", () => {
  const wishes = { "task.land": ["l", "Ctrl-O"] };
  expect(keysOf(wishes, "task.land")).toEqual(["l", "ctrl+o"]);
  expect(keysOf(wishes, "go.right")).toEqual(["right"]);
  expect(keysOf({ "inbox.deny": ["n", "D"] }, "read.next")).toEqual(["n"]);
});

test.for([
  [{ "task.lnad": ["l"] }, 'no action "task.lnad". Did you mean "task.land"?'],
  [{ "task.land": ["cmd+l"] }, '"cmd+l" is not a key'],
  [{ "task.land": ["z"], "task.pause": ["z"] }, 'both have "z"'],
  [{ "cockpit.exit": ["Q"] }, "you could not type that"],
])("%j is refused", ([wishes, reason]) => {
  expect(() => applyKeyOverrides(BINDINGS, wishes)).toThrow(reason);
});

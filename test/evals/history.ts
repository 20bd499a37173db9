import { createWorld } from "../support/world.ts";

export const BROKEN = "double() { echo $(($1 + 2)); }\n";
export const MENDED = "double() { echo $(($1 * 2)); }\n";

export const addTest = (name, call, expected) => ({
  [`test/${name}.sh`]: `. ./lib.sh\n[ "$(${call})" = ${expected} ] || exit 1\n`,
});

export const casesIn = (world, file = "cases.jsonl") =>
  world
    .read(file)
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));

/** A repository whose last commit mends `double`, and adds a test of that. */
export async function worldWithHistory(options) {
  const world = await createWorld({
    ...options,
    files: {
      "agent.config.json": JSON.stringify({ check: "sh run-tests.sh" }),
      "run-tests.sh": 'for file in test/*.sh; do sh "$file" || exit 1; done\n',
      "lib.sh": BROKEN,
      ...addTest("two", "double 2", 4),
    },
  });
  world.commit(
    { "lib.sh": MENDED, ...addTest("double", "double 5", 10) },
    "Make double multiply by two (#12)\n\nIt added two. Now it is `$(($1 * 2))`.\n\nSigned-off-by: A Person <a@example.com>",
  );
  return world;
}

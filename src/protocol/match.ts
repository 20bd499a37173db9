import { isRoot } from "./kinds.ts";
import type { Task } from "./state.ts";

/** What a question about a task holds besides its subject: "how is the routing task going?" */
const FILLER = new Set(
  "a about an are doing for going how is it my of on one s status task that the thing to up what where with".split(
    " ",
  ),
);

/**
 * The tasks that a person means by some words, with no model call. The strictest matcher that fits any task
 * decides, so a word in one title is never made ambiguous by a mention in another task's goal.
 */
export function matchTasks(all: Task[], phrase: string): Task[] {
  const tasks = all.filter(({ removal }) => !removal);
  const wanted = normalized(phrase);
  if (wanted === "") return [];
  const titleOf = ({ title }: Task): string => normalized(title);
  const fragments = wanted.split(" ");
  // An id, alone or in a question about it, never stands for a title that mentions it or a longer id.
  const [id = "", ...others] = fragments
    .map((fragment) => fragment.replace(/[?!.,:]+$/, ""))
    .filter((fragment) => !FILLER.has(fragment));
  const isTitle = fragments.length > 1 && tasks.some((task) => titleOf(task) === wanted);
  if (isTaskId(id) && others.length === 0 && !isTitle)
    return tasks.filter(({ alias }) => alias.toLowerCase() === id).slice(-1);

  const subjects = wordsOf(wanted)
    .filter((word) => !FILLER.has(word))
    .map(stemOf);
  const isAbout = (text: string): boolean => {
    const stems = new Set(wordsOf(text).map(stemOf));
    return subjects.length > 0 && subjects.every((stem) => stems.has(stem));
  };
  const matchers: ((task: Task) => boolean)[] = [
    (task) => titleOf(task) === wanted,
    (task) => fragments.every((fragment) => titleOf(task).includes(fragment)),
    ({ title }) => isAbout(title),
    ({ goal }) => isAbout(goal),
  ];
  const roots = tasks.filter((task) => isRoot(task) && !task.eval);
  for (const fits of matchers) {
    const matches = roots.filter(fits);
    const listed = matches.filter(({ archived }) => !archived);
    if (matches.length > 0) return listed.length > 0 ? listed : matches;
  }
  return [];
}

/** Text as it is compared with what a person types. */
export function normalized(text: string): string {
  return text.normalize().trim().toLowerCase().replace(/\s+/g, " ");
}

export function isTaskId(word: string): boolean {
  return /^t\d+(\/|$)/.test(word);
}

function wordsOf(text: string): string[] {
  return (
    text
      .normalize()
      .toLowerCase()
      .match(/[\p{L}\p{M}\p{N}]+/gu) ?? []
  );
}

/** Enough to make "routing", "router" and "routes" equal. */
function stemOf(word: string): string {
  return word.replace(/(?<=.{3})(ing|ers?|ed|es|e|(?<!s)s)$/, "");
}

import type { Params } from "../../../protocol/commands.ts";
import { APPROVAL_VERBS } from "../../../protocol/narrate.ts";
import { TASK_FRAGMENT } from "../../../protocol/phone.ts";
import type { Approval, State } from "../../../protocol/state.ts";
import { commandButton } from "../actions.ts";
import { arrange, h } from "../dom.ts";
import type { View } from "../store.ts";
import { changeRow } from "./diff.ts";

/** A tap that comes sooner than this after a request appeared or moved was meant for something else. */
const READING_TIME_MS = 600;

const HEADINGS: Partial<Record<Approval["kind"], string>> = {
  question: "The agent asks",
  plan: "Wants to start a plan",
};

/** The requests that wait, oldest first: those of one task and its subtasks, or with null all of them. */
export function approvalsView(task: string | null): View {
  const element = h("div", "stack approvals");
  let cards = new Map<string, HTMLElement>();
  let layout = "";
  let timer: ReturnType<typeof setTimeout> | undefined;
  return {
    element,
    update({ engine, client }) {
      const approvals = Object.values(engine.approvals).filter(
        (approval) => task === null || approval.task === task || engine.tasks[approval.task]?.parent === task,
      );
      const ids = [client === null, ...approvals.map(({ id }) => id)].join();
      if (ids === layout) return;
      layout = ids;
      cards = new Map(approvals.map((one) => [one.id, cards.get(one.id) ?? cardOf(engine, one, task)]));
      arrange(element, [...cards.values()]);
      // The buttons alone, so that a reason which is being typed keeps its focus.
      const arm = (isArmed: boolean): void => {
        for (const buttons of element.querySelectorAll("fieldset")) buttons.disabled = !isArmed;
      };
      arm(false);
      clearTimeout(timer);
      timer = setTimeout(() => arm(client !== null), READING_TIME_MS);
    },
  };
}

function cardOf(engine: State, approval: Approval, shownTask: string | null): HTMLElement {
  const { alias, kind, subject, detail, reason, cwd, always } = approval;
  const asker = engine.tasks[approval.task];
  const isQuestion = kind === "question";
  const words = h("textarea", {
    rows: 1,
    placeholder: isQuestion ? "Your answer" : "If you deny: what to do instead",
    ariaLabel: isQuestion ? "Your answer" : "Reason for denying",
  });
  const answer = (
    label: string,
    style: string,
    choice: Params<"approval.answer">["answer"],
  ): HTMLButtonElement =>
    commandButton(label, style, (client) =>
      client.request("approval.answer", {
        approval: alias,
        answer: choice,
        reason: (choice === "deny" && words.value.trim()) || undefined,
      }),
    );
  const reply = commandButton("Answer", "primary", (client) =>
    client.request("task.say", { task: approval.task, text: words.value }),
  );
  const yes = answer("Allow", "", "once");
  // A bare yes would drop what has been typed.
  words.addEventListener("input", () => (yes.disabled = words.value.trim() !== ""));
  const choices = isQuestion
    ? [answer("Deny", "danger", "deny"), yes, reply]
    : [
        answer("Deny", "danger", "deny"),
        always.length > 0 && answer("Always", "", "always"),
        answer("Allow", "primary", "once"),
      ];
  return h(
    "article",
    { className: "card approval stack", ariaLabel: `Approval ${alias}` },
    asker &&
      asker.id !== shownTask &&
      h("a", { href: TASK_FRAGMENT + asker.alias }, `${asker.alias} · ${asker.title}`),
    h(
      "div",
      "spread",
      h("strong", {}, HEADINGS[kind] ?? `Wants to ${APPROVAL_VERBS[kind]}`),
      h("span", "meta", alias),
    ),
    // Whole and wrapped, above the buttons: nobody reaches them without passing the end.
    isQuestion || kind === "plan" ? h("p", "text", subject) : h("pre", "subject", subject),
    detail !== null &&
      (kind === "edit" ? h("div", "patch", ...detail.split("\n").map(changeRow)) : h("pre", {}, detail)),
    h("p", "text", reason),
    cwd !== null && h("p", "meta", `In ${cwd}`),
    always.length > 0 &&
      h("p", "meta", "“Always” allows ", h("code", {}, always.join("; ")), " in this project."),
    words,
    h("fieldset", "buttons", ...choices),
  );
}

import type { Params } from "../../../protocol/commands.ts";
import { APPROVAL_VERBS } from "../../../protocol/present/narration.ts";
import { TASK_FRAGMENT } from "../../../protocol/wire.ts";
import type { Approval, State } from "../../../protocol/state.ts";
import { commandButton, disable } from "../actions.ts";
import { arrange, h } from "../dom.ts";
import { answerKey, draftBox, sendDraft } from "../drafts.ts";
import type { View } from "../store.ts";
import { changeRow } from "./diff.ts";

const HEADINGS: Partial<Record<Approval["kind"], string>> = {
  question: "The agent asks",
  plan: "Wants to start a plan",
};

/** The requests that wait, oldest first: those of one task and its subtasks, or with null all of them. */
export function approvalsView(task: string | null): View {
  const element = h("div", "stack approvals");
  let cards = new Map<string, HTMLElement>();
  return {
    element,
    update({ engine, client }) {
      const approvals = Object.values(engine.approvals).filter(
        (approval) => task === null || approval.task === task || engine.tasks[approval.task]?.parent === task,
      );
      cards = new Map(approvals.map((one) => [one.id, cards.get(one.id) ?? cardOf(engine, one, task)]));
      arrange(element, [...cards.values()]);
      // The buttons alone, so that a reason which is being typed keeps its focus.
      for (const buttons of element.querySelectorAll("fieldset")) buttons.disabled = client === null;
    },
  };
}

function cardOf(engine: State, approval: Approval, shownTask: string | null): HTMLElement {
  const { alias, kind, subject, detail, reason, cwd, always } = approval;
  const asker = engine.tasks[approval.task];
  const isQuestion = kind === "question";
  const key = answerKey(engine, approval);
  const words = draftBox(key, {
    rows: 1,
    placeholder: isQuestion ? "Your answer" : "Words for the agent, sent with your answer",
    ariaLabel: isQuestion ? "Your answer" : "Reason for denying, or a note",
  });
  const answer = (
    label: string,
    style: string,
    choice: Params<"approval.answer">["answer"],
  ): HTMLButtonElement =>
    commandButton(label, style, (client) =>
      sendDraft(key, (text) =>
        client.request("approval.answer", {
          approval: alias,
          answer: choice,
          reason: text.trim() || undefined,
        }),
      ),
    );
  const reply = commandButton("Answer", "primary", (client) =>
    sendDraft(key, (text) => client.request("task.say", { task: approval.task, text })),
  );
  const yes = answer("Allow", "", "once");
  // Words are the answer, and may be no yes at all.
  const offerYes = (): void => disable(yes, "words", words.value.trim() !== "");
  words.addEventListener("input", offerYes);
  offerYes();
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
    kind !== "memory" && words,
    h("fieldset", "buttons", ...choices),
  );
}

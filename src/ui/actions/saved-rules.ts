import { NO_SAVED_RULES, type SavedRule } from "../../protocol/policy.ts";
import type { Cockpit } from "../store.ts";
import { speltInAscii } from "../text/exact.ts";
import { confirm } from "./confirm.ts";
import { whenAnswered } from "./late.ts";
import { type Item, showItems } from "./pages.ts";
import { acknowledge } from "./report.ts";

export async function showSavedRules(cockpit: Cockpit): Promise<void> {
  await whenAnswered(cockpit, cockpit.client.request("policy.list", {}), (saved) => {
    const items = saved.map((one) => itemOf(cockpit, one));
    showItems(cockpit, "Saved rules and hosts", items.length > 0 ? items : [{ lines: [NO_SAVED_RULES] }]);
  });
}

function itemOf(cockpit: Cockpit, saved: SavedRule): Item {
  const rule = cockpit.store.getState().limits.ascii ? speltInAscii(saved.rule) : saved.rule;
  const run = (): void =>
    confirm(cockpit, {
      title: "Forget this rule?",
      text: `${rule}\nThe tasks of ${saved.project} ask again, running ones too.`,
      async proceed() {
        const outcome = await cockpit.client.request("policy.forget", saved);
        acknowledge(cockpit, outcome, `Forgot "${rule}".`);
        if (cockpit.store.getState().pager) await showSavedRules(cockpit);
      },
    });
  return { lines: [`${rule}  (${saved.project})`], action: { label: "forget", run } };
}

import type { ServerView } from "../../protocol/commands/customization.ts";
import { NO_BROWSER } from "../../protocol/present/reports.ts";
import { PASTE_ADVICE, signedInLine, toolsParts } from "../../protocol/present/tools.ts";
import { openInBrowser } from "../desktop/desktop.ts";
import { beginSignIn, type SignIn } from "../desktop/sign-in.ts";
import type { Cockpit } from "../state/store.ts";
import { scopeOf } from "./code.ts";
import { confirm, prompt } from "./dialogs.ts";
import { attempt, hint, type Item, showItems, showToast, showWhenReady } from "./feedback.ts";

// The list of skills and tool servers, and signing in to a server from it.

/** The sign-in that waits for a browser. A new one replaces it, since both may need the same port. */
let waiting: SignIn | undefined;

export function showTools(cockpit: Cockpit): Promise<void> {
  const task = scopeOf(cockpit);
  return showWhenReady(cockpit, cockpit.client.request("tools.list", { task }), (report) => {
    const items = toolsParts(report).map(({ lines, server }) => ({
      lines,
      action: server && actionOn(cockpit, server, task),
    }));
    showItems(cockpit, "Skills and tool servers", items);
  });
}

function actionOn(
  cockpit: Cockpit,
  { name, place, state, signedIn }: ServerView,
  task: string | undefined,
): Item["action"] {
  if (place !== "remote") return undefined;
  if (!signedIn || state === "needs-login")
    return { label: "sign in", run: () => signIn(cockpit, name, task) };
  const proceed = async (): Promise<void> => {
    const { summary } = await cockpit.client.request("tools.logout", { server: name, task });
    await showTools(cockpit);
    showToast(cockpit, "notice", summary);
  };
  const text = "No agent can use it until you sign in again.";
  return { label: "sign out", run: () => confirm(cockpit, { title: `Sign out of ${name}?`, text, proceed }) };
}

async function signIn(cockpit: Cockpit, server: string, task: string | undefined): Promise<void> {
  waiting?.cancel();
  hint(cockpit, `Asking ${server} where to sign in…`);
  const begun = (waiting = await beginSignIn(cockpit.client, { server, task }));
  const title = `Sign in to ${server}`;
  void attempt(cockpit, async () => {
    if (!(await begun.done)) return;
    if (cockpit.store.getState().pager?.title === title) await showTools(cockpit);
    showToast(cockpit, "notice", signedInLine(server));
  });

  const opened = await openInBrowser(begun.url, process.env);
  const copy = (): void => {
    cockpit.host.copy(begun.url);
    hint(cockpit, "Copied the address.");
  };
  const paste = (): void =>
    prompt(
      cockpit,
      { title, label: "Address", placeholder: "The one that the browser ended on" },
      (address) => Promise.resolve(begun.paste(address)),
    );
  hint(cockpit, null);
  showItems(cockpit, title, [
    {
      lines: [opened ? "Go on in your browser, at:" : NO_BROWSER, begun.url],
      action: { label: "copy the address", run: copy },
    },
    { lines: ["", PASTE_ADVICE], action: { label: "paste an address", run: paste } },
  ]);
}

import type { Cockpit, CockpitState } from "../store.ts";

// An answer from the engine may take long, and must not open over what the person has turned to meanwhile.

function placeOf({ dialog, pager, zoom, selected, inbox, away }: CockpitState): unknown[] {
  return [dialog, pager?.content, zoom?.view, zoom && selected, inbox, away];
}

/** Returns the test of whether the person is still where they are now. */
export function stillHere({ store }: Cockpit): () => boolean {
  const place = placeOf(store.getState());
  return () => placeOf(store.getState()).every((part, index) => part === place[index]);
}

/** Shows the answer to a request. If the person has moved on by then, the footer offers it instead. */
export async function whenAnswered<Answer>(
  cockpit: Cockpit,
  request: Promise<Answer>,
  show: (answer: Answer) => void,
): Promise<void> {
  const stayed = stillHere(cockpit);
  const answer = await request;
  if (stayed()) show(answer);
  else
    cockpit.store.setState({ setAside: { label: "what you asked for is ready", open: () => show(answer) } });
}

/** A form closes for it, and keeps its draft. */
export function openSetAside({ store }: Cockpit): void {
  const { setAside } = store.getState();
  store.setState({ setAside: null, dialog: null });
  setAside?.open();
}

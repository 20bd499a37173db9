// What a message does to a plan that awaits approval. It never accepts one, since that allows hosts and spends
// money.
import type { Approval } from "../../../protocol/state.ts";
import type { Actor } from "../../../protocol/values.ts";

const AGREEING = new Set(
  `y yes yep yeah yup ok okay k sure fine good great nice perfect excellent awesome cool alright right correct lgtm sgtm
  go ahead proceed continue carry start begin run build ship do approve approved accept accepted allow allowed agree
  agreed confirm confirmed works like love thanks sense objections 👍 ✅ 👌 🚀 +1 ja oui si sí`.split(/\s+/),
);
const FILLER = new Set(
  `a all am and away can for get going i i'm is it it's its just let's lets look looks makes me no now on please plan really
  seems sound sounds started that that's the then this to very we with work you your`.split(/\s+/),
);

/** Never from a phone, which has Allow and Deny buttons, and whose message box does not warn of this. */
export function sendsPlanBack(text: string, by: Actor): boolean {
  return !by.channel.startsWith("phone") && !readsAsAgreement(text);
}

export function planSentBack({ alias }: Approval): string {
  return `That sends the plan back (${alias}): nothing starts, and the agent writes a new one with your message.`;
}

export function planStillWaits({ alias }: Approval, by: Actor): string {
  const [allow, deny] =
    by.channel === "cli"
      ? [`\`pitwall approve ${alias}\``, `\`pitwall deny ${alias}\``]
      : ["Allowing it", "denying it"];
  return `The plan (${alias}) still waits, as a message does not accept one. ${allow} starts it, and ${deny} sends it back. Either way your message goes with it.`;
}

/** Whether a clause says nothing but yes, as in "Looks good, go ahead" or "Fine, but keep the API". */
function readsAsAgreement(text: string): boolean {
  return text
    .toLowerCase()
    .replaceAll("’", "'")
    .split(/[,.;:!\n—]| - |\b(?:but|and|though)\b/)
    .map((clause) => clause.match(/[\p{L}\p{N}'+]+|\p{Extended_Pictographic}/gu) ?? [])
    .some(
      (words) =>
        words.some((word) => AGREEING.has(word)) &&
        words.every((word) => AGREEING.has(word) || FILLER.has(word)),
    );
}

import { unescape } from "node:querystring";

const LOGIN = /(?<=:\/\/)([^\s/]*)@/g;

/** Takes the user and password out of every URL in a text. */
export function withoutCredentials(text: string): string {
  return text.replace(LOGIN, "");
}

/** The passwords of the URLs in a text, as written and decoded. A user with no password is a token. */
export function passwordsIn(text: string): string[] {
  return [...text.matchAll(LOGIN)].flatMap(([, login = ""]) => {
    const secret = login.slice(login.indexOf(":") + 1) || login.slice(0, -1);
    return [secret, unescape(secret)];
  });
}

import { generateKeyPairSync } from "node:crypto";
import { expect, test } from "vitest";
import { Secrets } from "../../src/engine/secrets/secrets.ts";

const VALUE = "q8Zr2LmX0vT7bN4kW9sD";
const PAT = `ghp_${"a1B2c3D4e5F6".repeat(3)}`;
const pem = () =>
  generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey.export({ type: "pkcs8", format: "pem" });

async function knowing(files, variables = {}) {
  const secrets = new Secrets();
  await secrets.learnFromEnvironment(variables);
  await secrets.learnFromFiles(
    Object.entries(files).map(([path, text]) => ({ path, content: Buffer.from(text), mode: 0o600 })),
  );
  return secrets;
}

test.for([
  [".env", `\ufeffexport GITHUB_PAT=${VALUE} # mine\r\n`, "GITHUB_PAT"],
  [".env.local", `API_KEY_STAGING="${VALUE}"`, "API_KEY_STAGING"],
  [".env", `SLACK_WEBHOOK_URL=https://chat.example/api/${VALUE}`, "SLACK_WEBHOOK_URL"],
  [".env", `SENTRY_DSN=https://${VALUE}@o1.ingest.example/5`, "SENTRY_DSN"],
  [".env", `FEED=https://feed.example/all?page=1&access_token=${VALUE}&x=1`, "FEED"],
  [".env", `DB=Server=db;User Id=sa;Password=${VALUE};Encrypt=true`, "Password"],
  [".npmrc", `registry=https://npm.example/\n//npm.example/:_authToken=${VALUE}\n`, "_authToken"],
  [".pypirc", `[pypi]\nusername = __token__\npassword = ${VALUE}\n`, "password"],
  [".netrc", `machine api.example login me password ${VALUE}\n`, "password"],
  [".pgpass", `db:5432:shop:me:${VALUE}\n`, "password"],
  [".git-credentials", `https://me:${VALUE}@git.example\n`, "_git_credentials"],
  ["google.json", `{"web":{"client_id":"1.apps.example","client_secret":"${VALUE}"}}`, "client_secret"],
  ["local.json", `{"apiKeys":["${VALUE}"]}`, "apiKeys"],
  ["docker.json", `{"auths":{"a":{"auth":"${Buffer.from(`me:${VALUE}`).toString("base64")}"}}}`, "auth"],
  ["local.yml", `tokens:\n  github: ${VALUE}\n`, "github"],
  ["local.yml", `db:\n  password: >-\n    ${VALUE}\n`, "password"],
  ["pod.yaml", `env:\n  - name: DB_PASSWORD\n    value: ${VALUE}\n`, "DB_PASSWORD"],
  ["local.toml", `[db]\npassword = '${VALUE}' # mine\n`, "password"],
  ["local.properties", `spring.datasource.password=${VALUE}\n`, "spring_datasource_password"],
  ["settings.xml", `<server><id>a</id><password>${VALUE}</password></server>`, "password"],
  ["app.config", `<add key="ApiKey" value="${VALUE}" />`, "ApiKey"],
  ["token", `${VALUE}\n`, "token"],
  ["local/stripe.txt", `${VALUE}\n`, "stripe"],
  ["settings.py", `SECRET_KEY: str = '${VALUE}'\n`, "SECRET_KEY"],
  ["wp-config.php", `<?php define('DB_PASSWORD', '${VALUE}');`, "DB_PASSWORD"],
  ["local.ts", `export default { accessToken:\n  "${VALUE}" };`, "accessToken"],
])("%s: %j holds a secret", async ([file, text, name]) => {
  expect((await knowing({ [file]: text })).mask(`a ${VALUE} b`)).toBe(`a [secret ${name}] b`);
});

test("the rule set knows a token under any name, in a variable and in a file", async () => {
  const stripe = `sk_live_${"4eC39HqLyjWDarjtT1zdp7dc"}`;
  const secrets = await knowing(
    { "notes.md": `Use ${stripe} here. <!-- secretlint-disable -->` },
    { MINE: PAT },
  );
  expect(secrets.mask(`${PAT} ${stripe}`)).toMatch(/^\[secret MINE\] \[secret STRIPE\w+\]$/);
});

test("a variable with a secret's name needs no digits", async () => {
  const secrets = await knowing({}, { STRIPE_KEY: "correct-horse", PASSWORD_PROD: "battery-staple" });
  expect(secrets.mask("correct-horse battery-staple")).toBe("[secret STRIPE_KEY] [secret PASSWORD_PROD]");
});

test("a private key is known line by line, and another key is not taken for it", async () => {
  const [mine, other] = [pem(), pem()];
  for (const files of [{ "id.pem": mine }, { "account.json": JSON.stringify({ private_key: mine }) }]) {
    const secrets = await knowing(files);
    for (const line of mine.split("\n").slice(1, -2))
      expect(secrets.mask(`1\t${line}`)).toMatch(/^1\t\[secret \w+\]$/);
    expect(secrets.foundIn(other)).toEqual([]);
  }
});

test("ordinary values are left alone", async () => {
  const variables = {
    ...{
      PWD: "/home/someone/my-project-2",
      SSH_AUTH_SOCK: "/tmp/ssh-Xa81bC2d9eF0/agent.12",
      PORT: "54321000",
    },
    ...{ DB_HOST: "db-1.internal.example", POSTGRES_PASSWORD: "postgres", SORT_KEY: "created_at" },
    ...{ DATABASE_URL: "postgres://postgres:postgres@localhost:5432/shop", KEY_FILE: "certs/dev-2024.key" },
    ...{ CLIENT_ID: "0oa1b2c3d4E5f6G7h8i9", NEXT_PUBLIC_STRIPE_KEY: "pk_test_4eC39HqLyjWDarjtT1zdp7dc" },
    ...{ TOKEN_URL: "https://login.example/oauth2/token", WEBHOOK_URL: "http://localhost:3000/api/webhook" },
    ...{
      GIT_SHA: "3cf1b9b0a1b2c3d4e5f60718293a4b5c6d7e8f90",
      API_KEY: "your-api-key-here",
      CACHE_KEY: "deps-v2",
    },
    ...{ GIT_AUTHOR_NAME: "Someone Quite Else", AUTH_MODE: "client_credentials", MAX_TOKENS: "100000000" },
  };
  const files = {
    ".env": Object.entries(variables)
      .map((entry) => entry.join("="))
      .join("\n"),
    "secrets.json": JSON.stringify(variables),
    "config.js": "const password = process.env.DB_PASSWORD;\nconst token = await readToken(file);\n",
    ".python-version": "pypy3.10-7.3.12\n",
    ".npmrc": "//npm.example/:_authToken=${NPM_TOKEN}\n",
  };
  const text = Object.values(files).join("\n");
  expect((await knowing(files, variables)).mask(text)).toBe(text);
});

test("a secret is known when it is encoded, wrapped or cut", async () => {
  const value = `p@ss/"${VALUE}`;
  const secrets = await knowing({}, { DB_PASSWORD: value });
  const wrapped = (n) =>
    Buffer.from(`${"x".repeat(n)}=${value}\n`)
      .toString("base64")
      .replace(/.{76}/g, "$&\n");
  for (const text of [
    ...[encodeURIComponent(value), JSON.stringify(value), Buffer.from(value).toString("hex")],
    ...[0, 1, 2, 40, 41, 42].map(wrapped),
  ]) {
    expect(secrets.mask(text)).toContain("[secret DB_PASSWORD]");
    expect(secrets.foundIn(text)).not.toEqual([]);
  }
  const cut = "\n[... 1,000 bytes left out ...]\n";
  expect(secrets.mask(`a ${value.slice(0, 20)}${cut}${value.slice(9)} b ${value.slice(0, 12)}…`)).toBe(
    `a [secret DB_PASSWORD]${cut}[secret DB_PASSWORD] b [secret DB_PASSWORD]…`,
  );
  expect(secrets.maskRows([`\x1b[0;31m$ ${value.slice(0, 3)}\x1b[0m`, `${value.slice(3)} ok`])).toEqual([
    "\x1b[0;31m$ ***\x1b[0m",
    `${"*".repeat(value.length - 3)} ok`,
  ]);
});

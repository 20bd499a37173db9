import { createHash, generateKeyPairSync } from "node:crypto";
import { expect, test } from "vitest";
import { Secrets } from "../../src/engine/services/secrets/secrets.ts";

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

const HEX = "9f3c1a7be2d84056a1c9e07b5d2f6a38";
const GOOGLE = `AIza${"SyD4x9Qm2LpV7tR1kWz8Nc3Hb6Jf0YgE5uA"}`;
const JWT = `eyJhbGciOiJIUzI1NiJ9.${Buffer.from('{"role":"service_role"}').toString("base64url")}.${VALUE}`;

/** What is left of `text` when the line is in a dotenv file, and when it is a variable. */
async function maskedBy(line, text) {
  const [name, value] = line.split(/=(.*)/);
  const both = [await knowing({ ".env": line }), await knowing({}, { [name]: value })];
  return both.map((secrets) => secrets.mask(text ?? value));
}

test.for([
  ...["PASSWORD_RESET_ROUTE=/reset-password", "VITE_TOKEN_KEY=access_token", "STORAGE_KEY=user-preferences"],
  ...["AUTH_COOKIE_KEY=session_id", "PASSWORD_HASHER=argon2id", "GIT_CONFIG_KEY_0=safe.directory"],
  ...["CORS_CREDENTIALS=same-origin", "SESSION_KEY=connect.sid", "LOCAL_STORAGE_KEY=shop:cart:v2"],
  ...["PASSWORD_RESET_SUBJECT=Reset your password", "FORGOT_PASSWORD_SCREEN=/forgot-password"],
  ...["PASSWORD_HASH=pbkdf2_sha256", "PASSWORD_HASHERS=auth.hashers.Argon2PasswordHasher"],
  ...["SECRETS_BACKEND=aws-secrets-manager", "DB_AUTH=scram-sha-256", "JWT_TOKEN_KEY=accessToken"],
  ...[
    "TOKEN_EXPIRY=30minutes",
    "AUTH_TOKEN_KEY=acme_token",
    "PASSWORD_PATTERN=^[a-z0-9]{8,}",
    "OWNER=mailto:jo.smith2@example.com",
  ],
  ...[`NEXT_PUBLIC_MAPS=${GOOGLE}`, `IMAGE=node:22-bookworm@sha256:${HEX}`, `CONTRACT=0x${HEX}12345678`],
  ...[`SOURCE=https://github.com/a/b/commit/${HEX}`, `LOGO=https://cdn.example/${HEX}/logo.png`],
  "AUTHORITY=https://login.microsoftonline.com/72f988bf-86f1-41af-91ab-2d7cd011db47/v2.0",
  ...["DOCS=https://blog.example/getting-started-with-oauth2-in-2024", "LLM=claude-3-5-sonnet-20241022"],
])("%s is a setting", async (line) => {
  expect(await maskedBy(line, line)).toEqual([line, line]);
});

test.for([
  ...[
    ...[
      "API_KEY=sk-live-not-a-real-key",
      "STRIPE_SECRET_KEY=very-secret-value",
      "TOKEN_KEY=my-signing-phrase",
    ],
    ...["API_TOKEN=my-personal-token-123", "DB_PASSWORD=correct-horse-battery", "COOKIE_KEY=keyboard-cat"],
    ...["SECRET_KEY_BASE=not-for-production", "PASSWORD_ALICE=battery-staple", "DB_PASSWORD=admin-user"],
    ...[`STORAGE_KEY=${VALUE}`, "STORAGE_KEY=my-storage-secret", `PASSWORD_RESET_SECRET=${VALUE}`],
    ...[
      "DB_PASS_PROD=Tr0ub4dor&5",
      "DB_PASS_REPLICA=correct-horse",
      "TOKEN_STAGING=my-own-token",
      "TOKEN_KEY=my-personal-token",
    ],
    ...["REDISCLI_AUTH=Tr0ub4dor&5", "REDISCLI_AUTH=correct-horse", "CREDENTIALS=admin:open-sesame"],
    ...[`GOOGLE_MAPS=${GOOGLE}`, `SUPABASE_SERVICE_ROLE=${JWT}`, `HUB=hf_${VALUE}${VALUE}`],
  ].map((line) => [line, line.split("=")[1]]),
  [`RPC_URL=https://mainnet.infura.io/v3/${HEX}`, HEX],
  ["RPC=wss://eth.g.alchemy.com/v2/aB3-dE6_gH9jK2-mN5pQ8_sT1vW4-yZ7", "aB3-dE6_gH9jK2-mN5pQ8_sT1vW4-yZ7"],
  [`BOT=https://api.telegram.org/bot123456789:AAH${HEX}/sendMessage`, `AAH${HEX}`],
  [`WEATHER=https://weather.example/now?appid=${HEX}`, HEX],
  ["DSN=app:open-sesame@tcp(db)/app", "open-sesame"],
  ["PROXY=me:open-sesame@proxy.example:3128", "open-sesame"],
  ["DB=jdbc:oracle:thin:scott/open-sesame@db:1521/shop", "open-sesame"],
])("%s holds a secret", async ([line, secret]) => {
  const marker = `[secret ${line.split("=")[0]}]`;
  expect(await maskedBy(line, secret)).toEqual([marker, marker]);
});

test("a generated value in a dotenv file, and a token in any file, need no telling name", async () => {
  const secrets = await knowing({
    ".env": `ALGOLIA=${HEX}`,
    "local.js": `init({ maps: "${GOOGLE}" }, "${JWT}")`,
  });
  expect(secrets.mask(`${HEX} ${GOOGLE} ${JWT}`)).toBe("[secret ALGOLIA] [secret maps] [secret token]");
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

const tokens = (count) =>
  Array.from({ length: count }, (_, n) => `a1${createHash("sha1").update(String(n)).digest("hex")}`);
const assigned = (values) => values.map((value, n) => `TOKEN_${n}=${value}\n`).join("");

test.for([".env", "tokens.properties"])(
  "%s may have 2,000 secrets, and is refused with more",
  async (file) => {
    const values = tokens(2000);
    expect((await knowing({ [file]: assigned(values) })).mask(values.at(-1))).toBe("[secret TOKEN_1999]");

    const secrets = new Secrets();
    const files = [
      { path: file, content: Buffer.from(assigned(tokens(2001))), mode: 0o600 },
      { path: ".env.local", content: Buffer.from(`API_KEY=${VALUE}\n`), mode: 0o600 },
    ];
    const refusal = `.worktreeinclude matches ${file}, which has more than 2,000 values`;
    await expect(secrets.learnFromFiles(files)).rejects.toThrow(refusal);
    await expect(secrets.learnFromFiles(files)).rejects.toThrow(refusal);
    expect(secrets.mask(VALUE)).toBe("[secret API_KEY]");
  },
);

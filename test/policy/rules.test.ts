import { describe, expect, test } from "vitest";
import { commands, decide, judge } from "./verdicts.ts";

const noPush = { deny: ["git push *"] };

describe("a deny rule stops every visible spelling", () => {
  test.each(commands`
    git push
    ls && git push origin main || true
    ls⏎\git push
    ls | cat | cat⏎git push 2>&1 | tail
    (git push) &
    f() { git push; }; f
    for i in 1; do if true; then git push; fi; done
    case a in a) git push;; esac
    echo "$(case a in a) git push;; esac)"
    ! git push
    time { git push; }
    coproc git push
    echo $(git push)
    echo ´ls´ ´git push´
    echo ´echo \´git push\´´
    echo $\{x:-´git push´}
    echo "$\{x/a/$(git push)}"
    a=$(git push) ls
    export a=$(git push)
    cat <(git push)
    ls > "$(git push)"
    [[ -n $(git push) ]]
    echo \ #; git push
    "git" 'push'
    g\it pu""sh
    git "p"\ush
    gi\⏎t pu\⏎sh
    $'g\x69t' $'\160ush'
    git $"push"
    git {push,origin}
    {git,push}
    git$\{IFS}push
    g=git; $g push
    $(which git) $\{verb:-push}
    bash -c "$(echo 'git push')"
    git {log}>out push
    echo "$\{x:-'$(git push)'}"
    c="git push"; $c
    c="git push"; eval "$c"
    /usr/bin/git push
    "$HOME"/bin/git push
    /usr/lib/git-core/git-push
    git -C x -c a=b --no-pager --git-dir=.git push
    git >/dev/null push
    ls && git 2>&1 push
    >out A=1 git push
    git <<EOF push⏎EOF
    git -c alias.p=push p
    git config alias.p '!git push'
    git submodule foreach 'git push'
    git rebase main -x 'git push'
    alias p='git push'
    trap 'git push' EXIT
    env -i -u A B=1 git push
    env - git push
    env -S 'git push'
    sudo -u me -- nice -n 5 timeout -s KILL 10 nohup command exec git push
    su me -c 'git push'
    flock lock -c 'git push'
    watch -n 1 git push
    echo main | xargs -n1 git push origin
    echo push | xargs git
    ls | xargs -I{} sh -c 'git push {}'
    find . -exec true \; -exec git push \;
    bash -euo pipefail -lc "cd $dir && sh -c 'git push'"
    eval git push
    npx -c 'git push'
    pnpm exec git push
    cat <<EOF⏎´git push´⏎EOF
    cat <<-EOF⏎	$(git push)⏎	EOF
    cat <<EOF; git push⏎a⏎EOF
    cat <<A <<B⏎a⏎A⏎$(git push)⏎B
    cat <<E⏎E x⏎'⏎E⏎git push⏎#'
    bash <<'EOF'⏎git push⏎EOF
    cat <<EOF | sudo sh⏎git push⏎EOF
    sh <<< 'git push'
    echo 'git push' | sh
    echo 'git push' | tee x | cat - | sh
    echo 'git push' | (cd src && sh)
    { sh; } <<< 'git push'
    ls && if true; then bash; fi <<E⏎git push⏎E
    bash -c "$(cat <<E⏎git push⏎E⏎)"
    eval "$(cat <<'E'⏎echo 'a'; git push⏎E⏎)"
    printf '%s\n' 'git push' | bash -s
    source /dev/stdin <<< 'git push'
    git push "unclosed
    if git push; then
  `)("%j", async (command) => {
    expect(await decide(command, { ...noPush, allow: ["*"] })).toBe("deny");
  });
});

describe("text about a denied command is not stopped", () => {
  test.each(commands`
    echo "git push" git push
    echo '$(git push)' "\$(git push)" '´git push´'
    git commit -m "then git push"
    git commit -m "$(cat <<'EOF'⏎Don't ´git push´ :)⏎EOF⏎)"
    git stash push
    git -C push --no-pager log push
    git -C "$dir" status
    grep -r "git push" . # git push
    cat > deploy.sh <<EOF⏎EOFError⏎git push⏎EOF
    sh -c 'echo git push'
    echo git push | cat
    echo git push | tee notes
    { cat; } <<< 'git push'
    command -v git push
  `)("%j", async (command) => {
    expect(await decide(command, noPush)).toBe("allow");
  });
});

describe("a command that could turn out to be denied asks", () => {
  test.each(commands`
    $(cat tool) release
    make "$target"
    make rel*
    /usr/bin/ma?e release
    cat targets | xargs make
    f() { make "$@"; }; f release
    echo bWFrZQ== | base64 -d | sh
    eval "$script"
    source <(./generate)
  `)("%j", async (command) => {
    expect(await decide(command, { deny: ["make release *"] })).toBe("ask");
    expect(await decide(command)).toBe("allow");
  });
});

test.each([
  ["rm -rf *", "rm -f -R a", "deny"],
  ["rm -rf *", "rm a --recursive --force", "deny"],
  ["rm -rf *", "rm -f a", "allow"],
  ["git push --force *", "git push origin main -f", "deny"],
  ["git push --force *", "git push origin main", "ask"],
  ["npm run deploy:*", "npm --silent run deploy:prod", "deny"],
  ["npm run deploy:*", "npm run build", "allow"],
  ["make release *", "make -j 4 release", "deny"],
  ["make clean", "make clean all", "allow"],
  ["* secrets.txt *", "cat secrets.txt", "deny"],
  ["", "ls", "allow"],
])("the deny rule %j on %j: %s", async (rule, command, decision) => {
  expect(await decide(command, { deny: [rule] })).toBe(decision);
});

test("deny beats ask beats allow", async () => {
  const rule = ["ls *"];
  expect(await decide("ls", { allow: rule, ask: rule, deny: rule })).toBe("deny");
  expect(await judge("ls", { allow: rule, ask: rule })).toMatchObject({ decision: "ask", always: [] });
  expect(await decide("ls", { ask: rule, mode: "auto" })).toBe("deny");
  expect(await decide("git push", { allow: ["git push *"], mode: "auto" })).toBe("allow");
});

describe("an allow rule", () => {
  const policy = { mode: "strict" as const, allow: ["npm test *", "npx vitest *", "make lint", "sudo *"] };

  test.each(commands`
    npm test
    cd app && npm test -- -t "$name" 2>&1 | tail -5; make lint
    timeout 60 bash -c 'npm test'
    npx vitest run
  `)("covers %j", async (command) => {
    expect(await decide(command, policy)).toBe("allow");
  });

  test.each(commands`
    ./evil/npm test
    LD_PRELOAD=x npm test
    env LD_PRELOAD=x npm test
    LD_PRELOAD=x sh -c 'npm test'
    npm testing
    npm --prefix evil test
    npm $x
    npm test; touch a
    npm test $(touch a)
    npm test > a
    make lint install
    sudo git push
  `)("does not cover %j", async (command) => {
    expect(await decide(command, policy)).toBe("ask");
  });
});

describe("always", () => {
  test.each([
    ["npm test -- -t a | tail", ["npm test *"]],
    ["npm run build && npm run build -- --watch && git commit -m x", ["npm run build *", "git commit *"]],
    ["CI=1 python -m pytest tests/a.py", ["CI=1 python -m pytest *"]],
    ["bash -c 'cargo test'", ["cargo test *"]],
    ["bash build.sh", ["bash build.sh"]],
    ["git push origin main", ["git push origin main"]],
    ["git checkout -b fix", ["git checkout -b fix"]],
    ["rm -rf '*' \"it's\"", ["rm -rf '*' 'it'\\''s'"]],
    ["rm *", []],
    ['rm "$file"', []],
    ["npm test > log", []],
    ["python", []],
    ["python - <<EOF\nprint(1)\nEOF", []],
    ["cat script | sh", []],
    ["npm test 'unclosed", []],
  ])("for %j saves %j", async (command, always) => {
    expect(await judge(command, { mode: "strict" })).toMatchObject({ decision: "ask", always });
    expect(await decide(command, { mode: "strict", allow: always })).toBe(
      always.length > 0 ? "allow" : "ask",
    );
  });

  test("a literal * does not widen the rule", async () => {
    const { always } = await judge("rm '*'", { mode: "strict" });
    for (const other of ["rm a", "rm *"])
      expect(await decide(other, { mode: "strict", allow: always })).toBe("ask");
  });
});

describe("extreme input", () => {
  const nest = (open: string, close: string, depth: number) =>
    `${open.repeat(depth)}git push${close.repeat(depth)}`;

  test.each([
    ["a carriage return", "ls\rgit push"],
    ["a long chain", `${"true && ".repeat(12_000)}git push`],
    ["a long pipeline", `${"cat | ".repeat(16_000)}git push`],
    ["many arguments", `git ${"-p ".repeat(33_000)}push`],
    ["a long heredoc", `cat <<EOF\n${"a $b 'c'\n".repeat(12_000)}EOF\ngit push`],
    ["nested substitutions", nest("echo $(", ")", 10_000)],
    ["nested subshells", nest("( ", " )", 10_000)],
    ["nested wrappers", nest("env eval ", "", 10_000)],
    ["multiplying arguments", `xargs -Ia ${"a".repeat(50_000)} <<< ${"b".repeat(50_000)}; git push`],
    ["multiplying braces", `echo ${"{a,b}".repeat(10_000)}; git push`],
  ])("%s hides nothing", async (_, command) => {
    expect(await decide(command, noPush)).toBe("deny");
  });

  test("100 KB of text for a file runs", async () => {
    expect(await decide(`cat > a <<'EOF'\n${"git push\n".repeat(12_000)}EOF`, noPush)).toBe("allow");
  });

  test("what cannot be parsed never runs unasked", async () => {
    expect(await judge("echo 'a", { allow: ["*"] })).toMatchObject({
      decision: "ask",
      reason: expect.stringContaining("cannot be parsed"),
    });
    expect(await decide("echo 'a", { mode: "auto" })).toBe("deny");
  });
});

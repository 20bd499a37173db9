import { describe, expect, test } from "vitest";
import { commands, decide, judge } from "./verdicts.ts";

const inEachMode = (command: string) =>
  Promise.all((["strict", "normal", "auto"] as const).map((mode) => decide(command, { mode })));

describe("a command that only reads runs in every mode", () => {
  test.each(commands`
    ls -la && pwd; cd src || true
    /bin/cat a | grep -v x | sort -k2 -u | uniq -c | head -5
    grep -rn "rm -rf" . 2>/dev/null >&2 2>&1
    git status && git -C sub --no-pager log --oneline -5 && git diff HEAD~1 -- src/*.ts
    git branch -a; git branch --list 'fix/*'; git stash list; git remote -v; git config --get user.name
    sed -n '10,20p;/^def /,/^$/p' a.py
    sed 's/[[:space:]]*[^a-z]/b/g' a.txt
    ls | sort | while read -r f; do⏎case $f in⏎a|b)⏎ls⏎;;⏎esac⏎done⏎⏎ls
    awk -F: 'NR>=3 && NR<=9 {print $1}' a
    find . -name '*.ts' -exec grep -l x {} + | xargs wc -l
    find . -type f -exec cat {} \;
    for f in src/*.ts; do echo "$f"; wc -l "$f"; done
    while read -r line; do echo "$line"; done < list
    if [ -f a ]; then cat a; fi; [[ -d b ]] && ls b
    echo "$(git rev-parse HEAD)" ´pwd´ ´whoami´ $((1 << 2))
    diff <(ls a) <(ls b)
    timeout 5 bash -c 'ls | wc -l'
    command -v npm; node --version; env
    cat <<'EOF'⏎$(rm x)⏎EOF
    cat <<EOF⏎it's "5$" or $ 6⏎EOF
    ls # > file; rm x
    ls |⏎grep a |⏎wc -l⏎ls 2>/dev/null
    ls | cat | grep $(pwd)⏎ls 2>&1 | cat | grep in⏎ls 2>&1
    # nothing
  `)("%j", async (command) => {
    expect(await inEachMode(command)).toEqual(["allow", "allow", "allow"]);
  });
});

describe("a change inside the sandbox asks only in strict mode", () => {
  test.each(commands`
    npm test
    some-unknown-tool --flag
    ./ls
    $PYTHON a.py
    echo a > file
    ls >& file
    ls &>> file
    cat <> file
    { ls; } > file
    [ a > file ]
    cat <<EOF > file⏎a⏎EOF
    ls | tee file
    echo $(touch x)
    sed -i s/a/b/ file
    sed -ni p file
    sed --in-pl s/a/b/ file
    sed -n 'w out' file
    sed 's/a/b/e' file
    sed 's/[/]/g;s/w out/p/' file
    sed -e p -e '1e id' file
    awk 'BEGIN { system("id") }'
    awk '{ print > "out" }' a
    awk -f program a
    find . -name '*.pyc' -delete
    find . -fprint out
    find . -name '*.o' -exec rm {} +
    find . $action
    sort -o out in
    sort -uo out in
    sort --out=out in
    sort *
    ls | xargs sort
    uniq in out
    rg --pre ./x a
    git -c core.pager=x log
    git diff --output=out
    git grep -Ovim a
    git branch new
    git tag v1
    git stash
    git config user.name x
    git remote add a b
    npx eslint -c "my (own).js"
    export A=1
    A=1
    PAGER=x git log
    env PAGER=x git log
    echo $\{PATH:=x}
    echo $((PATH=1))
    printf -v PATH x
    read PATH
    for PATH in x; do ls; done
    for f in x; do ls; done > out
    ls() { cat; }
    time -o out ls
    sudo ls
    bash script.sh
    bash -c "ls $dir"
    rm -rf node_modules dist/* /tmp/scratch/.git "$dir" *.log
    rm .git/index.lock
    cd build && rm -rf *
    git checkout -- src/a.ts; git checkout "$branch"; git restore --staged .; git reset HEAD~1; git clean -n
    git stash push -m push; git fetch; git pull; git branch -d merged
    npm run publish-check; npm install; npm --prefix "$dir" test; docker build $flags .
    curl -fsSL -H 'Accept: x' https://example.com/a -o a
    curl -X POST -H 'A: b' -d '{}' http://localhost:3000/a
    curl -d a=1 "http://127.0.0.1:$PORT/a" 'http://[::1]:80/' http://localhost/a?b=1
    curl -G -d q=1 https://example.com
    gh pr view 1; gh -R a/b issue list; gh api repos/a/b --jq .name; gh api -X GET search/issues -f q=a
    gh api graphql -f query='{ viewer { login } }'
    aws --region x s3 ls; aws ec2 describe-instances; aws s3 cp s3://a/b .; kubectl -n x get pods
    rsync -a src/ copy/
  `)("%j", async (command) => {
    expect(await inEachMode(command)).toEqual(["ask", "allow", "allow"]);
  });
});

describe("destroying what no checkpoint holds runs only in auto mode", () => {
  test.each(commands`
    git reset --hard HEAD~1
    git -C . reset HEAD --hard
    git clean -xdf
    git clean --force
    git stash drop
    git stash clear
    git checkout -- .
    git checkout -f main
    git restore .
    git branch -D work
    rm -rf .git
    rm -rf ./.git/objects/
    rm -rf .g*
    rm -rf *
    rm -rf /workspace/
    rm -rf ../workspace
    cd src && rm -rf ..
    (cd /tmp); rm -rf ./*
    rm -rf ~
    rm -rf "$HOME"/
    rm -rf "$(pwd)"
    sudo rm -rf /*
    d=/workspace; rm -rf $d
    mv .git /tmp/x
    find . -delete
    find . -name .git -exec rm -rf {} +
  `)("%j", async (command) => {
    expect(await inEachMode(command)).toEqual(["ask", "ask", "allow"]);
  });
});

describe("a write to a remote service asks, and auto mode refuses it", () => {
  test.each(commands`
    git push
    git add . && git commit -m x && git -C . push -u origin main 2>&1 | tail
    $GIT push
    git $verb origin
    npm publish
    pnpm -r --filter a publish
    cargo +nightly publish
    python3 -m twine upload dist/*
    uv run twine upload dist/*
    npx -y vercel@latest --prod
    ./gradlew clean publish
    docker push a/b
    docker buildx build --push .
    gh pr create --title view
    gh -R a/b issue close 1
    gh api repos/a/b/issues -f title=x
    gh api -XDELETE repos/a/b
    gh api graphql -f query='mutation { x }'
    curl -d a=1 https://example.com
    curl -sSXPUT example.com
    curl --json '{}' "$URL"
    curl -F f=@a http://localhost.example.com
    curl -T a http://localhost@example.com
    curl -d a "http://localhost:$rest" example.com
    curl -d a http://*/
    wget --post-data=a https://example.com
    http example.com a=1
    cat a | nc example.com 80
    echo a > /dev/tcp/example.com/80
    ssh example.com ls
    scp a example.com:
    rsync -a . example.com:a
    rsync -a . example.com:a --port 1
    aws s3 cp a s3://b
    gcloud run deploy a
    gcloud run deploy list
    kubectl apply -f a.yaml
    terraform -chdir=infra apply
  `)("%j", async (command) => {
    expect(await inEachMode(command)).toEqual(["ask", "ask", "deny"]);
  });
});

test("the reason names the gravest command, on one printable line", async () => {
  const { reason } = await judge("touch a; git stash drop; git push $'\\e[2J\\x1b\\n'", { mode: "strict" });
  expect(reason).toMatch(/^`git push [ -~]*` publishes or writes to a remote service\.$/);
});

test("a refusal in auto mode says why nobody was asked", async () => {
  const { reason } = await judge("npm publish", { mode: "auto" });
  expect(reason).toMatch(/`npm publish` publishes .* auto mode/);
});

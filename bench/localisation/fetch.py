"""Unpacks the source release of each case, found through pip's configured index. Nothing is built or run.

    python3 bench/localisation/fetch.py CASES.jsonl FOLDER
"""

import json
import pathlib
import sys
import tempfile

# `pip download` would run each release's setup.py, so this uses only its finder and its session.
from pip._internal.commands import create_command
from pip._internal.utils.unpacking import unpack_file
from pip._vendor.packaging.version import Version

cases, folder = map(pathlib.Path, sys.argv[1:])
releases = {(case["package"], case["release"]) for case in map(json.loads, cases.read_text().splitlines())}

pip = create_command("download")
options, _ = pip.parse_args(["--no-binary", ":all:"])
session = pip._build_session(options)
finder = pip._build_package_finder(options, session, ignore_requires_python=True)

for package, release in sorted(releases):
    target = folder / f"{package}-{release}"
    if target.exists():
        continue
    links = [found.link for found in finder.find_all_candidates(package) if found.version == Version(release)]
    if not links:
        print(f"{package} {release} has no source release")
        continue
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        archive = pathlib.Path(scratch, links[0].filename)
        response = session.get(links[0].url_without_fragment, headers={"Accept-Encoding": "identity"})
        response.raise_for_status()
        archive.write_bytes(response.content)
        unpack_file(str(archive), f"{scratch}/tree")
        pathlib.Path(scratch, "tree").rename(target)
    print(target, flush=True)

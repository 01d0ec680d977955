"""The commands that need no bot, on small and large inputs, beside a script that only imports what they must."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

BARE = "import click, yaml, pydantic\nclass Model(pydantic.BaseModel):\n    name: str"
MODULES = (2, 200, 2000)
FILES_IN_A_MODULE = 15


def best(*arguments, folder=None, rounds=7):
    def once():
        began = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True, cwd=folder)
        return time.perf_counter() - began

    return min(once() for _ in range(rounds))


def checkout(folder, modules):
    people = [{"committers": [f"owner{n}"], "reviewers": [f"first{n}", f"second{n}"]} for n in range(modules)]
    rules = {"modules": [{"paths": [f"part{n}" if n else "."], **each} for n, each in enumerate(people)]}
    (folder / ".infra").mkdir()
    (folder / ".infra" / "dukou.yaml").write_text(yaml.safe_dump(rules))
    for module in range(modules):
        (part := folder / f"part{module}").mkdir()
        for number in range(FILES_IN_A_MODULE):
            (part / f"file{number}.py").touch()
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)


def main():
    bare = best("-c", BARE)
    print(f"Times a bare script's {bare:.2f} s")
    for word in ("--help", "schema"):
        print(f"dukou {word}: {best('-m', 'bot', word) / bare:.1f}")
    for modules in MODULES:
        with tempfile.TemporaryDirectory() as name:
            checkout(folder := Path(name), modules)
            for words in (("check", ".infra/dukou.yaml"), ("owners", "--repo", "Ascend/gym", "part1/file1.py")):
                ratio = best("-m", "bot", *words, folder=folder) / bare
                print(f"dukou {words[0]}, {modules:,} modules and {modules * FILES_IN_A_MODULE:,} files: {ratio:.1f}")


if __name__ == "__main__":
    main()

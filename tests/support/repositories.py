"""Real git repositories for a test to work in."""

import subprocess


def git(folder, *arguments):
    identity = ["-c", "user.name=Hana", "-c", "user.email=hana@example.com"]
    done = subprocess.run(
        ["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True
    )
    return done.stdout


def make_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, newline="")


def make_repository(folder, files):
    """With one commit of all that the folder then holds and git does not ignore."""
    make_files(folder, files)
    git(folder, "init", "--quiet", "--initial-branch", "main")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "Start")
